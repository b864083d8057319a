apiVersion: v1
kind: ConfigMap
metadata:
  name: config-portico
  namespace: knative-serving
data:
  shared-hosts: |
    - host: localhost
      url: http://localhost:30080
      path-template: '/{{index .Labels "flyte.org/project"}}/{{index .Labels "flyte.org/domain"}}/{{index .Labels "flyte.org/app-name"}}'
      final-slash: optional
