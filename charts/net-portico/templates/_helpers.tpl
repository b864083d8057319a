{{- /* Writes the labels of an object that is not from config/. */}}
{{- define "portico.labels" }}
  {{- $own := dict "app.kubernetes.io/name" "net-portico" "networking.knative.dev/ingress-provider" "portico" }}
  {{- $metadata := dict "labels" $own }}
  {{- include "portico.addTexts" (list $metadata "labels" .Values.commonLabels) }}
  {{- toYaml $metadata.labels }}
{{- end }}

{{- /* YAML and `--set` make booleans and numbers where Kubernetes wants text. */}}
{{- define "portico.text" }}
  {{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{- /* Takes (list object field entries), and adds the entries to the map at that field. */}}
{{- define "portico.addTexts" }}
  {{- $object := index . 0 }}
  {{- $field := index . 1 }}
  {{- range $key, $value := index . 2 }}
    {{- if not (hasKey $object $field) }}{{ $_ := set $object $field dict }}{{ end }}
    {{- $_ := set (get $object $field) $key (include "portico.text" $value) }}
  {{- end }}
{{- end }}

{{- /* Takes (list object field key items), and appends the items to the list at that field. Each ousts one of equal key. */}}
{{- define "portico.addItems" }}
  {{- $object := index . 0 }}
  {{- $field := index . 1 }}
  {{- $key := index . 2 }}
  {{- range $item := index . 3 }}
    {{- $others := list }}
    {{- range get $object $field | default list }}
      {{- if ne (get . $key) (get $item $key) }}{{ $others = append $others . }}{{ end }}
    {{- end }}
    {{- $_ := set $object $field (append $others (deepCopy $item)) }}
  {{- end }}
{{- end }}

{{- /* Writes a quantity, such as 250m or 1.5Gi, as a whole number of thousandths. */}}
{{- define "portico.thousandths" }}
  {{- $number := regexFind `^[0-9.]+` . }}
  {{- $units := dict "m" 1e-3 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
  {{- mulf $number (get $units (trimPrefix $number .)) 1000 | int64 }}
{{- end }}

{{- /* Takes (list liveObject field subfield ...), and writes something if Helm, or a tool built on it, has set that field. */}}
{{- define "portico.helmWrote" }}
  {{- $path := rest . }}
  {{- range $entry := dig "metadata" "managedFields" list (first .) }}
    {{- $fields := $entry.fieldsV1 }}
    {{- range initial $path }}{{ $fields = get $fields (print "f:" .) | default dict }}{{ end }}
    {{- if and (contains "helm" $entry.manager) (hasKey $fields (print "f:" (last $path))) }}true{{ end }}
  {{- end }}
{{- end }}
