{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: longeron
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "longeron.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "longeron.podSelector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: metrics}]
      {{- with .metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if $.Values.gitlab.webhook.enabled }}
    - ports: [{port: 8081}]
    {{- end }}
  {{- with .egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
