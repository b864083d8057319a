# The settings. docs/settings.md lists them all.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-portico
  namespace: knative-serving
data:
  shared-hosts: localhost
