apiVersion: portico.knative.dev/v1alpha1
kind: ServicePolicy
metadata:
  name: iris-clients
  namespace: research
spec:
  authentication:
    provider: cluster
    audiences: [iris]
    allow: [{claim: sub, values: ['system:serviceaccount:research:default']}]
