{{- /* ValidatingAdmissionPolicy came with Kubernetes 1.30. The value is absent after `helm upgrade --reuse-values`. */}}
{{- if and (ne (toString .Values.admissionPolicies) "false") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $claims := .Values.claimController.enabled }}
{{- $runners := .Values.runnerController.enabled }}
{{- range $name, $enabled := dict "claims" $claims "composites" $runners "fleets" $runners }}
{{- if $enabled }}
{{- $file := printf "admission/%s.yaml" $name }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: longeron-{{ $name }}
  labels: {{- include "longeron.labels" $ | nindent 4 }}
spec: {{- $.Files.Get $file | required (print $file " is missing") | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: longeron-{{ $name }}
  labels: {{- include "longeron.labels" $ | nindent 4 }}
spec:
  policyName: longeron-{{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- end }}
