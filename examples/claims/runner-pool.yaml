# A runner for one project, asked for with a claim. It needs the chart, the provider and examples/gitlab/config.yaml,
# and no Crossplane.
apiVersion: runners.longeron.dev/v1alpha1
kind: RunnerPool
metadata:
  name: pool
  namespace: default
spec:
  projectId: 1 # acme/app in the simulator. Or one of projectPath, groupId and groupPath.
  description: Builds acme/app, from a claim
  tagList: [docker, linux]
  # A ProviderConfig in this namespace, so that a team can claim only what its own credential allows.
  providerConfigName: gitlab
  # Receives the token, and each new one after a rotation. The keys are those of a Runner's Secret.
  writeConnectionSecretToRef:
    name: pool-runner
