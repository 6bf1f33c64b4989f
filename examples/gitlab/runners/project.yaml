# A runner for one project, in the namespaced form.
#
# This registers the runner in GitLab and keeps its settings as written. It starts no agent to run jobs: give the
# Secret below to one, such as GitLab's Helm chart.
apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
kind: Runner
metadata:
  name: app-builds
  namespace: default
spec:
  # Each setting given here is restored if someone changes it in GitLab. Each one left out is left alone.
  # `kubectl explain runner.spec.forProvider --api-version projects.gitlab.m.crossplane.io/v1alpha1` lists them all.
  forProvider:
    projectId: 1 # acme/app in the simulator
    # projectPath: acme/app # In place of projectId. The credential needs the scope read_api or api.
    description: Builds acme/app
    tagList: [docker, linux]
    runUntagged: false # Takes only jobs that have tags, so it needs at least one itself.
    maximumTimeout: 3600 # Seconds: at least 600, or 0 for no limit.
  providerConfigRef:
    kind: ProviderConfig
    name: gitlab
  # GitLab shows a runner's token only once, so a new runner needs a Secret to receive it, in its own namespace.
  # The keys are `token` and `url`, and for the Helm chart `runner-token` and `runner-registration-token`.
  writeConnectionSecretToRef:
    name: app-builds-runner
