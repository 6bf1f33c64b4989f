# What runner-controller may do in its own namespace.
# The composites' connection Secrets are kept here.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [runner-controller]
  verbs: [get, patch]
# RBAC cannot limit a create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
