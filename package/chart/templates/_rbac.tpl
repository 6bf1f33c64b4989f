{{/*
A controller's ServiceAccount, with roles/NAME.yaml everywhere and roles/NAME-namespace.yaml in its own namespace.
Takes a dict of root and name.
*/}}
{{- define "longeron.rbac" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: longeron-{{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "longeron.labels" .root | nindent 4 }}
{{- range $kind, $file := dict "ClusterRole" .name "Role" (print .name "-namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: longeron-{{ $.name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "longeron.labels" $.root | nindent 4 }}
rules: {{- include "longeron.rules" (list $.root $file) | nindent 2 }}
---
{{ include "longeron.binding" (dict "root" $.root "name" $.name "kind" $kind "role" (print "longeron-" $.name)) }}
{{- end }}
{{- end }}

{{/* Gives a controller a role. Takes a dict of root, name, kind (Role or ClusterRole) and role. */}}
{{- define "longeron.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .role }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "longeron.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: longeron-{{ .name }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
