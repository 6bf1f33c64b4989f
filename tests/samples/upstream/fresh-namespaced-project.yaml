# Written by `compat --samples`, as the Go provider stored them. The token is removed.
---
apiVersion: gitlab.m.crossplane.io/v1beta1
kind: ProviderConfig
metadata:
  creationTimestamp: "2026-12-25T15:09:07Z"
  finalizers:
  - in-use.crossplane.io
  generation: 2
  name: sample
  namespace: sample
  resourceVersion: "378"
  uid: e746d442-08d4-4ea6-86a0-559f44d4a35b
spec:
  baseURL: http://127.0.0.1:46367
  credentials:
    method: ""
    secretRef:
      key: token
      name: sample
      namespace: sample
    source: Secret
status:
  users: 6
---
apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
kind: Runner
metadata:
  annotations:
    crossplane.io/external-create-pending: "2026-12-25T15:09:21Z"
    crossplane.io/external-create-succeeded: "2026-12-25T15:09:21Z"
    crossplane.io/external-name: "7"
    runner.gitlab.crossplane.io/token-created-at: "2026-12-25T15:09:21Z"
    runner.gitlab.crossplane.io/token-expires-at: "2026-12-25T15:10:21Z"
  creationTimestamp: "2026-12-25T15:09:21Z"
  finalizers:
  - finalizer.managedresource.crossplane.io
  generation: 1
  name: fresh-namespaced-project
  namespace: sample
  resourceVersion: "393"
  uid: 1f5f3b11-fb8c-4189-a69d-84efe9015489
spec:
  forProvider:
    description: fresh-namespaced-project
    maximumTimeout: 3600
    projectId: 1
    runUntagged: false
    tagList:
    - linux
  managementPolicies:
  - "*"
  providerConfigRef:
    kind: ProviderConfig
    name: sample
  writeConnectionSecretToRef:
    name: fresh-namespaced-project
status:
  atProvider:
    accessLevel: not_protected
    description: fresh-namespaced-project
    id: 7
    isShared: false
    locked: false
    maintenanceNote: ""
    maximumTimeout: 3600
    name: ""
    online: false
    paused: false
    projects:
    - id: 1
      name: app
      name_with_namespace: acme / app
      path: app
      path_with_namespace: acme/app
    runUntagged: false
    runnerType: project_type
    status: never_contacted
    tagList:
    - linux
    tokenCreatedAt: "2026-12-25T15:09:21Z"
    tokenExpiresAt: "2026-12-25T15:10:21Z"
  conditions:
  - lastTransitionTime: "2026-12-25T15:09:21Z"
    reason: Available
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-25T15:09:21Z"
    observedGeneration: 1
    reason: ReconcileSuccess
    status: "True"
    type: Synced
  tokenRenewAt: "2026-12-25T15:10:01Z"
---
apiVersion: v1
data:
  token: cmVtb3ZlZA==
kind: Secret
metadata:
  creationTimestamp: "2026-12-25T15:09:21Z"
  name: fresh-namespaced-project
  namespace: sample
  ownerReferences:
  - apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Runner
    name: fresh-namespaced-project
    uid: 1f5f3b11-fb8c-4189-a69d-84efe9015489
  resourceVersion: "375"
  uid: 81af0ac1-7def-41e0-ac25-2f1ade1a1cff
type: connection.crossplane.io/v1alpha1
---
apiVersion: gitlab.m.crossplane.io/v1beta1
kind: ProviderConfigUsage
metadata:
  creationTimestamp: "2026-12-25T15:09:21Z"
  generation: 1
  labels:
    crossplane.io/provider-config: sample
    crossplane.io/provider-config-kind: ProviderConfig
  name: 1f5f3b11-fb8c-4189-a69d-84efe9015489
  namespace: sample
  ownerReferences:
  - apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Runner
    name: fresh-namespaced-project
    uid: 1f5f3b11-fb8c-4189-a69d-84efe9015489
  resourceVersion: "349"
  uid: e54eb16b-5b7b-4040-8501-23b615b8a681
providerConfigRef:
  kind: ProviderConfig
  name: sample
resourceRef:
  apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
  kind: Runner
  name: fresh-namespaced-project
