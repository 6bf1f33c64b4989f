# Written by `compat --samples`, as the Go provider stored them. The token is removed.
---
apiVersion: gitlab.crossplane.io/v1beta1
kind: ProviderConfig
metadata:
  creationTimestamp: "2026-12-25T15:09:07Z"
  finalizers:
  - in-use.crossplane.io
  generation: 2
  name: sample
  resourceVersion: "391"
  uid: 750339f5-8b64-4ef5-b32a-91196a1ee63d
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
apiVersion: groups.gitlab.crossplane.io/v1alpha1
kind: Runner
metadata:
  annotations:
    crossplane.io/external-create-pending: "2026-12-25T15:09:08Z"
    crossplane.io/external-create-succeeded: "2026-12-25T15:09:08Z"
    crossplane.io/external-name: "1"
    runner.gitlab.crossplane.io/token-created-at: "2026-12-25T15:09:08Z"
    runner.gitlab.crossplane.io/token-expires-at: "2026-12-25T15:09:23Z"
  creationTimestamp: "2026-12-25T15:09:07Z"
  finalizers:
  - finalizer.managedresource.crossplane.io
  generation: 1
  name: sample-rotated-cluster-group
  resourceVersion: "329"
  uid: dc2f1e78-e136-4ca9-bf1f-ef580546be2b
spec:
  deletionPolicy: Delete
  forProvider:
    description: rotated-cluster-group
    groupId: 1
    maximumTimeout: 3600
    runUntagged: false
    tagList:
    - linux
  managementPolicies:
  - "*"
  providerConfigRef:
    name: sample
  writeConnectionSecretToRef:
    name: rotated-cluster-group
    namespace: sample
status:
  atProvider:
    accessLevel: not_protected
    description: rotated-cluster-group
    groups:
    - id: 1
      name: acme
      web_url: http://127.0.0.1:46367/groups/acme
    id: 1
    isShared: false
    locked: false
    maintenanceNote: ""
    maximumTimeout: 3600
    name: ""
    online: false
    paused: false
    runUntagged: false
    runnerType: group_type
    status: never_contacted
    tagList:
    - linux
    tokenCreatedAt: "2026-12-25T15:09:18Z"
    tokenExpiresAt: "2026-12-25T15:10:18Z"
  conditions:
  - lastTransitionTime: "2026-12-25T15:09:08Z"
    reason: Available
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-25T15:09:08Z"
    observedGeneration: 1
    reason: ReconcileSuccess
    status: "True"
    type: Synced
  tokenRenewAt: "2026-12-25T15:09:58Z"
---
apiVersion: v1
data:
  token: cmVtb3ZlZA==
kind: Secret
metadata:
  creationTimestamp: "2026-12-25T15:09:08Z"
  name: rotated-cluster-group
  namespace: sample
  ownerReferences:
  - apiVersion: groups.gitlab.crossplane.io/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Runner
    name: sample-rotated-cluster-group
    uid: dc2f1e78-e136-4ca9-bf1f-ef580546be2b
  resourceVersion: "325"
  uid: 43f4ce9c-c22d-4584-83d0-f28aa22f55ea
type: connection.crossplane.io/v1alpha1
---
apiVersion: gitlab.crossplane.io/v1beta1
kind: ProviderConfigUsage
metadata:
  creationTimestamp: "2026-12-25T15:09:08Z"
  generation: 1
  labels:
    crossplane.io/provider-config: sample
  name: dc2f1e78-e136-4ca9-bf1f-ef580546be2b
  ownerReferences:
  - apiVersion: groups.gitlab.crossplane.io/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Runner
    name: sample-rotated-cluster-group
    uid: dc2f1e78-e136-4ca9-bf1f-ef580546be2b
  resourceVersion: "263"
  uid: b3beb462-e838-49b0-8126-0fee10e584b6
providerConfigRef:
  name: sample
resourceRef:
  apiVersion: groups.gitlab.crossplane.io/v1alpha1
  kind: Runner
  name: sample-rotated-cluster-group
