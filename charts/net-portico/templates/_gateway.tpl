{{- /* Takes (list $ objects). */}}
{{- define "portico.editGateway" }}
  {{- $root := index . 0 }}
  {{- $objects := index . 1 }}
  {{- $values := $root.Values.gateway }}
  {{- $pods := (get $objects "Deployment/portico-gateway").spec.template }}
  {{- $container := first $pods.spec.containers }}
  {{- with $values.image }}{{ $_ := set $container "image" . }}{{ end }}
  {{- include "portico.editWorkload" (list $root $objects "gateway" "portico-gateway") }}

  {{- /* A worker is one thread, so it takes as many workers as cores to use them. */}}
  {{- $request := include "portico.thousandths" $container.resources.requests.cpu | int }}
  {{- $limit := include "portico.thousandths" ($container.resources.limits.cpu | default "0") | int }}
  {{- $workers := $values.workers | default (divf ($limit | default (max $request 2000)) 1000 | ceil) | int }}
  {{- $usable := min (mul $workers 1000) ($limit | default (mul $workers 1000)) }}
  {{- include "portico.editFlag" (list $container "--concurrency" $workers) }}
  {{- with $values.logLevel }}{{ include "portico.editFlag" (list $container "--log-level" .) }}{{ end }}

  {{- if and (dig "enabled" true $values.autoscaling) (not $values.autoscaling.external) }}
    {{- include "portico.editAutoscaler" (list $root $objects (divf (mul $usable 100) (max $request 1) | int)) }}
  {{- else }}
    {{- $_ := unset $objects "HorizontalPodAutoscaler/portico-gateway" }}
  {{- end }}
  {{- include "portico.editReplicas" (list $root (get $objects "Deployment/portico-gateway")) }}
  {{- include "portico.editDrain" (list $values.drain $pods) }}
  {{- include "portico.editBootstrap" (list (get $objects "ConfigMap/portico-bootstrap").data $pods) }}
{{- end }}

{{- /* Takes (list container flag value), and replaces the argument that follows the flag. */}}
{{- define "portico.editFlag" }}
  {{- $container := index . 0 }}
  {{- $flag := index . 1 }}
  {{- $value := toString (index . 2) }}
  {{- $arguments := list }}
  {{- range $container.args }}
    {{- $arguments = append $arguments (eq (last $arguments | toString) $flag | ternary $value .) }}
  {{- end }}
  {{- $_ := set $container "args" $arguments }}
{{- end }}

{{- /* Takes (list $ objects ceiling). The ceiling is the most CPU that a pod can use, in percent of its request. */}}
{{- define "portico.editAutoscaler" }}
  {{- $values := (index . 0).Values.gateway }}
  {{- $autoscaler := (get (index . 1) "HorizontalPodAutoscaler/portico-gateway").spec }}
  {{- $ceiling := index . 2 }}

  {{- $least := $values.replicas | default $values.autoscaling.minReplicas | int }}
  {{- $most := $values.replicas | default $values.autoscaling.maxReplicas | int }}
  {{- if gt $least $most }}
    {{- fail (printf "gateway.autoscaling.minReplicas is %d. Raise maxReplicas, which is %d, to at least that." $least $most) }}
  {{- end }}
  {{- $_ := mergeOverwrite $autoscaler (dict "minReplicas" $least "maxReplicas" $most) }}
  {{- with $values.autoscaling.behavior }}{{ $_ := set $autoscaler "behavior" . }}{{ end }}

  {{- /* Kubernetes adds pods only when their use is more than a tenth above the target. */}}
  {{- $target := $values.autoscaling.targetCPUUtilizationPercentage | default (mulf $ceiling 0.7 | int | min 100 | max 1) | int }}
  {{- if ge (mul $target 11) (mul $ceiling 10) }}
    {{- fail (printf "gateway.autoscaling.targetCPUUtilizationPercentage is %d, but a pod can use only %d%% of its CPU request, so none would ever be added. Lower the target, or raise gateway.workers and the CPU limit." $target $ceiling) }}
  {{- end }}
  {{- $_ := set (first $autoscaler.metrics).resource.target "averageUtilization" $target }}
{{- end }}

{{- /* Takes (list $ deployment). */}}
{{- define "portico.editReplicas" }}
  {{- $values := (index . 0).Values.gateway }}
  {{- $deployment := index . 1 }}
  {{- $live := lookup "apps/v1" "Deployment" $deployment.metadata.namespace $deployment.metadata.name }}
  {{- if not (or (dig "enabled" true $values.autoscaling) $values.autoscaling.external) }}
    {{- $_ := set $deployment.spec "replicas" ($values.replicas | default $values.autoscaling.minReplicas) }}
  {{- else if include "portico.helmWrote" (list $live "spec" "replicas") }}
    {{- /* Dropping the field would leave one pod. So it stays until an autoscaler has changed it. */}}
    {{- $_ := set $deployment.spec "replicas" $live.spec.replicas }}
  {{- end }}
{{- end }}

{{- /* Takes (list drainValues pods). */}}
{{- define "portico.editDrain" }}
  {{- $propagation := int (index . 0).propagationSeconds }}
  {{- $deadline := int (index . 0).deadlineSeconds }}
  {{- $pod := (index . 1).spec }}
  {{- if gt $propagation $deadline }}
    {{- fail (printf "gateway.drain.propagationSeconds is %d. Raise deadlineSeconds, which is %d, to at least that." $propagation $deadline) }}
  {{- end }}
  {{- $hook := (first $pod.containers).lifecycle.preStop.exec }}
  {{- $_ := set $hook "command" (concat (slice $hook.command 0 2) (list (toString $propagation) (toString $deadline))) }}
  {{- $_ := set $pod "terminationGracePeriodSeconds" (add $deadline 10) }}
{{- end }}

{{- /* Takes (list bootstrapFiles pods). */}}
{{- define "portico.editBootstrap" }}
  {{- $files := index . 0 }}
  {{- $pods := index . 1 }}

  {{- /* Envoy must begin to shed load before the kernel kills it, so its heap is seven eighths of the limit. */}}
  {{- $limit := div (include "portico.thousandths" (first $pods.spec.containers).resources.limits.memory) 1000 }}
  {{- $heapField := printf "max_heap_size_bytes: %d" (mulf $limit 0.875 | int64) }}
  {{- $_ := set $files "envoy.yaml" (regexReplaceAll `max_heap_size_bytes: \d+` (get $files "envoy.yaml") $heapField) }}

  {{- /* hack/derived-manifests.ts computes the same digest for config/. */}}
  {{- $text := "" }}
  {{- range $files }}{{ $text = print $text . }}{{ end }}
  {{- $checksum := sha256sum $text | trunc 16 | printf "sha256-%s" }}
  {{- $_ := set $pods.metadata.annotations "portico.knative.dev/bootstrap-checksum" $checksum }}
{{- end }}
