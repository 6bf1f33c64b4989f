# Runs provider-gitlab for the namespace team-a, with Roles and no ClusterRole. See docs/shares.md.
#
# Both namespaces and the provider's CRDs must exist. Keep the team out of team-a-system, which has the seal key.
apiVersion: v1
kind: ServiceAccount
metadata: {name: provider-gitlab, namespace: team-a-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: provider-gitlab, namespace: team-a-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: provider-gitlab}
  template:
    metadata:
      labels: {app.kubernetes.io/name: provider-gitlab}
    spec:
      serviceAccountName: provider-gitlab
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provider
          # The package is also the provider's image.
          image: registry.example.com/platform/provider-gitlab:v0.1.0
          args: [--leader-election, --namespaces=team-a]
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# For the seal key and the Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: provider-gitlab, namespace: team-a-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: provider-gitlab, namespace: team-a-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider-gitlab}
subjects:
  - {kind: ServiceAccount, name: provider-gitlab, namespace: team-a-system}
---
# Repeat this Role and its binding in each namespace that --namespaces lists.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: provider-gitlab-share, namespace: team-a}
rules:
  - apiGroups: &managed [projects.gitlab.m.crossplane.io, groups.gitlab.m.crossplane.io, instance.gitlab.m.crossplane.io]
    resources: [accesstokens, deploytokens, groups, members, projects, runners, variables]
    verbs: [get, list, watch, patch]
  - apiGroups: *managed
    resources:
      - accesstokens/status
      - deploytokens/status
      - groups/status
      - members/status
      - projects/status
      - runners/status
      - variables/status
    verbs: [patch]
  # Some clusters ask for this before they allow an owner reference that blocks deletion.
  - apiGroups: *managed
    resources:
      - accesstokens/finalizers
      - deploytokens/finalizers
      - groups/finalizers
      - members/finalizers
      - projects/finalizers
      - runners/finalizers
      - variables/finalizers
    verbs: [update]
  - apiGroups: [gitlab.m.crossplane.io]
    resources: [providerconfigs]
    verbs: [get, list, watch, patch]
  - apiGroups: [gitlab.m.crossplane.io]
    resources: [providerconfigs/status]
    verbs: [patch]
  - apiGroups: [gitlab.m.crossplane.io]
    resources: [providerconfigusages]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: provider-gitlab-share, namespace: team-a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider-gitlab-share}
subjects:
  - {kind: ServiceAccount, name: provider-gitlab, namespace: team-a-system}
