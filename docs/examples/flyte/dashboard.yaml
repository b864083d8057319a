apiVersion: v1
kind: Namespace
metadata:
  name: flyte
---
# All that an application needs: a Knative Service with the three labels. Streamlit is told no base path.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: dashboard-4f2a
  namespace: flyte
  labels:
    flyte.org/project: forecasts
    flyte.org/domain: development
    flyte.org/app-name: dashboard
spec:
  template:
    spec:
      containers:
        # Its entry point is `streamlit run dashboard.py`.
        - image: dev.local/dashboard
          args:
            - --server.port=8080
            - --server.headless=true
            - --server.fileWatcherType=none
            - --browser.serverAddress=localhost
            - --browser.gatherUsageStats=false
