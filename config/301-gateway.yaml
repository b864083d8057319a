apiVersion: apps/v1
kind: Deployment
metadata:
  name: portico-gateway
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
    app: portico-gateway
spec:
  # The autoscaler owns the number of replicas: one given here would be restored by every `kubectl apply`.
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels: {app: portico-gateway}
  template:
    metadata:
      labels:
        app: portico-gateway
        app.kubernetes.io/name: net-portico
        # Istio's injector passes over a pod with this label. A sidecar would hide the client's address.
        sidecar.istio.io/inject: "false"
      annotations:
        # `npm run manifests` writes this digest, so that a change of portico-bootstrap replaces the pods.
        portico.knative.dev/bootstrap-checksum: sha256-269d78c08f968601
        prometheus.io/scrape: "true"
        prometheus.io/port: "9000"
        prometheus.io/path: /stats/prometheus
    spec:
      serviceAccountName: portico-gateway
      automountServiceAccountToken: false
      # Enough for the stop hook to wait out Knative's default request timeout of 300 s. An idle pod goes in 15 s.
      terminationGracePeriodSeconds: 320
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
            matchLabels: {app: portico-gateway}
      containers:
        - name: envoy
          image: docker.io/envoyproxy/envoy:v1.40.2
          command: [/bin/bash, /etc/portico/bootstrap/start.sh]
          args:
            - --config-path
            - /etc/portico/bootstrap/envoy.yaml
            - --service-node
            - $(POD_NAME)
            - --service-cluster
            - portico-gateway
            # The default is a worker for each of the node's cores, each with its own pools and memory.
            - --concurrency
            - "2"
            - --drain-strategy
            - immediate
            - --disable-hot-restart
            # Spares Envoy a walk over every field of each route table, which is a third of an update's cost.
            - --ignore-unknown-dynamic-fields
            - --log-level
            - warn
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
            - name: POD_IPS
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: status.podIPs}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: local-http, containerPort: 8081}
            - {name: local-https, containerPort: 8444}
            - {name: private-http, containerPort: 8082}
            - {name: private-https, containerPort: 8445}
            - {name: probe, containerPort: 8090}
            - {name: status, containerPort: 9000}
          # Envoy answers nothing until it is configured. Restarting it would not help, so it may wait for a day.
          startupProbe:
            httpGet: {path: /ready, port: 9000}
            periodSeconds: 1
            failureThreshold: 86400
          # Once configured, Envoy stays ready with or without the controller. It stays so while it stops, unlike
          # /ready, or a node with no other gateway would drop what the load balancer still sends to it.
          readinessProbe:
            httpGet: {path: /serving, port: 9000}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /ready, port: 9000}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12
          lifecycle:
            preStop:
              exec:
                # The seconds for load balancers to drop the pod, and the seconds until the last requests are cut.
                command: [/bin/bash, /etc/portico/bootstrap/drain.sh, "10", "310"]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/portico/bootstrap, readOnly: true}
            - {name: ca, mountPath: /etc/portico/ca, readOnly: true}
            - {name: token, mountPath: /etc/portico/token, readOnly: true}
      volumes:
        - name: bootstrap
          configMap: {name: portico-bootstrap}
        # The controller makes this ConfigMap, so the first pods wait for it.
        - name: ca
          configMap: {name: portico-xds-ca}
        # The API server itself accepts no token with this audience.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: net-portico, expirationSeconds: 3600}
---
apiVersion: v1
kind: Service
metadata:
  name: portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  type: LoadBalancer
  # With Cluster, a node puts its own address in place of the client's.
  externalTrafficPolicy: Local
  ipFamilyPolicy: PreferDualStack
  selector: {app: portico-gateway}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8443}
---
apiVersion: v1
kind: Service
metadata:
  name: portico-internal
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  type: ClusterIP
  ipFamilyPolicy: PreferDualStack
  selector: {app: portico-gateway}
  ports:
    - {name: http, port: 80, targetPort: 8081}
    - {name: https, port: 443, targetPort: 8444}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: portico-gateway
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: portico-gateway}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 100}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: portico-gateway
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: portico-gateway}
