# A Dispatcher puts the Services of the other files under one domain, by path. Edit its rules while `dev` runs.
apiVersion: portico.knative.dev/v1alpha1
kind: Dispatcher
metadata:
  name: site
  namespace: shop
spec:
  rules:
    - { path: /, service: search }
    - { path: /api, service: cart, stripPrefix: true }
    - { path: /beta, service: search, tag: canary }
    - { path: /wishes, service: wishes, stripPrefix: true }
---
# In a cluster you write a DomainMapping that refers to the Dispatcher, and Serving makes this KIngress of it.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: shop.localhost
  namespace: shop
  labels:
    serving.knative.dev/domainMappingUID: example
  annotations:
    networking.knative.dev/ingress.class: portico.ingress.networking.knative.dev
spec:
  rules:
    - hosts: [shop.localhost]
      visibility: ExternalIP
      http:
        paths:
          - rewriteHost: site.shop.svc.cluster.local
            splits:
              - { serviceNamespace: shop, serviceName: site, servicePort: 80, percent: 100 }
