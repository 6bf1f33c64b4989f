# What claim-controller may do everywhere. Rights on offered kinds come through the aggregated ClusterRole.
- apiGroups: [claims.longeron.dev]
  resources: [claimoffers]
  verbs: [get, list, watch, patch]
- apiGroups: [claims.longeron.dev]
  resources: [claimoffers/status]
  verbs: [patch]
# It reads each composite's CRD, and keeps the claim's.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create, patch, delete]
# To stand aside where Crossplane offers the claim, and to honour an XRD's defaults.
- apiGroups: [apiextensions.crossplane.io]
  resources: [compositeresourcedefinitions]
  verbs: [get, list, watch]
# A connection Secret is copied from wherever the composite writes it to the claim's namespace.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
