# A ServicePolicy. search.yaml names it in a label. docs/policies.md lists the fields.
# Edit it while `dev` runs, and look at the answer: curl -i http://localhost:8080/shop/search/
apiVersion: portico.knative.dev/v1alpha1
kind: ServicePolicy
metadata:
  name: public-api
  namespace: shop
spec:
  # Without the "#", this machine gets 403.
  # sourceRanges: [10.0.0.0/8]
  rateLimit: { requests: 100, per: 10s, by: client }
  cors:
    allowOrigins: [https://shop.example]
  responseHeaders:
    set: { X-Content-Type-Options: nosniff }
  compress: true
