# What runner-controller may do in its own namespace.
# The composites' connection Secrets are kept here.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
# Each share's Lease has a name of its own, so this rule names none.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch]
# The leader labels its own pod, so that GitLab's job events reach it.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, patch]
