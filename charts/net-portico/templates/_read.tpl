{{- /* Stops an installation that could not work. */}}
{{- define "portico.check" }}
  {{- if not (.Files.Glob "files/config/*.yaml") }}
    {{- fail "files/config is a symbolic link to config/, and leads nowhere in this copy. Flux drops links from a Git source. Use a whole checkout, or the packaged chart: see docs/install.md#argo-cd-and-flux." }}
  {{- end }}
  {{- if not .Values.image }}
    {{- fail "The value image is empty. Name the controller's image: --set image=registry.example.com/net-portico:TAG" }}
  {{- end }}
  {{- $serving := lookup "v1" "ConfigMap" "knative-serving" "config-network" }}
  {{- if and $serving (not (lookup "v1" "ConfigMap" .Release.Namespace "config-network")) }}
    {{- fail (printf "The controller must run in Knative Serving's namespace, and that is not %q. Add: --namespace knative-serving" .Release.Namespace) }}
  {{- end }}
{{- end }}

{{- /* Takes (list $ YAML), and writes that object as JSON, with our two namespaces replaced by the chosen ones. */}}
{{- define "portico.read" }}
  {{- $root := index . 0 }}
  {{- $object := index . 1 | fromYaml }}
  {{- with $object.Error }}{{ fail . }}{{ end }}
  {{- $system := $root.Release.Namespace }}
  {{- $gateway := $root.Values.gatewayNamespace }}

  {{- /* Each namespace has a Role and a RoleBinding of the same name, which cannot be so if the namespaces are one. */}}
  {{- if and (eq $system $gateway) (has $object.kind (list "Role" "RoleBinding")) }}
    {{- if eq $object.metadata.namespace "portico-system" }}
      {{- $name := printf "%s-gateway" $object.metadata.name }}
      {{- $_ := set $object.metadata "name" $name }}
      {{- with $object.roleRef }}{{ $_ := set . "name" $name }}{{ end }}
    {{- end }}
  {{- end }}

  {{- /* The gateway's namespace waits behind a mark, as either chosen name may be the other's shipped one. */}}
  {{- $json := toJson $object | replace `"portico-system"` `"@gateway@"` }}
  {{- range list `"namespace":"%s"` `"kubernetes.io/metadata.name":"%s"` `net-portico-controller.%s.svc` }}
    {{- $json = replace (printf . "knative-serving") (printf . $system) $json }}
  {{- end }}
  {{- replace "@gateway@" $gateway $json }}
{{- end }}
