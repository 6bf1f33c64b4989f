# A runner for every project in a group, in the namespaced form. project.yaml explains the shared fields.
apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
kind: Runner
metadata:
  name: acme-deploys
  namespace: default
spec:
  forProvider:
    groupId: 1 # acme in the simulator
    # groupPath: acme # In place of groupId. The credential needs the scope read_api or api.
    description: Deploys for the acme group
    tagList: [deploy]
    accessLevel: ref_protected # Takes jobs only from protected branches and tags.
  providerConfigRef:
    kind: ProviderConfig
    name: gitlab
  writeConnectionSecretToRef:
    name: acme-deploys-runner
