# A runner for the whole GitLab instance, which takes an administrator's token.
#
# This is the cluster-scoped form; all three kinds of runner have both. It differs from the namespaced form in the
# commented places.
apiVersion: instance.gitlab.crossplane.io/v1alpha1 # No ".m.".
kind: Runner
metadata:
  name: shared # No namespace.
spec:
  forProvider:
    description: Shared by everyone
    tagList: [shared]
    runUntagged: true
  providerConfigRef:
    name: gitlab # No kind: it is always the cluster-scoped ProviderConfig.
  writeConnectionSecretToRef:
    name: shared-runner
    namespace: default # The Secret's namespace has to be given.
