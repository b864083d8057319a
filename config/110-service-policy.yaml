# The ServicePolicy, and the rights that teams need for it. net-portico runs without this file. See docs/policies.md.
# `npm run manifests` writes the schema of `spec`, from the fields in src/features.
#
# Unless a client asks for strict validation, an API server drops unknown fields in silence, and a misspelt
# "authenticaton" would leave a Service open. So each object of the schema keeps unknown fields, and its first rule
# refuses them: CEL cannot name such a field, but it can count it. The controller refuses them too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicepolicies.portico.knative.dev
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  group: portico.knative.dev
  scope: Namespaced
  names:
    kind: ServicePolicy
    singular: servicepolicy
    plural: servicepolicies
    categories: [knative, portico]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Provider
          type: string
          jsonPath: .spec.authentication.provider
        - name: Services
          type: integer
          jsonPath: .status.services
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="Ready")].message
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: >-
            A ServicePolicy says who may call a Knative Service, and how the gateway treats its traffic. A Service of
            the same namespace names it with the label portico.knative.dev/policy. While it is missing or invalid, that
            Service answers 503.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          x-kubernetes-validations:
            - rule: >-
                size(dyn(self)) == [has(self.apiVersion), has(self.kind), has(self.metadata), has(self.spec),
                has(self.status)].filter(x, x).size()
              message: has an unknown or empty field; the fields are apiVersion, kind, metadata, spec
            - rule: size(self.metadata.name) <= 63
              message: metadata.name has to fit into a label; use up to 63 characters
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What the gateway does for the Services that name this policy. Every field is optional.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-validations:
                - rule: size(dyn(self)) == [has(self.authentication), has(self.sourceRanges), has(self.rateLimit),
                    has(self.cors), has(self.responseHeaders), has(self.compress), has(self.grpcWeb),
                    has(self.stickyRevision), has(self.clusterLocal), has(self.public)].filter(x, x).size()
                  message: has an unknown or empty field; the fields are authentication, sourceRanges, rateLimit, cors,
                    responseHeaders, compress, grpcWeb, stickyRevision, clusterLocal, public
                - rule: "!(has(self.public) && self.public && (has(self.authentication) || has(self.sourceRanges)))"
                  message: public contradicts authentication and sourceRanges; remove it, or them
              properties:
                authentication:
                  description: Demands a bearer token or, from a browser, a sign-in. A request without a valid one gets 401.
                    The application is told the user in X-Portico-User, X-Portico-Email and X-Portico-Groups.
                  required:
                    - provider
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: size(dyn(self)) == [has(self.provider), has(self.audiences), has(self.allow),
                        has(self.publicPaths)].filter(x, x).size()
                      message: has an unknown or empty field; the fields are provider, audiences, allow, publicPaths
                  properties:
                    provider:
                      description: The name of one of the operator's identity-providers.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$
                    audiences:
                      description: A bearer token must be for one of these. The default is the provider's client-id. The
                        application receives only a token for an audience that is written here and is its own.
                      type: array
                      maxItems: 16
                      items:
                        type: string
                        minLength: 1
                        maxLength: 256
                      nullable: true
                      minItems: 1
                    allow:
                      description: A user whom no entry admits gets 403, and so does one whom the provider's allow does not admit.
                        It can be left out if the provider, or an enforced policy for it, has an allow. Otherwise the
                        Service answers 503.
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                          - rule: size(dyn(self)) == [has(self.claim), has(self.values), has(self.emailDomain), has(self.all),
                              has(self.anyone)].filter(x, x).size()
                            message: has an unknown or empty field; the fields are claim, values, emailDomain, all, anyone
                          - rule: "has(self.claim) == has(self.values) && size(dyn(self)) == (has(self.claim) ? 2 : 1)"
                            message: write either claim and values, or emailDomain, or all, or anyone
                        properties:
                          claim:
                            description: The name of a claim in the token, such as groups, email or sub.
                            type: string
                            minLength: 1
                            maxLength: 256
                            nullable: true
                          values:
                            description: The claim must be one of these, or a list that holds one.
                            type: array
                            maxItems: 64
                            items:
                              type: string
                              minLength: 1
                              maxLength: 256
                            nullable: true
                            minItems: 1
                          emailDomain:
                            description: Admits a verified address of exactly this domain, in any letter case.
                            type: string
                            nullable: true
                            maxLength: 254
                            pattern: ^@?[A-Za-z0-9][-.A-Za-z0-9]*$
                          all:
                            description: Admits a user whom every one of these entries admits.
                            type: array
                            maxItems: 8
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                                - rule: size(dyn(self)) == [has(self.claim), has(self.values), has(self.emailDomain),
                                    has(self.anyone)].filter(x, x).size()
                                  message: has an unknown or empty field; the fields are claim, values, emailDomain, anyone
                                - rule: "has(self.claim) == has(self.values) && size(dyn(self)) == (has(self.claim) ? 2 : 1)"
                                  message: write either claim and values, or emailDomain, or anyone
                              properties:
                                claim:
                                  description: The name of a claim in the token, such as groups, email or sub.
                                  type: string
                                  minLength: 1
                                  maxLength: 256
                                  nullable: true
                                values:
                                  description: The claim must be one of these, or a list that holds one.
                                  type: array
                                  maxItems: 64
                                  items:
                                    type: string
                                    minLength: 1
                                    maxLength: 256
                                  nullable: true
                                  minItems: 1
                                emailDomain:
                                  description: Admits a verified address of exactly this domain, in any letter case.
                                  type: string
                                  nullable: true
                                  maxLength: 254
                                  pattern: ^@?[A-Za-z0-9][-.A-Za-z0-9]*$
                                anyone:
                                  description: Admits whomever the provider vouches for, which may be any stranger.
                                  type: boolean
                                  nullable: true
                                  enum:
                                    - true
                            nullable: true
                            minItems: 1
                          anyone:
                            description: Admits whomever the provider vouches for, which may be any stranger.
                            type: boolean
                            nullable: true
                            enum:
                              - true
                      nullable: true
                      minItems: 1
                    publicPaths:
                      description: Paths that need no login, as the application sees them. Each ends at a segment, so /healthz
                        takes in /healthz/live but not /healthzone.
                      type: array
                      maxItems: 32
                      items:
                        type: string
                        maxLength: 256
                        x-kubernetes-validations:
                          - rule: self.startsWith('/') && !self.matches('[*?#;]')
                            message: write a literal path such as /healthz, which takes in everything below it
                  nullable: true
                sourceRanges:
                  description: The addresses that may call, such as 10.0.0.0/8, 2001:db8::/32 or 192.0.2.7. Any other client
                    gets 403.
                  type: array
                  maxItems: 256
                  items:
                    type: string
                    maxLength: 64
                    x-kubernetes-validations:
                      - rule: isCIDR(self.trim()) || isIP(self.trim())
                        message: write an address range such as 10.0.0.0/8 or 2001:db8::/32
                  minItems: 1
                  nullable: true
                rateLimit:
                  description: A budget of requests for each gateway pod. A request beyond it gets 429, with Retry-After.
                  required:
                    - requests
                    - per
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: size(dyn(self)) == [has(self.requests), has(self.per), has(self.by)].filter(x, x).size()
                      message: has an unknown or empty field; the fields are requests, per, by
                  properties:
                    requests:
                      description: How many requests are served in each period.
                      type: integer
                      minimum: 1
                      maximum: 1000000
                    per:
                      description: The period, from 1s to 24h.
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
                          message: write a period from 1s to 24h, such as 1m
                    by:
                      description: With service, the default, all clients share one budget. With client, each signed-in user has
                        one, or else each address.
                      type: string
                      enum:
                        - service
                        - client
                cors:
                  description: Lets pages of other origins call the Service. The gateway answers preflights itself.
                  required:
                    - allowOrigins
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: size(dyn(self)) == [has(self.allowOrigins), has(self.allowMethods), has(self.allowHeaders),
                        has(self.exposeHeaders), has(self.allowCredentials), has(self.maxAge)].filter(x, x).size()
                      message: has an unknown or empty field; the fields are allowOrigins, allowMethods, allowHeaders,
                        exposeHeaders, allowCredentials, maxAge
                    - rule: "!(has(self.allowCredentials) && self.allowCredentials && '*' in self.allowOrigins)"
                      message: with allowCredentials, "*" would let any site act as your users; list the origins
                  properties:
                    allowOrigins:
                      description: The origins that may call, such as https://shop.example. A host may begin with "*.", and "*"
                        alone means any origin.
                      type: array
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 300
                      minItems: 1
                    allowMethods:
                      description: The methods that they may use, or "*".
                      type: array
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                    allowHeaders:
                      description: The request headers that they may send, or "*".
                      type: array
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                    exposeHeaders:
                      description: The response headers that their scripts may read, or "*".
                      type: array
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                    allowCredentials:
                      description: Whether they may send cookies. The default is false.
                      type: boolean
                    maxAge:
                      description: How long a browser may keep the answer to a preflight, such as 10m, up to 24h. A bare number is
                        seconds.
                      x-kubernetes-int-or-string: true
                responseHeaders:
                  description: Changes the headers of responses.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: size(dyn(self)) == [has(self.set), has(self.remove)].filter(x, x).size()
                      message: has an unknown or empty field; the fields are set, remove
                  properties:
                    set:
                      description: Headers to add or replace, by name. On a mount of a shared host, those that would reach beyond
                        the mount, such as Strict-Transport-Security, are left out.
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        type: string
                        maxLength: 8192
                    remove:
                      description: The names of headers to remove.
                      type: array
                      maxItems: 32
                      items:
                        type: string
                        minLength: 1
                        maxLength: 128
                compress:
                  description: Whether the gateway compresses responses. The default is false.
                  type: boolean
                grpcWeb:
                  description: Whether the gateway translates gRPC-Web into gRPC. The default is false.
                  type: boolean
                stickyRevision:
                  description: Whether a browser stays on one revision while traffic is split. The default is false.
                  type: boolean
                clusterLocal:
                  description: Whether the policy also holds for pods that call through the cluster-local listener. The
                    default is true if the Service is cluster-local or the provider's issuer is kubernetes, and
                    otherwise false.
                  type: boolean
                public:
                  description: Says that the Service is meant to be open to everybody, which the operator's require-policy
                    otherwise forbids. It does not lift an enforced policy, and cannot stand beside authentication or
                    sourceRanges.
                  type: boolean
            status:
              description: What net-portico has made of the policy.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                  format: int64
                services:
                  description: How many Services have the policy. It is absent while the policy is invalid.
                  type: integer
                provenFor:
                  description: A digest of the objects whose routes the gateways have been seen to protect.
                  type: string
                conditions:
                  description: >-
                    Ready is True once every gateway has been seen to enforce the policy for all its Services.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        description: The name of the condition.
                        type: string
                      status:
                        description: Whether the condition holds.
                        type: string
                        enum: ["True", "False", Unknown]
                      reason:
                        description: One word for why it does not.
                        type: string
                      message:
                        description: The field at fault, what is wrong with it, and the fix.
                        type: string
                      lastTransitionTime:
                        description: When the status last changed.
                        type: string
                        format: date-time
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico-servicepolicies-edit
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [portico.knative.dev]
    resources: [servicepolicies]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico-servicepolicies-view
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [portico.knative.dev]
    resources: [servicepolicies]
    verbs: [get, list, watch]
