{{- if and .Values.runnerController.enabled .Values.gitlab.webhook.enabled }}
{{- range $share := .Values.runnerController.shares | default (list (dict "name" "")) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ print "longeron-gitlab-webhook-" $share.name | trunc 63 | trimSuffix "-" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "longeron.labels" $ | nindent 4 }}
spec:
  # Only the leader reads job queues, and it gives its own pod the last label.
  selector:
    app.kubernetes.io/name: runner-controller
    app.kubernetes.io/part-of: longeron
    {{- with $share.name }}
    longeron.dev/share: {{ quote . }}
    {{- end }}
    longeron.dev/leader: "true"
  ports:
    - {name: http, port: 8081}
{{- end }}
{{- end }}
