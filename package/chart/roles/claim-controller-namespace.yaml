# What claim-controller may do in its own namespace.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [claim-controller]
  verbs: [get, patch]
# RBAC cannot limit a create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
