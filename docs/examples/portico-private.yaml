# The way in to private hosts. It is not part of config/, so that no installation gets a load balancer unasked.
apiVersion: v1
kind: Service
metadata:
  name: portico-private
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
  # A load balancer is public unless its provider is told otherwise. Each provider ignores the others' annotations.
  annotations:
    networking.gke.io/load-balancer-type: Internal
    service.beta.kubernetes.io/aws-load-balancer-internal: "true"
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
spec:
  type: LoadBalancer
  # With Cluster, a node puts its own address in place of the client's.
  externalTrafficPolicy: Local
  # An IP family that has no range below would admit everybody. For IPv6 clients too, add a range for them and write
  # PreferDualStack. No such range is shipped, as some clouds refuse one on a load balancer that has only IPv4.
  ipFamilyPolicy: SingleStack
  ipFamilies: [IPv4]
  # These keep the internet out where a provider knows none of the annotations. Write your own networks here.
  loadBalancerSourceRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
  selector: {app: portico-gateway}
  ports:
    - {name: http, port: 80, targetPort: 8082}
    - {name: https, port: 443, targetPort: 8445}
