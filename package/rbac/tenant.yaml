# What a team needs to serve itself with GitLab's kinds, pools and fleets. Bind it in the team's namespace, with a RoleBinding.
#
# It leaves out status, which the controllers partly trust, and provider configs. It gives no right on Secrets, but whoever can
# make a fleet can run pods, and so can read every Secret in the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: longeron-tenant
rules:
  - apiGroups:
      - projects.gitlab.m.crossplane.io
      - groups.gitlab.m.crossplane.io
      - instance.gitlab.m.crossplane.io
      - projects.gitlab.m.longeron.dev
      - groups.gitlab.m.longeron.dev
      - instance.gitlab.m.longeron.dev
    resources: [runners]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [projects.gitlab.m.crossplane.io, groups.gitlab.m.crossplane.io]
    resources: [accesstokens, deploytokens, groups, members, projects, variables]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [runners.longeron.dev]
    resources: [runnerpools, runnerdeployments, autoscalingrunnersets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [runners.longeron.dev]
    resources: [runnerdeployments/scale]
    verbs: [get, update, patch]
  - apiGroups: [""]
    resources: [events, pods, pods/log]
    verbs: [get, list, watch]
