{{- /*
The chart keeps no copy of the manifests. files/config is a link to config/, and each object there is read, moved to the
chosen namespaces, edited as the values ask, and written out. So a new file in config/ is part of the chart at once.
*/ -}}

{{- include "portico.check" . }}

{{- $objects := dict }}
{{- range $path, $_ := .Files.Glob "files/config/*.yaml" }}
  {{- range regexSplit "(?m)^---$" ($.Files.Get $path) -1 }}
    {{- $object := include "portico.read" (list $ .) | fromJson }}
    {{- if $object }}
      {{- /* Two objects share a kind and a name only where each namespace has one, so the key ends with a number. */}}
      {{- $key := printf "%s/%s" $object.kind $object.metadata.name }}
      {{- $_ := set $objects (hasKey $objects $key | ternary (printf "%s/%d" $key (len $objects)) $key) $object }}
    {{- end }}
  {{- end }}
{{- end }}

{{- include "portico.editProgram" (list . $objects "controller" "net-portico-controller") }}
{{- include "portico.editProgram" (list . $objects "signIn" "portico-sign-in") }}
{{- include "portico.editGateway" (list . $objects) }}
{{- include "portico.editService" (list . "public" (get $objects "Service/portico")) }}
{{- include "portico.editService" (list . "internal" (get $objects "Service/portico-internal")) }}

{{- if .Values.services.private.enabled }}
  {{- $private := include "portico.read" (list . (.Files.Get "files/portico-private.yaml")) | fromJson }}
  {{- include "portico.editService" (list . "private" $private) }}
  {{- $_ := set $objects "Service/portico-private" $private }}
{{- end }}

{{- include "portico.addSettings" (list . $objects) }}

{{- $namespace := printf "Namespace/%s" .Values.gatewayNamespace }}
{{- include "portico.addTexts" (list (get $objects $namespace).metadata "labels" .Values.gatewayNamespaceLabels) }}
{{- if or (not .Values.createGatewayNamespace) (eq .Values.gatewayNamespace .Release.Namespace) }}
  {{- $_ := unset $objects $namespace }}
{{- end }}

{{- if not (dig "enabled" true (.Values.crds | default dict)) }}
  {{- range $key := keys $objects }}
    {{- if hasPrefix "CustomResourceDefinition/" $key }}{{ $_ := unset $objects $key }}{{ end }}
  {{- end }}
{{- end }}

{{- range $object := $objects }}
  {{- include "portico.addTexts" (list $object.metadata "labels" $.Values.commonLabels) }}
  {{- /* Deleting one of these would delete what others have written: tenants' objects, a namespace's, or settings. */}}
  {{- if or (has $object.kind (list "CustomResourceDefinition" "Namespace")) (eq $object.metadata.name "config-portico") }}
    {{- $_ := merge $object.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}

{{- if .Values.networkPolicies }}
{{ include "portico.networkPolicies" (list . (get $objects "Deployment/portico-gateway")) }}
{{- end }}
