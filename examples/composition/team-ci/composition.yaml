apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: teamcis.platform.example.org
spec:
  compositeTypeRef: {apiVersion: platform.example.org/v1alpha1, kind: TeamCI}
  mode: Pipeline
  pipeline:
    - step: ci
      functionRef: {name: function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          # It has the composite's name, by which the fleet finds it.
          - name: runner
            base:
              apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
              kind: Runner
              spec:
                forProvider: {maximumTimeout: 3600}
                providerConfigRef: {kind: ClusterProviderConfig, name: default}
            patches:
              - {fromFieldPath: metadata.name, toFieldPath: metadata.name}
              - fromFieldPath: metadata.name
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms: [{type: string, string: {type: Format, fmt: "%s-token"}}]
              - type: CombineFromComposite
                toFieldPath: spec.forProvider.projectPath
                combine:
                  strategy: string
                  string: {fmt: teams/%s/%s}
                  variables: [{fromFieldPath: metadata.namespace}, {fromFieldPath: spec.project}]
          # The chart lets Crossplane make these.
          - name: pods
            base:
              apiVersion: runners.longeron.dev/v1alpha1
              kind: RunnerDeployment
              spec:
                gitlab: {runnerRef: {scope: Project}}
            patches:
              - {fromFieldPath: metadata.name, toFieldPath: spec.gitlab.runnerRef.name}
              - {fromFieldPath: spec.agents, toFieldPath: spec.replicas}
            # Ready turns False during a rollout, when the pods still serve.
            readinessChecks:
              - {type: MatchCondition, matchCondition: {type: Available, status: "True"}}
