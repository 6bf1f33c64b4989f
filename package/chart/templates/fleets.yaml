{{- if and .Values.runnerController.enabled (not .Values.namespaces) }}
{{- $write := "get, list, watch, create, update, patch, delete, deletecollection" }}
{{- $roles := dict }}
{{- if .Values.rbac.aggregateToDefaultRoles }}
{{- $_ := set $roles "view" (list "rbac.authorization.k8s.io" "get, list, watch") }}
{{- $_ := set $roles "edit" (list "rbac.authorization.k8s.io" $write) }}
{{- end }}
{{- if .Values.rbac.aggregateToCrossplane }}
{{- $_ := set $roles "crossplane" (list "rbac.crossplane.io" $write) }}
{{- end }}
{{- range $role, $grant := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-fleets-{{ $role }}
  labels:
    {{ first $grant }}/aggregate-to-{{ $role }}: "true"
    {{- include "longeron.labels" $ | nindent 4 }}
rules:
  - apiGroups: [runners.longeron.dev]
    resources: [runnerdeployments, runnerdeployments/scale, autoscalingrunnersets]
    verbs: [{{ last $grant }}]
{{- end }}
{{- end }}
