{{- /*
Takes (list $ objects), and adds config-portico to the objects.

Helm itself changes only the keys that its values have named, so it can always own that ConfigMap. But the output of
`helm template` goes to `kubectl apply`, which would remove the keys of the operator's own file. So that output has the
ConfigMap only if the values have settings. Without it, the controller creates one.
*/}}
{{- define "portico.addSettings" }}
  {{- $root := index . 0 }}
  {{- $configMap := include "portico.read" (list $root ($root.Files.Get "files/config-portico.yaml")) | fromJson }}
  {{- $protections := $root.Files.Get "files/protections.json" | fromJson }}
  {{- range $key, $value := $root.Values.settings }}
    {{- if and (eq $key "require-policy") (has (kindOf $value) (list "slice" "bool")) }}
      {{- fail "settings.require-policy is a list or a boolean. Write one label selector, or for every namespace: --set-json 'settings.require-policy={}'" }}
    {{- end }}
    {{- if not (kindIs "invalid" $value) }}
      {{- include "portico.refuseUnknownKey" (list $protections $key) }}
      {{- include "portico.refuseChangedText" (list $key (toJson $value)) }}
      {{- $_ := set $configMap.data $key (include "portico.settingText" $value) }}
    {{- end }}
  {{- end }}
  {{- include "portico.refuseDroppedSettings" (list $root $protections $configMap.data) }}

  {{- $seesCluster := lookup "v1" "Namespace" "" "kube-system" }}
  {{- if or $seesCluster (omit $configMap.data "_example") }}
    {{- $_ := set (index . 1) "ConfigMap/config-portico" $configMap }}
  {{- end }}
{{- end }}

{{- /* A ConfigMap holds only text. Settings take lists of words with commas, and anything nested as YAML. */}}
{{- define "portico.settingText" }}
  {{- if kindIs "string" . }}
    {{- . }}
  {{- else if and (kindIs "slice" .) (not (contains `{"` (toJson .))) }}
    {{- join "," . }}
  {{- else }}
    {{- toYaml . }}
  {{- end }}
{{- end }}

{{- /*
Takes (list key JSON). Before any template runs, Helm has read yes as true and 1.10 as 1.1, and has rounded long numbers.
A selector would then miss the namespaces that it should protect, and a client or a user would be another.
*/}}
{{- define "portico.refuseChangedText" }}
  {{- $key := index . 0 }}
  {{- $json := index . 1 }}
  {{- if regexMatch `"matchLabels":\{("[^"]*":"[^"]*",)*"[^"]*":[^"]|"operator":"\w+","values":\[("[^"]*",)*[^"\]]` $json }}
    {{- fail (printf "settings.%s has a label value that is not text, and Helm reads yes as true and 1.10 as 1.1. Put quotes around each value of its selectors." $key) }}
  {{- end }}
  {{- with regexReplaceAll `"(\\.|[^"\\])*"|\b0\.\d+` $json "" | regexFind `[\d.]+e\+\d+|[\d.]{16,}` }}
    {{- fail (printf "settings.%s has a number that is too long for Helm, which reads it as %s. Put quotes around it." $key .) }}
  {{- end }}
{{- end }}

{{- /* Takes (list protections key text), and writes something if that text of a protecting key asks for anything. */}}
{{- define "portico.protects" }}
  {{- if eq (index . 1) "shared-hosts" }}
    {{- regexFind (print "(?i)" (index . 0).privateMark) (index . 2) }}
  {{- else }}
    {{- index . 2 | trim | trimPrefix "[]" }}
  {{- end }}
{{- end }}

{{- /* Takes (list protections key). No webhook runs yet during a first installation, and none refuses every unknown key. */}}
{{- define "portico.refuseUnknownKey" }}
  {{- $protections := index . 0 }}
  {{- $written := index . 1 }}
  {{- if not (or (has $written $protections.keys) (hasPrefix "_" $written)) }}
    {{- $letters := regexReplaceAll "[^a-z]" (lower $written) "" }}
    {{- range $key := $protections.keys }}
      {{- if regexMatch (get $protections.nearMisses $key | default (printf "^%ss?$" (replace "-" "" $key | trimSuffix "s"))) $letters }}
        {{- fail (printf "settings.%s is not a setting. Write settings.%s." $written $key) }}
      {{- end }}
    {{- end }}
    {{- fail (printf "settings.%s is not a setting. Remove it, or find its name in docs/settings.md." $written) }}
  {{- end }}
{{- end }}

{{- /*
Takes (list $ protections data). An upgrade that is given any value forgets the earlier ones, and Helm then removes the
keys that it wrote. If config-portico is missing, the new one would take the place of all the saved keys.
*/}}
{{- define "portico.refuseDroppedSettings" }}
  {{- $namespace := (index . 0).Release.Namespace }}
  {{- $protections := index . 1 }}
  {{- $data := index . 2 }}
  {{- $live := lookup "v1" "ConfigMap" $namespace "config-portico" }}
  {{- $inForce := $live | default (lookup "v1" "ConfigMap" $namespace "portico-last-good-settings") }}
  {{- range $key, $text := $inForce.data }}
    {{- if and (hasKey $protections.nearMisses $key) (not (hasKey $data $key)) }}
      {{- $wouldGo := or (not $live) (include "portico.helmWrote" (list $live "data" $key)) }}
      {{- if and $wouldGo (include "portico.protects" (list $protections $key $text)) }}
        {{- fail (printf "settings.%s protects Services now, and these values would remove it. Give it again, as --reset-then-reuse-values does. To turn it off on purpose, add: --set settings.%s=" $key $key) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
