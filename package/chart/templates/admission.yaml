{{- /* ValidatingAdmissionPolicy is stable from Kubernetes 1.30. On 1.29 it is a beta, which is off by default. */}}
{{- $version := "" }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $version = "v1" }}
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/ValidatingAdmissionPolicy" }}
{{- $version = "v1beta1" }}
{{- end }}
{{- /* The value is absent after `helm upgrade --reuse-values`. */}}
{{- if and $version (not .Values.namespaces) (ne (toString .Values.admissionPolicies) "false") }}
{{- $claims := .Values.claimController.enabled }}
{{- $runners := .Values.runnerController.enabled }}
{{- range $name, $enabled := dict "claims" $claims "composites" $runners "fleets" $runners }}
{{- if $enabled }}
{{- $file := printf "admission/%s.yaml" $name }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: ValidatingAdmissionPolicy
metadata:
  name: longeron-{{ $name }}
  labels: {{- include "longeron.labels" $ | nindent 4 }}
spec: {{- $.Files.Get $file | required (print $file " is missing") | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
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
