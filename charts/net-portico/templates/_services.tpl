{{- /* Takes (list $ valuesKey service). */}}
{{- define "portico.editService" }}
  {{- $key := index . 1 }}
  {{- $values := get (index . 0).Values.services $key }}
  {{- $service := index . 2 }}
  {{- include "portico.addTexts" (list $service.metadata "annotations" $values.annotations) }}
  {{- include "portico.addTexts" (list $service.metadata "labels" $values.labels) }}
  {{- range $field, $value := omit $values "enabled" "annotations" "labels" "ports" "nodePorts" }}
    {{- if ne (toString $value) "" }}{{ $_ := set $service.spec $field $value }}{{ end }}
  {{- end }}

  {{- $ports := list }}
  {{- range $port := $service.spec.ports }}
    {{- with get ($values.nodePorts | default dict) $port.name }}{{ $_ := set $port "nodePort" . }}{{ end }}
    {{- with dig "ports" $port.name $port.port $values }}{{ $ports = append $ports (set $port "port" .) }}{{ end }}
  {{- end }}
  {{- if not $ports }}{{ fail (printf "services.%s.ports turns off both ports. Keep one." $key) }}{{ end }}
  {{- $_ := set $service.spec "ports" $ports }}

  {{- /* The API server refuses these shipped fields on other types of Service. */}}
  {{- if or (not $service.spec.loadBalancerSourceRanges) (and (ne $service.spec.type "LoadBalancer") (not $values.loadBalancerSourceRanges)) }}
    {{- $_ := unset $service.spec "loadBalancerSourceRanges" }}
  {{- end }}
  {{- if and (eq $service.spec.type "ClusterIP") (not $values.externalTrafficPolicy) }}
    {{- $_ := unset $service.spec "externalTrafficPolicy" }}
  {{- end }}
  {{- include "portico.editFamilies" (list $key $values $service.spec) }}
  {{- if eq $service.spec.type "LoadBalancer" }}{{ include "portico.refuseWiderReach" (list $key $values $service) }}{{ end }}
{{- end }}

{{- /* An upgrade that is given any value forgets the earlier ones, and could so open a Service to the internet. */}}
{{- define "portico.refuseWiderReach" }}
  {{- $key := index . 0 }}
  {{- $values := index . 1 }}
  {{- $service := index . 2 }}
  {{- $live := lookup "v1" "Service" $service.metadata.namespace $service.metadata.name }}
  {{- $refusal := print "services." $key ".%s keeps clients out now, and these values would remove it. Give it again, as --reset-then-reuse-values does. To admit everybody on purpose, %s" }}

  {{- if and $live (not $values.type) (ne $live.spec.type "LoadBalancer") }}
    {{- fail (printf $refusal "type" (printf "add: --set services.%s.type=LoadBalancer" $key)) }}
  {{- end }}

  {{- $field := "loadBalancerSourceRanges" }}
  {{- if and (not (hasKey $values $field)) (include "portico.helmWrote" (list $live "spec" $field)) }}
    {{- if not (deepEqual (get $live.spec $field) (get $service.spec $field)) }}
      {{- fail (printf $refusal $field (printf "add: --set-json 'services.%s.%s=[]'" $key $field)) }}
    {{- end }}
  {{- end }}

  {{- /* Each cloud has annotations of its own for an internal load balancer, and for source ranges. */}}
  {{- range $name, $text := dig "metadata" "annotations" dict $live }}
    {{- $isLeftOut := not (hasKey ($service.metadata.annotations | default dict) $name) }}
    {{- $keepsOut := regexMatch "(?i)internal|intranet|private|source-ranges|allowed-ip-ranges" (print $name $text) }}
    {{- if and $isLeftOut $keepsOut (include "portico.helmWrote" (list $live "metadata" "annotations" $name)) }}
      {{- $removal := printf "first run: kubectl -n %s annotate service %s %s-" $live.metadata.namespace $live.metadata.name $name }}
      {{- fail (printf $refusal (print "annotations." $name) $removal) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* kube-proxy admits everybody in an IP family that has no range, so the Service gets no address in such a family. */}}
{{- define "portico.editFamilies" }}
  {{- $values := index . 1 }}
  {{- $spec := index . 2 }}
  {{- $guarded := dict }}
  {{- range $spec.loadBalancerSourceRanges }}{{ $_ := set $guarded (contains ":" . | ternary "IPv6" "IPv4") true }}{{ end }}

  {{- if eq (len $guarded) 1 }}
    {{- $family := first (keys $guarded) }}
    {{- if or (contains "Dual" ($values.ipFamilyPolicy | default "")) (without ($values.ipFamilies | default list) $family) }}
      {{- fail (printf "services.%s has source ranges only for %s, so its other IP family would admit everybody. Add a range for that family to loadBalancerSourceRanges, or remove ipFamilyPolicy and ipFamilies." (index . 0) $family) }}
    {{- end }}
    {{- $_ := mergeOverwrite $spec (dict "ipFamilyPolicy" "SingleStack" "ipFamilies" (list $family)) }}
  {{- else }}
    {{- $isSingle := eq (len ($values.ipFamilies | default list)) 1 }}
    {{- $_ := set $spec "ipFamilyPolicy" ($values.ipFamilyPolicy | default ($isSingle | ternary "SingleStack" "PreferDualStack")) }}
    {{- if not $values.ipFamilies }}{{ $_ := unset $spec "ipFamilies" }}{{ end }}
  {{- end }}
{{- end }}
