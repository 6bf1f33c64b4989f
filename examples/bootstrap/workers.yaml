# The provider's own cluster. For another, use `source: Secret` and a `secretRef` to a kubeconfig.
apiVersion: bootstrap.longeron.dev/v1alpha1
kind: ProviderConfig
metadata: {name: default}
spec:
  credentials: {source: InjectedIdentity}
---
# One token until three nodes have joined, and from then on a new one about every ten minutes.
apiVersion: bootstrap.longeron.dev/v1alpha1
kind: BootstrapToken
metadata: {name: workers}
spec:
  forProvider: {ttl: 15m, mode: Pool, expectedNodes: 3}
  writeConnectionSecretToRef: {name: join, namespace: default}
