# The Dispatcher, and the rights that only it needs. net-portico runs without this file. See docs/dispatcher.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dispatchers.portico.knative.dev
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    duck.knative.dev/addressable: "true"
spec:
  group: portico.knative.dev
  scope: Namespaced
  names:
    kind: Dispatcher
    singular: dispatcher
    plural: dispatchers
    categories: [knative, portico]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: URL
          type: string
          jsonPath: .status.address.url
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
            A Dispatcher sends requests to the Knative Services of its namespace, by path. Pods reach it at
            NAME.NAMESPACE.svc.cluster.local, and a DomainMapping that refers to it gives it a public domain.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
              message: >-
                metadata.name also names a Kubernetes Service; use up to 63 lower-case letters, digits and "-", and
                begin with a letter
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: Which Service gets which paths.
              type: object
              required: [rules]
              properties:
                rules:
                  description: >-
                    Of the rules that match a request, the one with the longest path wins, then the one with the most
                    headers, and then the first. A request that matches none gets 404.
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - rule: self.all(a, has(a.headers) || self.exists_one(b, !has(b.headers) && b.path == a.path))
                      message: two rules have the same path; remove one, or narrow it with headers
                  items:
                    type: object
                    required: [path, service]
                    properties:
                      path:
                        description: >-
                          A literal prefix that ends at a segment. /api matches /api and /api/items, but not /apiary.
                          A final slash makes no difference, and / matches every request.
                        type: string
                        maxLength: 1024
                        x-kubernetes-validations:
                          - rule: self.startsWith('/')
                            message: a path starts with "/"; write a literal prefix such as /api
                          - rule: "!self.matches('[*?#{}]')"
                            message: a path has no wildcard or query; write a literal prefix such as /api
                      service:
                        description: The name of a Knative Service or Route of this namespace, public or cluster-local.
                        type: string
                        maxLength: 63
                        x-kubernetes-validations:
                          - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                            message: write the bare name of a Knative Service or Route of this namespace
                      tag:
                        description: One of the tags in the Service's traffic. Without it, the Service's split applies.
                        type: string
                        maxLength: 63
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      stripPrefix:
                        description: >-
                          Whether the application gets the request without the path of this rule. It is then told the
                          prefix in X-Forwarded-Prefix, and the URLs and cookies in its response headers are put under
                          the prefix. The default is false.
                        type: boolean
                      headers:
                        description: Headers that a request must all have to match, by name. Case does not count in a name.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          type: object
                          required: [exact]
                          properties:
                            exact:
                              description: The whole value of the header.
                              type: string
                              maxLength: 1024
            status:
              description: What net-portico has made of the Dispatcher.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                  format: int64
                address:
                  description: Where pods reach the Dispatcher. It is absent while the name belongs to something else.
                  type: object
                  properties:
                    url:
                      description: The cluster-local URL, which a DomainMapping resolves.
                      type: string
                conditions:
                  description: Ready is True once every gateway has been seen to serve every path.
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
# Each Dispatcher gets an ExternalName Service. The controller can neither change nor delete a Service, so it cannot take
# over somebody else's. The garbage collector deletes the Service with its Dispatcher.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico-dispatchers
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
rules:
  - apiGroups: [portico.knative.dev]
    resources: [dispatchers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: net-portico-dispatchers
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: net-portico-dispatchers}
subjects:
  - {kind: ServiceAccount, name: net-portico, namespace: knative-serving}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico-dispatchers-edit
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [portico.knative.dev]
    resources: [dispatchers]
    verbs: [create, update, patch, delete, deletecollection]
---
# The label duck.knative.dev/addressable adds this role to the one with which Serving resolves a DomainMapping's ref.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico-dispatchers-view
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    duck.knative.dev/addressable: "true"
rules:
  - apiGroups: [portico.knative.dev]
    resources: [dispatchers]
    verbs: [get, list, watch]
