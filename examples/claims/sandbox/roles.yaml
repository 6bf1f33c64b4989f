# The claim controller's rights on both kinds. Until it has them, the offer says which are missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxes-offer
  labels:
    longeron.dev/aggregate-to-claim-controller: "true"
rules:
  - apiGroups: [platform.example.org]
    resources: [sandboxes]
    verbs: [get, list, watch, patch]
  - apiGroups: [platform.example.org]
    resources: [sandboxes/status]
    verbs: [patch]
  - apiGroups: [platform.example.org]
    resources: [xsandboxes]
    verbs: [get, list, watch, create, patch, delete]
---
# Crossplane's rights on what the Composition makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandboxes-compose
  labels:
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch, delete]
