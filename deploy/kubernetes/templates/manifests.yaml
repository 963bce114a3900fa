{{- /*
The chart has no manifests of its own. It reads those that Kustomize reads, from base/ and on OpenShift from
openshift/, and fills the values in. The objects go to berth-system, by which the admission policies know berth.
*/ -}}

{{- $openshift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $images := dict
      "berth" (required "set image to the image of berth" .Values.image)
      "kube-scheduler" (required "set schedulerImage to the control plane's kube-scheduler" .Values.schedulerImage) }}
{{- $site := ternary (toYaml .Values.config) (.Files.Get "base/site.yaml") (not (empty .Values.config)) }}
{{- $configs := dict "berth-site" $site "berth-scheduler-config" (.Files.Get "base/scheduler-config.yaml") }}

{{- $paths := list }}
{{- range (.Files.Get "base/kustomization.yaml" | fromYaml).resources }}
  {{- $paths = append $paths (print "base/" .) }}
{{- end }}
{{- if .Values.steer }}
  {{- $paths = append $paths "proxy/proxy.yaml" }}
{{- end }}
{{- if $openshift }}
  {{- $paths = append $paths "openshift/scc.yaml" }}
{{- end }}

{{- range $path := $paths }}
  {{- range splitList "\n---\n" ($.Files.Get $path) }}
    {{- $object := fromYaml . }}
    {{- $patch := $.Files.Get (print "openshift/" (base $path)) }}
    {{- if and $openshift $patch }}
      {{- $object = mergeOverwrite $object (fromYaml $patch) }}
    {{- end }}
    {{- if eq $path "proxy/proxy.yaml" }}
      {{- $_ := set (first $object.spec.template.spec.containers) "args" (list (print "--steer=" (join "," $.Values.steer))) }}
    {{- end }}
    {{- if has $object.kind (list "ServiceAccount" "Role" "RoleBinding" "DaemonSet" "Deployment") }}
      {{- $_ := set $object.metadata "namespace" "berth-system" }}
    {{- end }}

    {{- if has $object.kind (list "DaemonSet" "Deployment") }}
      {{- $pod := $object.spec.template }}
      {{- range $pod.spec.containers }}
        {{- $_ := set . "image" (get $images .image) }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
        {{- $_ := set $pod.spec "imagePullSecrets" . }}
      {{- end }}
      {{- if eq $object.kind "DaemonSet" }}
        {{- $_ := mergeOverwrite $pod.spec.nodeSelector $.Values.nodeSelector }}
      {{- end }}
      {{- /* A program reads its config once, so a new config has to make new pods. */}}
      {{- $config := get $configs (first $pod.spec.volumes).configMap.name }}
      {{- $_ := mergeOverwrite $pod.metadata (dict "annotations" (dict "checksum/config" (sha256sum $config))) }}
    {{- end }}

    {{- /* Helm cannot own the namespace that holds its own record. */}}
    {{- if not (and (eq $object.kind "Namespace") (eq $.Release.Namespace "berth-system")) }}
---
{{ toYaml $object }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $content := $configs }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, namespace: berth-system}
data: {config.yaml: {{ quote $content }}}
{{- end }}
