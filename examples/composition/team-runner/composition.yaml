apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: teamrunners.platform.example.org
spec:
  compositeTypeRef: {apiVersion: platform.example.org/v1alpha1, kind: TeamRunner}
  mode: Pipeline
  pipeline:
    - step: runner
      functionRef: {name: function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: runner
            # The platform's rules. Crossplane puts the Runner, and so its Secret, in the team's namespace.
            base:
              apiVersion: projects.gitlab.m.crossplane.io/v1alpha1
              kind: Runner
              spec:
                forProvider:
                  locked: true
                  runUntagged: false
                  maximumTimeout: 3600
                providerConfigRef: {kind: ClusterProviderConfig, name: default}
            patches:
              - type: CombineFromComposite
                toFieldPath: spec.forProvider.projectPath
                combine:
                  variables: [{fromFieldPath: metadata.namespace}, {fromFieldPath: spec.project}]
                  strategy: string
                  string: {fmt: teams/%s/%s}
              - fromFieldPath: metadata.namespace
                toFieldPath: spec.forProvider.tagList[0]
              - fromFieldPath: spec.size
                toFieldPath: spec.forProvider.tagList[1]
              - fromFieldPath: metadata.name
                toFieldPath: spec.forProvider.description
              - fromFieldPath: spec.protected
                toFieldPath: spec.forProvider.accessLevel
                transforms:
                  - {type: convert, convert: {toType: string}}
                  - {type: map, map: {"true": ref_protected, "false": not_protected}}
              - fromFieldPath: metadata.name
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms:
                  - {type: string, string: {type: Format, fmt: "%s-runner"}}
              - type: ToCompositeFieldPath
                fromFieldPath: status.atProvider.id
                toFieldPath: status.runnerId
              - type: ToCompositeFieldPath
                fromFieldPath: status.atProvider.tokenExpiresAt
                toFieldPath: status.tokenExpiresAt
