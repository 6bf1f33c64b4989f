{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: longeron
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "longeron.labelsAnd" (list . $monitoring.podMonitor.labels) | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "longeron.podSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitoring.podMonitor.interval | quote }}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
{{- $wanted := dict "longeron" $monitoring.prometheusRule.providers "longeron-caches" true }}
{{- $_ := set $wanted "longeron-claim-controller" .Values.claimController.enabled }}
{{- $_ := set $wanted "longeron-runner-controller" .Values.runnerController.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: longeron
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "longeron.labelsAnd" (list . $monitoring.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- range (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
    {{- if get $wanted .name }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: longeron-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "longeron.labelsAnd" (list . $monitoring.dashboard.labels) | nindent 4 }}
data:
  longeron.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
