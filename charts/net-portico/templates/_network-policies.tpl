{{- /*
Takes (list $ gatewayDeployment). The policies limit only what comes in: a gateway calls backends in every namespace,
and no policy can name the API server, which is also why the webhook port is open to all.
*/}}
{{- define "portico.networkPolicies" }}
{{- $root := index . 0 }}
{{- $gatewayPorts := (first (index . 1).spec.template.spec.containers).ports }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: net-portico-controller
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{- include "portico.labels" $root | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app: net-portico-controller}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 8443, protocol: TCP}
        - {port: 9090, protocol: TCP}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $root.Values.gatewayNamespace }}}
          podSelector:
            matchLabels: {app: portico-gateway}
      ports:
        - {port: 18000, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: portico-gateway
  namespace: {{ quote $root.Values.gatewayNamespace }}
  labels: {{- include "portico.labels" $root | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app: portico-gateway}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range $gatewayPorts }}
        {{- if ne .name "probe" }}
        - {port: {{ .containerPort }}, protocol: TCP}
        {{- end }}
        {{- end }}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $root.Release.Namespace }}}
          podSelector:
            matchLabels: {app: net-portico-controller}
      ports:
        - {port: 8090, protocol: TCP}
{{- end }}
