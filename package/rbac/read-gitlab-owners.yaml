# Optional. Lets provider-gitlab-runners resolve projectIdRef, groupIdRef and their selectors, by reading the Project and Group
# objects of crossplane-contrib/provider-gitlab. Crossplane grants a provider no rights on another's kinds.
#
# Apply it, then add `runtimeConfigRef: {name: longeron-gitlab}` to the Provider's spec.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-read-gitlab-owners
rules:
  - apiGroups: [projects.gitlab.crossplane.io, projects.gitlab.m.crossplane.io]
    resources: [projects]
    verbs: [get, list, watch]
  - apiGroups: [groups.gitlab.crossplane.io, groups.gitlab.m.crossplane.io]
    resources: [groups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: longeron-read-gitlab-owners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: longeron-read-gitlab-owners}
subjects:
  - {kind: ServiceAccount, name: longeron-gitlab, namespace: crossplane-system}
---
# Left to itself, Crossplane names the ServiceAccount anew for each revision. Use this for one Provider only.
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: longeron-gitlab
spec:
  serviceAccountTemplate:
    metadata: {name: longeron-gitlab}
