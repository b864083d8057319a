apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  namespace: research
spec:
  predictor:
    minReplicas: 0
    containers:
      # Its entry point is `python iris.py`.
      - name: kserve-container
        image: dev.local/iris
