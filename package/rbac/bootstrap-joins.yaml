# Lets provider-bootstrap tell that a node has joined its own cluster. Until it can, it creates and extends no token.
#
# Apply it, then add `runtimeConfigRef: {name: longeron-bootstrap}` to the Provider's spec.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-bootstrap-joins
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-bootstrap-joins
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provider-bootstrap-joins}
subjects:
  - {kind: ServiceAccount, name: longeron-bootstrap, namespace: crossplane-system}
---
# Left to itself, Crossplane names the ServiceAccount anew for each revision. Use this for one Provider only.
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: longeron-bootstrap
spec:
  serviceAccountTemplate:
    metadata: {name: longeron-bootstrap}
