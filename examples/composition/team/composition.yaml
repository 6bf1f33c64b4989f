# Each resource uses the ClusterProviderConfig `default`, which needs no access rules for this: a namespace may create a
# top-level group, and use what it created. To put teams under one group, set parentId, and allow that path in spec.access.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: teams.platform.example.org
spec:
  compositeTypeRef: {apiVersion: platform.example.org/v1alpha1, kind: Team}
  mode: Pipeline
  pipeline:
    - step: team
      functionRef: {name: function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          # Its deletion waits for any project that the team has added by hand.
          - name: group
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: Group
              spec:
                forProvider:
                  visibility: private
                  removeFinalizerOnPendingDeletion: true
            patches:
              - {fromFieldPath: metadata.name, toFieldPath: spec.forProvider.path}
              - {fromFieldPath: metadata.name, toFieldPath: spec.forProvider.name}
          - name: service
            base:
              apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
              kind: Project
              spec:
                forProvider:
                  namespaceIdSelector: {matchControllerRef: true}
                  removeFinalizerOnPendingDeletion: true
            patches:
              - {fromFieldPath: spec.projects.service, toFieldPath: spec.forProvider.path}
              - {fromFieldPath: spec.projects.service, toFieldPath: spec.forProvider.name}
          - name: deployment
            base:
              apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
              kind: Project
              spec:
                forProvider:
                  namespaceIdSelector: {matchControllerRef: true}
                  removeFinalizerOnPendingDeletion: true
            patches:
              - {fromFieldPath: spec.projects.deployment, toFieldPath: spec.forProvider.path}
              - {fromFieldPath: spec.projects.deployment, toFieldPath: spec.forProvider.name}
          - name: maintainer
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: Member
              spec:
                forProvider:
                  groupIdSelector: {matchControllerRef: true}
                  accessLevel: 40
            patches:
              - {fromFieldPath: spec.members.maintainer, toFieldPath: spec.forProvider.userName}
          - name: developer
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: Member
              spec:
                forProvider:
                  groupIdSelector: {matchControllerRef: true}
                  accessLevel: 30
            patches:
              - {fromFieldPath: spec.members.developer, toFieldPath: spec.forProvider.userName}
          - name: variable
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: Variable
              spec:
                forProvider:
                  groupIdSelector: {matchControllerRef: true}
                  key: KUBE_NAMESPACE
            patches:
              - {fromFieldPath: metadata.namespace, toFieldPath: spec.forProvider.value}
          - name: pull-token
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: DeployToken
              spec:
                forProvider:
                  groupIdSelector: {matchControllerRef: true}
                  scopes: [read_registry]
                  renewalPeriodDays: 90
            patches:
              - fromFieldPath: metadata.name
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms: [{type: string, string: {type: Format, fmt: "%s-pull"}}]
          # It has the composite's name, by which the fleet finds it.
          - name: runner
            base:
              apiVersion: groups.gitlab.m.crossplane.io/v1alpha1
              kind: Runner
              spec:
                forProvider:
                  groupIdSelector: {matchControllerRef: true}
                  maximumTimeout: 3600
            patches:
              - {fromFieldPath: metadata.name, toFieldPath: metadata.name}
              - fromFieldPath: metadata.name
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms: [{type: string, string: {type: Format, fmt: "%s-runner"}}]
          # The chart lets Crossplane make these.
          - name: pods
            base:
              apiVersion: runners.longeron.dev/v1alpha1
              kind: RunnerDeployment
              spec:
                gitlab: {runnerRef: {scope: Group}}
            patches:
              - {fromFieldPath: metadata.name, toFieldPath: spec.gitlab.runnerRef.name}
              - {fromFieldPath: spec.agents, toFieldPath: spec.replicas}
            # Ready turns False during a rollout, when the pods still serve.
            readinessChecks:
              - {type: MatchCondition, matchCondition: {type: Available, status: "True"}}
