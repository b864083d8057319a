{{- /* Each template here takes a list of arguments, changes the objects among them in place, and writes nothing. */}}

{{- /* The controller and the sign-in service run the same image. */}}
{{- define "portico.editProgram" }}
  {{- $root := index . 0 }}
  {{- $values := index . 1 }}
  {{- $deployment := index . 2 }}
  {{- include "portico.editPods" (list $root $values $deployment.spec.template) }}
  {{- with $values.replicas }}{{ $_ := set $deployment.spec "replicas" . }}{{ end }}
  {{- $container := first $deployment.spec.template.spec.containers }}
  {{- $_ := set $container "image" $root.Values.image }}
  {{- with $root.Values.imagePullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end }}
{{- end }}

{{- define "portico.editGateway" }}
  {{- $root := index . 0 }}
  {{- $objects := index . 1 }}
  {{- $values := $root.Values.gateway }}
  {{- $pods := (get $objects "Deployment/portico-gateway").spec.template }}
  {{- $container := first $pods.spec.containers }}
  {{- include "portico.editPods" (list $root $values $pods) }}
  {{- with $values.image }}{{ $_ := set $container "image" . }}{{ end }}

  {{- /* A fixed number goes to the autoscaler too. If the Deployment had it, dropping it later would leave one pod. */}}
  {{- $least := $values.replicas | default $values.autoscaling.minReplicas | int }}
  {{- $most := $values.replicas | default $values.autoscaling.maxReplicas | int }}
  {{- if gt $least $most }}
    {{- fail (printf "gateway.autoscaling.minReplicas is %d. Raise maxReplicas, which is %d, to at least that." $least $most) }}
  {{- end }}
  {{- $autoscaler := (get $objects "HorizontalPodAutoscaler/portico-gateway").spec }}
  {{- $_ := mergeOverwrite $autoscaler (dict "minReplicas" $least "maxReplicas" $most) }}

  {{- $propagation := int $values.drain.propagationSeconds }}
  {{- $deadline := int $values.drain.deadlineSeconds }}
  {{- if gt $propagation $deadline }}
    {{- fail (printf "gateway.drain.propagationSeconds is %d. Raise deadlineSeconds, which is %d, to at least that." $propagation $deadline) }}
  {{- end }}
  {{- $hook := $container.lifecycle.preStop.exec }}
  {{- $_ := set $hook "command" (concat (slice $hook.command 0 2) (list (toString $propagation) (toString $deadline))) }}
  {{- $_ := set $pods.spec "terminationGracePeriodSeconds" (add $deadline 10) }}

  {{- /* Envoy must begin to shed load before the kernel kills it, so its heap is seven eighths of the limit. */}}
  {{- $files := (get $objects "ConfigMap/portico-bootstrap").data }}
  {{- $heap := include "portico.bytes" $container.resources.limits.memory | mulf 0.875 | int64 }}
  {{- $heapField := printf "max_heap_size_bytes: %d" $heap }}
  {{- $_ := set $files "envoy.yaml" (regexReplaceAll `max_heap_size_bytes: \d+` (get $files "envoy.yaml") $heapField) }}

  {{- /* hack/derived-manifests.ts computes the same digest for config/. */}}
  {{- $text := "" }}
  {{- range $files }}{{ $text = print $text . }}{{ end }}
  {{- $checksum := sha256sum $text | trunc 16 | printf "sha256-%s" }}
  {{- $_ := set $pods.metadata.annotations "portico.knative.dev/bootstrap-checksum" $checksum }}
{{- end }}

{{- /* Writes a quantity of memory, such as 1.5Gi, in bytes. */}}
{{- define "portico.bytes" }}
  {{- $quantity := toJson . | trimAll `"` }}
  {{- $number := regexFind `^[0-9.]+` $quantity }}
  {{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
  {{- mulf $number (get $units (trimPrefix $number $quantity)) | int64 }}
{{- end }}

{{- define "portico.editPods" }}
  {{- $root := index . 0 }}
  {{- $values := index . 1 }}
  {{- $pods := index . 2 }}
  {{- range $field := list "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
    {{- with get $values $field }}{{ $_ := set $pods.spec $field . }}{{ end }}
  {{- end }}
  {{- with $root.Values.imagePullSecrets }}{{ $_ := set $pods.spec "imagePullSecrets" . }}{{ end }}
  {{- include "portico.addTexts" (list $pods.metadata "labels" $values.podLabels) }}
  {{- include "portico.addTexts" (list $pods.metadata "annotations" $values.podAnnotations) }}
  {{- include "portico.addTexts" (list $pods.spec "nodeSelector" $values.nodeSelector) }}
  {{- $resources := (first $pods.spec.containers).resources }}
  {{- range $bound, $quantities := $values.resources }}
    {{- include "portico.addTexts" (list $resources $bound $quantities) }}
  {{- end }}
  {{- if or $root.Values.openshift ($root.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
    {{- $_ := set $pods.spec "securityContext" (omit $pods.spec.securityContext "runAsUser" "runAsGroup") }}
  {{- end }}
{{- end }}

{{- define "portico.editService" }}
  {{- $values := index . 0 }}
  {{- $service := index . 1 }}
  {{- include "portico.addTexts" (list $service.metadata "annotations" $values.annotations) }}
  {{- include "portico.addTexts" (list $service.metadata "labels" $values.labels) }}
  {{- $_ := mergeOverwrite $service.spec (omit $values "enabled" "annotations" "labels" "nodePorts") }}
  {{- range $port := $service.spec.ports }}
    {{- with get ($values.nodePorts | default dict) $port.name }}{{ $_ := set $port "nodePort" . }}{{ end }}
  {{- end }}
  {{- /* The API server refuses these shipped fields on other types of Service. */}}
  {{- if or (not $service.spec.loadBalancerSourceRanges) (and (ne $service.spec.type "LoadBalancer") (not $values.loadBalancerSourceRanges)) }}
    {{- $_ := unset $service.spec "loadBalancerSourceRanges" }}
  {{- end }}
  {{- if and (eq $service.spec.type "ClusterIP") (not $values.externalTrafficPolicy) }}
    {{- $_ := unset $service.spec "externalTrafficPolicy" }}
  {{- end }}

  {{- /* kube-proxy admits everybody in an IP family that has no range, so the Service gets no address in such a family. */}}
  {{- $families := dict }}
  {{- range $service.spec.loadBalancerSourceRanges }}
    {{- $_ := set $families (contains ":" . | ternary "IPv6" "IPv4") true }}
  {{- end }}
  {{- if eq (len $families) 1 }}
    {{- $_ := mergeOverwrite $service.spec (dict "ipFamilyPolicy" "SingleStack" "ipFamilies" (keys $families)) }}
  {{- else }}
    {{- $_ := unset (set $service.spec "ipFamilyPolicy" "PreferDualStack") "ipFamilies" }}
  {{- end }}
{{- end }}

{{- /* Adds entries to the map at one field of an object. `--set` makes booleans and numbers where text is wanted. */}}
{{- define "portico.addTexts" }}
  {{- $object := index . 0 }}
  {{- $field := index . 1 }}
  {{- range $key, $value := index . 2 }}
    {{- if not (hasKey $object $field) }}{{ $_ := set $object $field dict }}{{ end }}
    {{- $_ := set (get $object $field) $key (kindIs "string" $value | ternary $value (toJson $value)) }}
  {{- end }}
{{- end }}
