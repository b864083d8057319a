# NetworkPolicies that go with the chart's `networkPolicies: true`. Change the namespaces if yours differ.

# The first two leave no way around the gateway and its policies. Put this one in each namespace of Knative Services.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: revisions, namespace: default}
spec:
  podSelector:
    matchExpressions: [{key: serving.knative.dev/revision, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: portico-system}}
          podSelector: {matchLabels: {app: portico-gateway}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: knative-serving}}
          podSelector: {matchLabels: {app: activator}}
      ports: [{port: 8012}, {port: 8013}, {port: 8112}]
    # The autoscaler reads port 9090, and Prometheus reads 9091. Neither leads to the application.
    - ports: [{port: 9090}, {port: 9091}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: activator, namespace: knative-serving}
spec:
  podSelector: {matchLabels: {app: activator}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: portico-system}}
          podSelector: {matchLabels: {app: portico-gateway}}
        # The autoscaler probes the activator before it scales a revision to zero.
        - podSelector: {matchLabels: {app: autoscaler}}
      ports: [{port: 8012}, {port: 8013}, {port: 8112}]
    - ports: [{port: 9090}]
---
# The other three are only for clusters that deny what goes out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: portico-gateway-egress, namespace: portico-system}
spec:
  podSelector: {matchLabels: {app: portico-gateway}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    # Add an authorization server, a trace collector or an ExternalName backend that lies outside the cluster.
    - to: [{namespaceSelector: {}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: net-portico-controller-egress, namespace: knative-serving}
spec:
  podSelector: {matchLabels: {app: net-portico-controller}}
  policyTypes: [Egress]
  egress:
    # These are for DNS, the API server and identity providers. Add any other port on which the last two listen.
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6443}]
    - to: [{podSelector: {matchLabels: {app: net-portico-controller}}}]
      ports: [{port: 8443}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: portico-system}}
          podSelector: {matchLabels: {app: portico-gateway}}
      ports: [{port: 8090}, {port: 8443}, {port: 8444}, {port: 8445}, {port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: portico-sign-in-egress, namespace: knative-serving}
spec:
  podSelector: {matchLabels: {app: portico-sign-in}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 443}, {port: 6443}]
    - to: [{podSelector: {matchLabels: {app: portico-sign-in}}}]
      ports: [{port: 8080}]
