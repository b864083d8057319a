# An 80/20 split, and the tag `canary`, which gets a mount of its own. Edit the percentages while `dev` runs.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: search
  namespace: shop
  labels:
    serving.knative.dev/route: search
    portico.knative.dev/policy: public-api
  annotations:
    networking.knative.dev/ingress.class: portico.ingress.networking.knative.dev
spec:
  rules:
    - hosts: [search.shop, search.shop.svc, search.shop.svc.cluster.local]
      visibility: ClusterLocal
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: search-00001, servicePort: 80, percent: 80 }
              - { serviceNamespace: shop, serviceName: search-00002, servicePort: 80, percent: 20 }
    - hosts: [search.shop.localhost]
      visibility: ExternalIP
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: search-00001, servicePort: 80, percent: 80 }
              - { serviceNamespace: shop, serviceName: search-00002, servicePort: 80, percent: 20 }
    - hosts: [canary-search.shop, canary-search.shop.svc, canary-search.shop.svc.cluster.local]
      visibility: ClusterLocal
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: search-00002, servicePort: 80, percent: 100 }
    - hosts: [canary-search.shop.localhost]
      visibility: ExternalIP
      http:
        paths:
          - splits:
              - { serviceNamespace: shop, serviceName: search-00002, servicePort: 80, percent: 100 }
---
apiVersion: v1
kind: Service
metadata:
  name: search-00001
  namespace: shop
  annotations:
    portico.knative.dev/example-backend: Hello from search, revision 1
spec:
  ports:
    - { name: http, port: 80 }
---
apiVersion: v1
kind: Service
metadata:
  name: search-00002
  namespace: shop
  annotations:
    portico.knative.dev/example-backend: Hello from search, revision 2
spec:
  ports:
    - { name: http, port: 80 }
