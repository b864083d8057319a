# The chart installs the manifests of config/, and these values change them. An empty value keeps what config/ says.

# The controller's image, such as registry.example.com/net-portico:0.2.0.
image: ""
imagePullPolicy: ""
# For example [{name: registry}]. Each Secret must be in both namespaces.
imagePullSecrets: []

# The keys of config-portico: see docs/settings.md. Lists, maps, numbers and booleans need no quotes.
# To turn off a setting that protects, set it to "". An upgrade that merely lacks it is refused.
settings: {}

# The controller runs in the release's namespace, which must be Knative Serving's. The gateways run in this one.
gatewayNamespace: portico-system
# Turn this off if the namespace is made by other means.
createGatewayNamespace: true

# Leaves user and group ids to OpenShift. When Helm sees OpenShift's API, the chart does so by itself.
openshift: false

controller:
  replicas: 2
  # These are merged over the shipped ones. V8's heap follows the memory limit.
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # These replace the shipped constraint, which spreads the pods over nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

# The sign-in service. The controller runs two pods of it while an identity provider has a client secret, and else none.
signIn:
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

gateway:
  # Another place for the Envoy image, such as a mirror. It must have bash.
  image: ""
  # A fixed number of pods. With 0, the number follows their CPU use, within the bounds of `autoscaling`.
  replicas: 0
  autoscaling:
    minReplicas: 2
    maxReplicas: 10
  drain:
    # How long a stopping pod waits before it asks clients to reconnect. Load balancers must have dropped it by then.
    propagationSeconds: 10
    # When a stopping pod cuts the requests that are left, counted from the same moment.
    deadlineSeconds: 310
  # These are merged over the shipped ones. Envoy's overload thresholds follow the memory limit.
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}

# Each Service takes type, annotations, labels, externalTrafficPolicy, loadBalancerClass, loadBalancerIP,
# loadBalancerSourceRanges, and nodePorts: {http, https}. externalTrafficPolicy is Local, where the type allows it.
# A Service with source ranges gets addresses only in the IP families that those name.
services:
  # The Service "portico".
  public:
    type: LoadBalancer
  # The Service "portico-internal", for cluster-local traffic.
  internal:
    type: ClusterIP
  # The Service "portico-private": see docs/access.md#private-hosts. As a LoadBalancer, it asks the common clouds
  # for an internal address and admits only the private IPv4 ranges.
  private:
    enabled: false
    type: LoadBalancer

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  alerts: false
  # A ConfigMap with the label by which Grafana's sidecar finds dashboards.
  dashboard: false
  # The labels by which your Prometheus selects monitors and rules.
  labels: {}

# Opens the ports of our pods to those who need them, and closes xDS and the probe port to all others.
networkPolicies: false
