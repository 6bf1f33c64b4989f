{{/*
A controller's ServiceAccount, with roles/NAME.yaml everywhere and roles/NAME-namespace.yaml in its own namespace.
With the value namespaces, "everywhere" is a Role in each of those. Takes a dict of root and name.
*/}}
{{- define "longeron.rbac" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: longeron-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "longeron.labels" .root | nindent 4 }}
{{- $name := print "longeron-" .name }}
{{- $roles := list (dict "kind" "Role" "role" $name "namespace" .root.Release.Namespace "file" (print .name "-namespace")) }}
{{- range $namespace := .root.Values.namespaces | default list | uniq }}
{{- $roles = append $roles (dict "kind" "Role" "role" (print $name "-share") "namespace" $namespace "file" $.name) }}
{{- else }}
{{- $roles = prepend $roles (dict "kind" "ClusterRole" "role" $name "file" .name) }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "longeron.labels" $.root | nindent 4 }}
rules: {{- include "longeron.rules" (list $.root .file) | nindent 2 }}
---
{{ include "longeron.binding" (dict "root" $.root "name" $.name "kind" .kind "role" .role "namespace" .namespace) }}
{{- end }}
{{- end }}

{{/* Gives a controller a role. Takes a dict of root, name, kind (Role or ClusterRole), role, and a Role's namespace. */}}
{{- define "longeron.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .role }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "longeron.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: longeron-{{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
