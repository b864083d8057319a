# A web application whose stylesheet, links and form all start with "/". Open its mount in a browser.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: wishes
  namespace: shop
  labels:
    serving.knative.dev/route: wishes
  annotations:
    networking.knative.dev/ingress.class: portico.ingress.networking.knative.dev
    # The portal holds "/" on this host, and would get those requests. A host without such a rule needs no annotation.
    portico.knative.dev/strays: redirect
spec:
  rules:
    - hosts: [wishes.shop, wishes.shop.svc, wishes.shop.svc.cluster.local]
      visibility: ClusterLocal
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: wishes-00001, servicePort: 80, percent: 100 }
    - hosts: [wishes.shop.localhost]
      visibility: ExternalIP
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: wishes-00001, servicePort: 80, percent: 100 }
---
apiVersion: v1
kind: Service
metadata:
  name: wishes-00001
  namespace: shop
  annotations:
    portico.knative.dev/example-backend: Wish list
    portico.knative.dev/example-site: "true"
spec:
  ports:
    - { name: http, port: 80 }
