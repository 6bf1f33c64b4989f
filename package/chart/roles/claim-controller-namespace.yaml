# What claim-controller may do in its own namespace.
# Each share's Lease has a name of its own, so this rule names none.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch]
