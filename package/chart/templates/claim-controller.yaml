{{- if .Values.claimController.enabled }}
{{- if .Values.namespaces }}
{{- fail "claim-controller cannot run with only Roles: with namespaces, set claimController.enabled to false" }}
{{- end }}
{{- $controller := dict "root" . "name" "claim-controller" "values" .Values.claimController "args" list }}
{{ include "longeron.deployments" $controller }}
---
{{ include "longeron.rbac" $controller }}
---
# Kubernetes fills this with the rules of every ClusterRole that has the label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-claim-controller-offers
  labels: {{- include "longeron.labels" . | nindent 4 }}
  annotations:
    # Deleted together with a role that it draws on, Kubernetes may bring it back unlabelled, and so block a reinstall.
    helm.sh/resource-policy: keep
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        longeron.dev/aggregate-to-claim-controller: "true"
---
{{ include "longeron.binding" (dict "root" . "name" "claim-controller" "kind" "ClusterRole" "role" "longeron-claim-controller-offers") }}
{{- end }}
