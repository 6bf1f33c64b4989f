{{- if .Values.runnerController.enabled }}
{{- $args := list (print "--gitlab-api-domain=" .Values.gitlab.apiDomain) }}
{{- $controller := dict "root" . "name" "runner-controller" "values" .Values.runnerController "args" $args }}
{{ include "longeron.deployment" $controller }}
---
{{ include "longeron.rbac" $controller }}
{{- end }}
