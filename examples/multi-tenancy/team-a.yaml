# The team applies this, itself or through Argo CD or Flux. It gets a runner for its group, and a pod that runs the jobs.
apiVersion: runners.longeron.dev/v1alpha1
kind: RunnerPool
metadata: {name: ci, namespace: team-a}
spec:
  groupPath: acme/team-a
  providerConfigRef: {kind: ClusterProviderConfig, name: acme}
  tagList: [linux]
  replicas: 1
