# For another cluster that nodes are to join: an account for provider-bootstrap, with all the rights that it needs there.
apiVersion: v1
kind: ServiceAccount
metadata: {name: longeron-bootstrap, namespace: kube-system}
---
# Kubernetes fills in a token that does not expire, for the kubeconfig that the ProviderConfig names.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: longeron-bootstrap
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: longeron-bootstrap}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: provider-bootstrap-tokens, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: provider-bootstrap-tokens, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider-bootstrap-tokens}
subjects:
  - {kind: ServiceAccount, name: longeron-bootstrap, namespace: kube-system}
---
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
  name: provider-bootstrap-target
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provider-bootstrap-joins}
subjects:
  - {kind: ServiceAccount, name: longeron-bootstrap, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: provider-bootstrap-discovery, namespace: kube-public}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: provider-bootstrap-discovery, namespace: kube-public}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider-bootstrap-discovery}
subjects:
  - {kind: ServiceAccount, name: longeron-bootstrap, namespace: kube-system}
