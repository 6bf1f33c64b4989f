# A team in plain managed resources. It uses the provider config in ../gitlab/config.yaml.
# ../composition/team makes the same kinds from one short manifest.
apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
kind: Group
metadata: {name: payments, namespace: default}
spec:
  forProvider:
    path: payments
    parentId: 1 # acme in the simulator
    description: The payments team
    permanentlyRemove: true # Leave this out to have time in which to restore a deleted group.
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
---
apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
kind: Project
metadata: {name: ledger, namespace: default}
spec:
  forProvider:
    namespaceIdRef: {name: payments}
    onlyAllowMergeIfPipelineSucceeds: true
    permanentlyRemove: true
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
---
apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
kind: Member
metadata: {name: ledger-owner, namespace: default}
spec:
  forProvider:
    projectIdRef: {name: ledger}
    userName: root # The simulator's only user.
    accessLevel: 50
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
---
apiVersion: v1
kind: Secret
metadata: {name: payments-signing-key, namespace: default}
stringData: {key: not-a-real-signing-key}
---
apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
kind: Variable
metadata: {name: payments-signing-key, namespace: default}
spec:
  forProvider:
    groupIdRef: {name: payments}
    key: SIGNING_KEY
    valueSecretRef: {name: payments-signing-key, key: key} # A value from a Secret is masked by default.
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
---
apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
kind: AccessToken
metadata: {name: payments-reports, namespace: default}
spec:
  forProvider:
    groupIdRef: {name: payments}
    name: reports
    scopes: [read_api]
    accessLevel: 20
    renewalPeriodDays: 30
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
  writeConnectionSecretToRef: {name: payments-reports}
---
apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
kind: DeployToken
metadata: {name: ledger-pull, namespace: default}
spec:
  forProvider:
    projectIdRef: {name: ledger}
    scopes: [read_registry]
  providerConfigRef: {kind: ProviderConfig, name: gitlab}
  writeConnectionSecretToRef: {name: ledger-pull}
