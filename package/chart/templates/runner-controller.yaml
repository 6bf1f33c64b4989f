{{- if .Values.runnerController.enabled }}
{{- $args := list (print "--gitlab-api-domain=" .Values.gitlab.apiDomain) }}
{{- range $server := list "gitlab" "github" }}
{{- with get (get $.Values $server) "runnerImage" }}
{{- $args = append $args (print "--" $server "-runner-image=" .) }}
{{- end }}
{{- end }}
{{- $values := deepCopy .Values.runnerController }}
{{- if .Values.gitlab.webhook.enabled }}
{{- $args = append $args "--gitlab-webhook-bind-address=:8081" }}
{{- $source := dict "fieldRef" (dict "fieldPath" "metadata.name") }}
{{- $_ := set $values "env" (append ($values.env | default list) (dict "name" "POD_NAME" "valueFrom" $source)) }}
{{- end }}
{{- with .Values.github.defaultCredential }}
{{- if .secretName }}
{{- $args = append $args (print "--github-url=" .url) }}
{{- $secret := .secretName }}
{{- range $key := list "github_token" "github_app_id" "github_app_installation_id" "github_app_private_key" }}
{{- $source := dict "secretKeyRef" (dict "name" $secret "key" $key "optional" true) }}
{{- $_ := set $values "env" (append ($values.env | default list) (dict "name" (upper $key) "valueFrom" $source)) }}
{{- end }}
{{- end }}
{{- end }}
{{- $controller := dict "root" . "name" "runner-controller" "values" $values "args" $args }}
{{ include "longeron.deployments" $controller }}
---
{{ include "longeron.rbac" $controller }}
{{- end }}
