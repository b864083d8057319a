# The chart installs the manifests of config/, and these values change them. An empty value keeps what config/ says.

# The image of the controller and the sign-in service, such as registry.example.com/net-portico:0.3.0.
image: ""
imagePullPolicy: ""
# For example [{name: registry}]. Each Secret must be in both namespaces.
imagePullSecrets: []
global:
  # A mirror, such as mirror.example.com/cache. It takes the place of the registry in every image's name.
  imageRegistry: ""
  imagePullSecrets: []

# The keys of config-portico: see docs/settings.md. Lists, maps, numbers and booleans need no quotes, but label values
# and ids that look like numbers or booleans do.
# To turn off a setting that protects, set it to "". An upgrade that merely lacks it is refused.
settings: {}

# The controller runs in the release's namespace, which must be Knative Serving's. The gateways run in this one.
gatewayNamespace: portico-system
# Turn this off if the namespace is made by other means.
createGatewayNamespace: true
gatewayNamespaceLabels: {}

# These go on every object and pod.
commonLabels: {}

crds:
  # Turn this off if the CRDs are installed and upgraded by other means. Helm never deletes them.
  enabled: true

# Leaves user and group ids to OpenShift. When Helm sees OpenShift's API, the chart does so by itself.
openshift: false

controller:
  replicas: 2

  # signIn and gateway take all of the following values too.

  # These three are merged over the shipped ones. V8's heap and Envoy's overload thresholds follow the memory limit.
  resources: {}
  podSecurityContext: {}
  securityContext: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # These replace the shipped constraint, which spreads the pods over nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  # The Deployment's own annotations.
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  # It takes minAvailable or maxUnavailable, as a number or a percentage. The shipped one has maxUnavailable: 1.
  podDisruptionBudget:
    enabled: true
  extraArgs: []
  # These three are written as in a pod. An entry replaces a shipped one of the same name or mountPath.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# The sign-in service. The controller runs two pods of it while an identity provider has a client secret, and else none.
signIn: {}

gateway:
  # Another Envoy image. It must have bash.
  image: ""
  # Envoy's worker threads. With 0, there is one for each core of the CPU limit. Without a limit, there is one for
  # each core of the request, and at least two.
  workers: 0
  logLevel: ""
  # A fixed number of pods. With 0, the number follows their CPU use, within the bounds of `autoscaling`.
  replicas: 0
  autoscaling:
    # With false, there is no HorizontalPodAutoscaler, and the Deployment has `replicas` pods, or else minReplicas.
    enabled: true
    # With true, there is none either, and the number of pods is left to an autoscaler of your own, such as KEDA.
    external: false
    minReplicas: 2
    maxReplicas: 10
    # In percent of the CPU request. With 0, it is the whole request, or 70% of what a pod can use if that is less.
    targetCPUUtilizationPercentage: 0
    behavior: {}
  drain:
    # How long a stopping pod waits before it asks clients to reconnect. Load balancers must have dropped it by then.
    propagationSeconds: 10
    # When a stopping pod cuts the requests that are left, counted from the same moment.
    deadlineSeconds: 310

# Each Service takes type, annotations, labels, externalTrafficPolicy, loadBalancerClass, loadBalancerIP,
# loadBalancerSourceRanges, ipFamilyPolicy, ipFamilies, and nodePorts: {http, https}.
# externalTrafficPolicy is Local, where the type allows it.
# The public and the private one also take ports: {http: 80, https: 443}, where 0 leaves a port out. Published URLs
# and redirects name no port, so other numbers suit a proxy in front.
services:
  # The Service "portico".
  public:
    # Empty means LoadBalancer.
    type: ""
  # The Service "portico-internal", for cluster-local traffic.
  internal:
    type: ClusterIP
  # The Service "portico-private": see docs/access.md#private-hosts. As a LoadBalancer, the default, it asks the common
  # clouds for an internal address and admits only the private IPv4 ranges. An empty list of ranges admits everybody.
  private:
    enabled: false
    type: ""

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  alerts: false
  # How often the PodMonitors scrape, such as 15s. The dashboard and the alerts need 1m or less.
  interval: ""
  # A ConfigMap with the label by which Grafana's sidecar finds dashboards.
  dashboard: false
  # The labels by which your Prometheus selects monitors and rules.
  labels: {}

# Opens the ports of our pods to those who need them, and closes xDS and the probe port to all others.
networkPolicies: false
