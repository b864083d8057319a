{{- $labels := include "portico.labels" . | fromYaml | merge (deepCopy (.Values.monitoring.labels | default dict)) }}

{{- if .Values.monitoring.podMonitors }}
{{- $controller := dict "app" "net-portico-controller" "namespace" .Release.Namespace "port" "metrics" "path" "/metrics" }}
{{- $gateway := dict "app" "portico-gateway" "namespace" .Values.gatewayNamespace "port" "status" "path" "/stats/prometheus" }}
{{- $signIn := merge (dict "app" "portico-sign-in") $controller }}
{{- range list $controller $gateway $signIn }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .app }}
  namespace: {{ quote .namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app: {{ .app }}}
  podMetricsEndpoints:
    - port: {{ .port }}
      path: {{ .path }}
      {{- with $.Values.monitoring.interval }}
      interval: {{ . }}
      {{- end }}
      # A Service's series have their own namespace and service labels.
      honorLabels: true
{{- end }}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: net-portico
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace "-n knative-serving" (print "-n " .Release.Namespace) }}
spec: {{- $rules | replace "portico-system" .Values.gatewayNamespace | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: net-portico-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- dict "grafana_dashboard" "1" | merge (deepCopy $labels) | toYaml | nindent 4 }}
data:
  net-portico.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
