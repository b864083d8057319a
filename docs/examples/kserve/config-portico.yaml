apiVersion: v1
kind: ConfigMap
metadata:
  name: config-portico
  namespace: knative-serving
data:
  shared-hosts: |
    - host: models.example.com
      path-template: '/{{.Namespace}}/{{index .Labels "serving.kserve.io/inferenceservice"}}/{{index .Labels "component"}}'
      final-slash: optional
