# The sign-in service. Strangers' requests reach it, so it runs apart from the controller, under an account of its own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    app: portico-sign-in
spec:
  # The controller owns the number of replicas: two while an identity provider has a client secret, and else none.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: portico-sign-in}
  template:
    metadata:
      labels:
        app: portico-sign-in
        app.kubernetes.io/name: net-portico
        # Istio's injector passes over a pod with this label. A sidecar could shut out the gateways, which have none.
        sidecar.istio.io/inject: "false"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: portico-sign-in
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: portico-sign-in}
      containers:
        - name: sign-in
          image: net-portico:latest
          imagePullPolicy: IfNotPresent
          args: [sign-in]
          env:
            - name: SYSTEM_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            # These three save memory, as they do for the controller. The service makes little garbage.
            - name: NODE_OPTIONS
              value: --max-semi-space-size=1 --v8-pool-size=1
            - name: MALLOC_ARENA_MAX
              value: "1"
            - name: MALLOC_MMAP_THRESHOLD_
              value: "32768"
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: 9090}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 9090}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    app: portico-sign-in
spec:
  selector: {app: portico-sign-in}
  ports:
    - {name: http, port: 8080, targetPort: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: portico-sign-in}
---
# Only gateways and its own pods may call the service. Its probes and metrics are open to all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: portico-sign-in
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  podSelector:
    matchLabels: {app: portico-sign-in}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 9090, protocol: TCP}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: portico-system}
          podSelector:
            matchLabels: {app: portico-gateway}
        - podSelector:
            matchLabels: {app: portico-sign-in}
      ports:
        - {port: 8080, protocol: TCP}
