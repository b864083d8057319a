# The public listener on port 30080 of every node.
apiVersion: v1
kind: Service
metadata:
  name: portico-node-port
  namespace: portico-system
spec:
  type: NodePort
  selector: {app: portico-gateway}
  ports:
    - {name: http, port: 80, targetPort: 8080, nodePort: 30080}
