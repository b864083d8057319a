apiVersion: v1
kind: Namespace
metadata:
  name: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    pod-security.kubernetes.io/enforce: restricted
