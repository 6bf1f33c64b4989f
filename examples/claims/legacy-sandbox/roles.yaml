# The claim controller's rights on both kinds. Until it has them, the offer says which are missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: legacysandboxes-offer
  labels:
    longeron.dev/aggregate-to-claim-controller: "true"
rules:
  - apiGroups: [platform.example.org]
    resources: [legacysandboxes]
    verbs: [get, list, watch, patch]
  - apiGroups: [platform.example.org]
    resources: [legacysandboxes/status]
    verbs: [patch]
  - apiGroups: [platform.example.org]
    resources: [xlegacysandboxes]
    verbs: [get, list, watch, create, patch, delete]
---
# Crossplane's rights on what the Composition makes, and on the claim.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: legacysandboxes-compose
  labels:
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch, delete]
  # Crossplane reads the claim that a legacy composite's spec.claimRef names, to put events on it. Without this rule
  # that read hangs, and the composite never gets a status.
  - apiGroups: [platform.example.org]
    resources: [legacysandboxes]
    verbs: [get, list, watch]
