# The controller fills in each caBundle. Both webhooks fail open, so nothing stalls while it is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: routes.webhook.portico.knative.dev
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
  annotations:
    # AKS would otherwise take over each namespaceSelector, and the next server-side apply would conflict with it.
    admissions.enforcer/disabled: "true"
webhooks:
  # Shows a Service's path on the shared host as its URL.
  - name: routes.webhook.portico.knative.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: net-portico-controller, namespace: knative-serving, port: 443, path: /routes}
    rules:
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [routes/status]
        scope: Namespaced
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: config.webhook.portico.knative.dev
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
  annotations:
    # AKS would otherwise take over each namespaceSelector, and the next server-side apply would conflict with it.
    admissions.enforcer/disabled: "true"
webhooks:
  # Refuses bad settings at `kubectl apply`.
  - name: config.webhook.portico.knative.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: net-portico-controller, namespace: knative-serving, port: 443, path: /settings}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: knative-serving}
    matchConditions:
      - name: config-portico
        expression: request.name == "config-portico"
