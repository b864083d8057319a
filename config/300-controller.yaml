apiVersion: apps/v1
kind: Deployment
metadata:
  name: net-portico-controller
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    app: net-portico-controller
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: net-portico-controller}
  template:
    metadata:
      labels:
        app: net-portico-controller
        app.kubernetes.io/name: net-portico
        # Istio's injector passes over a pod with this label. The controller's ports have their own TLS.
        sidecar.istio.io/inject: "false"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: net-portico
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
            matchLabels: {app: net-portico-controller}
      containers:
        - name: controller
          # `npm run -s release -- IMAGE` writes these manifests with your image here.
          image: net-portico:latest
          imagePullPolicy: IfNotPresent
          args: [controller]
          env:
            - name: SYSTEM_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            - name: POD_NAME
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
            - name: GATEWAY_NAMESPACE
              value: portico-system
            # V8's default young generation and threads would add memory that a mostly idle controller cannot use.
            - name: NODE_OPTIONS
              value: --max-semi-space-size=8 --v8-pool-size=1
            # Likewise, glibc would keep an arena for each thread, and the space of every route table that was sent.
            - name: MALLOC_ARENA_MAX
              value: "1"
            - name: MALLOC_MMAP_THRESHOLD_
              value: "32768"
          ports:
            - {name: xds, containerPort: 18000}
            - {name: webhook, containerPort: 8443}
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
            requests: {cpu: 100m, memory: 160Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: net-portico-controller
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    app: net-portico-controller
spec:
  selector: {app: net-portico-controller}
  ports:
    - {name: xds, port: 18000, targetPort: 18000}
    - {name: webhook, port: 443, targetPort: 8443}
    - {name: metrics, port: 9090, targetPort: 9090}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: net-portico-controller
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: net-portico-controller}
