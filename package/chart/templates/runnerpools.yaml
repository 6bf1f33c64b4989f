{{- if and .Values.claimController.enabled .Values.runnerController.enabled }}
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata:
  name: runnerpools
  labels: {{- include "longeron.labels" . | nindent 4 }}
  annotations:
    # Its finalizer needs the controller that an uninstall removes.
    helm.sh/resource-policy: keep
spec:
  compositeRef: {apiVersion: runners.longeron.dev/v1alpha1, kind: XRunnerPool}
  claimNames: {kind: RunnerPool, plural: runnerpools}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-runnerpools-offer
  labels:
    longeron.dev/aggregate-to-claim-controller: "true"
    {{- include "longeron.labels" . | nindent 4 }}
rules: {{- include "longeron.rules" (list . "claim-controller-runnerpools") | nindent 2 }}
{{- if .Values.rbac.aggregateToDefaultRoles }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-runnerpools-{{ $role }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- include "longeron.labels" $ | nindent 4 }}
rules:
  - apiGroups: [runners.longeron.dev]
    resources: [runnerpools]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
{{- end }}
