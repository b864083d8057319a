# A Knative Service, as Serving hands it to an ingress plugin. The route label is what gets it a mount.
# `dev` stands up a small backend for each Service that has the example-backend annotation.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: cart
  namespace: shop
  labels:
    serving.knative.dev/route: cart
  annotations:
    networking.knative.dev/ingress.class: portico.ingress.networking.knative.dev
spec:
  rules:
    - hosts: [cart.shop, cart.shop.svc, cart.shop.svc.cluster.local]
      visibility: ClusterLocal
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: cart-00001, servicePort: 80, percent: 100 }
    - hosts: [cart.shop.localhost]
      visibility: ExternalIP
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: cart-00001, servicePort: 80, percent: 100 }
---
apiVersion: v1
kind: Service
metadata:
  name: cart-00001
  namespace: shop
  annotations:
    portico.knative.dev/example-backend: Hello from the cart
spec:
  ports:
    - { name: http, port: 80 }
