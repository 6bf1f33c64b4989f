# The platform team applies this, after package/rbac/tenant.yaml. Only this namespace has the credential.
apiVersion: v1
kind: Namespace
metadata: {name: ci-platform}
---
apiVersion: v1
kind: Secret
metadata: {name: gitlab, namespace: ci-platform}
stringData:
  token: YOUR-TOKEN # with the scope api, of an Owner of the group acme
---
apiVersion: gitlab.m.crossplane.io/v1beta1
kind: ClusterProviderConfig
metadata: {name: acme}
spec:
  baseURL: https://gitlab.example.com
  credentials:
    source: Secret
    secretRef: {name: gitlab, namespace: ci-platform, key: token}
  access:
    # Each team may create runners in the GitLab group that is named like its namespace.
    - namespaces: ["team-*"]
      paths: ["acme/$(NAMESPACE)"]
---
# Repeat these two for each team.
apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: longeron-tenant, namespace: team-a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: longeron-tenant}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-a}
