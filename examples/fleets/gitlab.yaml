# Pods for the namespaced project Runner `build`. Use one kind or the other. They need the chart and the provider.
apiVersion: runners.longeron.dev/v1alpha1
kind: RunnerDeployment
metadata:
  name: build
spec:
  replicas: 3
  gitlab:
    runnerRef: {scope: Project, name: build}
    # Merged over the defaults. Each pod runs this many jobs at once, each job in a pod of its own.
    config: |
      concurrent = 4
---
apiVersion: runners.longeron.dev/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: build
spec:
  minRunners: 0
  maxRunners: 20
  gitlab:
    runnerRef: {scope: Project, name: build}
