{{/*
Names do not hold the release's: two releases must not serve the same namespaces, so Helm should refuse the second.
*/}}

{{/* The labels of every object. Takes the root context. */}}
{{- define "longeron.labels" -}}
app.kubernetes.io/part-of: longeron
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The rules in roles/NAME.yaml. Takes a list of the root context and NAME. */}}
{{- define "longeron.rules" -}}
{{- $root := first . }}
{{- $file := printf "roles/%s.yaml" (last .) }}
{{- $root.Files.Get $file | required (print $file " is missing") | replace "GITLAB_API_DOMAIN" $root.Values.gitlab.apiDomain | trim }}
{{- end }}

{{/* Those labels and more. Takes a list of the root context and a dict. */}}
{{- define "longeron.labelsAnd" -}}
{{ include "longeron.labels" (first .) }}
{{- with last . }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The labels that select the pods of both controllers. Takes the root context. */}}
{{- define "longeron.podSelector" -}}
app.kubernetes.io/part-of: longeron
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
