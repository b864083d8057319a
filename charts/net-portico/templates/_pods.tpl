{{- /* A template whose name begins with "edit" or "add" changes the objects among its arguments, and writes nothing. */}}

{{- /* Takes (list $ objects valuesKey deploymentName) for the controller or the sign-in service, which share an image. */}}
{{- define "portico.editProgram" }}
  {{- $root := index . 0 }}
  {{- $deployment := get (index . 1) (print "Deployment/" (index . 3)) }}
  {{- $container := first $deployment.spec.template.spec.containers }}
  {{- $_ := set $container "image" $root.Values.image }}
  {{- with $root.Values.imagePullPolicy }}{{ $_ := set $container "imagePullPolicy" . }}{{ end }}
  {{- with (get $root.Values (index . 2) | default dict).replicas }}{{ $_ := set $deployment.spec "replicas" . }}{{ end }}
  {{- include "portico.editWorkload" . }}
{{- end }}

{{- /* Takes (list $ objects valuesKey deploymentName), and applies the values that every Deployment takes. */}}
{{- define "portico.editWorkload" }}
  {{- $root := index . 0 }}
  {{- $objects := index . 1 }}
  {{- $key := index . 2 }}
  {{- $name := index . 3 }}
  {{- $values := get $root.Values $key | default dict }}
  {{- $deployment := get $objects (print "Deployment/" $name) }}
  {{- $pods := $deployment.spec.template }}
  {{- $account := get $objects (print "ServiceAccount/" $pods.spec.serviceAccountName) }}

  {{- include "portico.addTexts" (list $deployment.metadata "annotations" $values.annotations) }}
  {{- include "portico.addTexts" (list $account.metadata "annotations" ($values.serviceAccount).annotations) }}
  {{- include "portico.editPods" (list $root $values $pods) }}
  {{- include "portico.editContainer" (list $root $key (first $pods.spec.containers)) }}
  {{- include "portico.editBudget" (list $objects (print "PodDisruptionBudget/" $name) $key $values.podDisruptionBudget) }}
{{- end }}

{{- define "portico.editPods" }}
  {{- $root := index . 0 }}
  {{- $values := index . 1 }}
  {{- $pods := index . 2 }}
  {{- include "portico.addTexts" (list $pods.metadata "labels" $root.Values.commonLabels) }}
  {{- include "portico.addTexts" (list $pods.metadata "labels" $values.podLabels) }}
  {{- include "portico.addTexts" (list $pods.metadata "annotations" $values.podAnnotations) }}
  {{- include "portico.addTexts" (list $pods.spec "nodeSelector" $values.nodeSelector) }}
  {{- range $field := list "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
    {{- with get $values $field }}{{ $_ := set $pods.spec $field . }}{{ end }}
  {{- end }}
  {{- include "portico.addItems" (list $pods.spec "volumes" "name" $values.extraVolumes) }}

  {{- /* Other charts take the global ones as bare names too. */}}
  {{- range concat (($root.Values.global).imagePullSecrets | default list) ($root.Values.imagePullSecrets | default list) }}
    {{- $secret := kindIs "string" . | ternary (dict "name" .) . }}
    {{- include "portico.addItems" (list $pods.spec "imagePullSecrets" "name" (list $secret)) }}
  {{- end }}

  {{- if or $root.Values.openshift ($root.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
    {{- $_ := set $pods.spec "securityContext" (omit $pods.spec.securityContext "runAsUser" "runAsGroup") }}
  {{- end }}
  {{- $_ := mergeOverwrite $pods.spec.securityContext ($values.podSecurityContext | default dict) }}
{{- end }}

{{- define "portico.editContainer" }}
  {{- $root := index . 0 }}
  {{- $key := index . 1 }}
  {{- $container := index . 2 }}
  {{- $values := get $root.Values $key | default dict }}

  {{- /* As for Docker, an image's first segment is a registry if it has a dot or a port, or is localhost. */}}
  {{- with ($root.Values.global).imageRegistry }}
    {{- $repository := regexReplaceAll `^([^/]*[.:][^/]*|localhost)/` $container.image "" }}
    {{- $registry := print (trimSuffix "/" .) "/" }}
    {{- if not (hasPrefix $registry $container.image) }}{{ $_ := set $container "image" (print $registry $repository) }}{{ end }}
  {{- end }}

  {{- range $argument := $values.extraArgs }}
    {{- $flag := regexFind `^--[a-z-]+` (toString $argument) }}
    {{- if and $flag (has $flag $container.args) }}
      {{- fail (printf "%s.extraArgs has %s, which the chart sets. Remove it: see gateway.workers and gateway.logLevel." $key $flag) }}
    {{- end }}
  {{- end }}
  {{- range $values.extraArgs }}{{ $_ := set $container "args" (append $container.args (include "portico.text" .)) }}{{ end }}
  {{- include "portico.addItems" (list $container "env" "name" $values.extraEnv) }}
  {{- range $variable := $container.env }}
    {{- if hasKey . "value" }}{{ $_ := set $variable "value" (include "portico.text" .value) }}{{ end }}
  {{- end }}
  {{- include "portico.addItems" (list $container "volumeMounts" "mountPath" $values.extraVolumeMounts) }}
  {{- $_ := mergeOverwrite $container.securityContext ($values.securityContext | default dict) }}

  {{- $resources := $container.resources }}
  {{- range $bound, $quantities := $values.resources }}
    {{- include "portico.addTexts" (list $resources $bound (empty $quantities.cpu | ternary (omit $quantities "cpu") $quantities)) }}
  {{- end }}
  {{- range $resource, $limit := pick $resources.limits "cpu" "memory" }}
    {{- $request := get $resources.requests $resource }}
    {{- if gt (include "portico.thousandths" $request | int64) (include "portico.thousandths" $limit | int64) }}
      {{- fail (printf "%s.resources.requests.%s is %s, which is above the limit of %s. Lower it, or raise limits.%s." $key $resource $request $limit $resource) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "portico.editBudget" }}
  {{- $objects := index . 0 }}
  {{- $id := index . 1 }}
  {{- $values := index . 3 | default dict }}
  {{- $bound := omit $values "enabled" }}
  {{- $budget := get $objects $id }}
  {{- if gt (len $bound) 1 }}
    {{- fail (printf "%s.podDisruptionBudget has both minAvailable and maxUnavailable. Remove one." (index . 2)) }}
  {{- else if $bound }}
    {{- /* Only a null removes a field that Helm has adopted from `kubectl apply`. */}}
    {{- $_ := set $budget.spec "maxUnavailable" nil }}
    {{- range $field, $count := $bound }}{{ $_ := set $budget.spec $field $count }}{{ end }}
  {{- end }}
  {{- if not (dig "enabled" true $values) }}{{ $_ := unset $objects $id }}{{ end }}
{{- end }}
