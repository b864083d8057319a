# A hand-written KIngress on the shared host. It gets every path that no mount takes.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: home
  namespace: portal
  annotations:
    networking.knative.dev/ingress.class: portico.ingress.networking.knative.dev
spec:
  rules:
    - hosts: [localhost]
      http:
        paths:
          - splits:
              - { serviceNamespace: portal, serviceName: home, servicePort: 80 }
---
apiVersion: v1
kind: Service
metadata:
  name: home
  namespace: portal
  annotations:
    portico.knative.dev/example-backend: Hello from the portal
spec:
  ports:
    - { name: http, port: 80 }
