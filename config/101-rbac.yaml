# The gateway's account has no rights. Its token only proves to the controller who is asking for configuration.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portico-gateway
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: net-portico
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: net-portico
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
rules:
  - apiGroups: [networking.internal.knative.dev]
    resources: [ingresses, certificates]
    verbs: [get, list, watch]
  # The KIngress itself is patched only to drop the finalizer that Kourier left on it.
  - apiGroups: [networking.internal.knative.dev]
    resources: [ingresses, ingresses/status]
    verbs: [patch]
  # Serving does not pass a policy label on to the KIngress while a revision is broken, nor from every place.
  - apiGroups: [serving.knative.dev]
    resources: [services, routes, configurations, revisions, domainmappings]
    verbs: [get, list, watch]
  - apiGroups: [serving.knative.dev]
    resources: [routes/status]
    verbs: [patch]
  - apiGroups: [portico.knative.dev]
    resources: [servicepolicies, dispatchers]
    verbs: [get, list, watch]
  - apiGroups: [portico.knative.dev]
    resources: [servicepolicies/status]
    verbs: [patch]
  # A KIngress may name a TLS Secret in any namespace.
  - apiGroups: [""]
    resources: [services, secrets, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # An identity provider with "issuer: kubernetes" takes its keys from here.
  - nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [routes.webhook.portico.knative.dev]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [config.webhook.portico.knative.dev]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: net-portico
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: net-portico}
subjects:
  - {kind: ServiceAccount, name: net-portico, namespace: knative-serving}
---
# RBAC cannot limit "create" to a name, so it has rules of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: net-portico
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portico-last-good-settings, portico-rejections, portico-identity-providers]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [net-portico-identity, portico-last-good-certificates, portico-sign-in]
    verbs: [update, patch]
  # The sign-in service runs only while it is needed. Scaling cannot change what its pods run.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [portico-sign-in]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [portico-sign-in]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [net-portico-controller]
    verbs: [get, update, patch]
  - apiGroups: [networking.internal.knative.dev]
    resources: [certificates]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: net-portico
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: net-portico}
subjects:
  - {kind: ServiceAccount, name: net-portico, namespace: knative-serving}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: net-portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portico-xds-ca]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: net-portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: net-portico}
subjects:
  - {kind: ServiceAccount, name: net-portico, namespace: knative-serving}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
---
# The controller writes the sign-in service's keys and providers into one Secret, so the service needs no other.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [portico-sign-in]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [portico-ended-sessions]
    verbs: [get, list, watch, update]
  # Its pods find each other by these.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portico-sign-in}
subjects:
  - {kind: ServiceAccount, name: portico-sign-in, namespace: knative-serving}
