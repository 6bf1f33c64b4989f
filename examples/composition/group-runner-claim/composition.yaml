apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: xgrouprunners.platform.example.org
spec:
  compositeTypeRef: {apiVersion: platform.example.org/v1alpha1, kind: XGroupRunner}
  writeConnectionSecretsToNamespace: crossplane-system
  mode: Pipeline
  pipeline:
    - step: runner
      functionRef: {name: function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: runner
            base:
              apiVersion: groups.gitlab.crossplane.io/v1alpha1
              kind: Runner
              spec:
                forProvider:
                  runUntagged: false
                providerConfigRef: {name: default}
                writeConnectionSecretToRef: {namespace: crossplane-system}
            patches:
              # The claim's namespace chooses the group, so that no team can name another's.
              - fromFieldPath: spec.claimRef.namespace
                toFieldPath: spec.forProvider.groupPath
                transforms:
                  - {type: string, string: {type: Format, fmt: teams/%s}}
                policy: {fromFieldPath: Required}
              - fromFieldPath: spec.tags
                toFieldPath: spec.forProvider.tagList
              # Not the bare UID, which is the name of the composite's own Secret.
              - fromFieldPath: metadata.uid
                toFieldPath: spec.writeConnectionSecretToRef.name
                transforms:
                  - {type: string, string: {type: Format, fmt: "%s-runner"}}
              - type: ToCompositeFieldPath
                fromFieldPath: status.atProvider.id
                toFieldPath: status.runnerId
            connectionDetails:
              - {name: token, type: FromConnectionSecretKey, fromConnectionSecretKey: token}
              - {name: url, type: FromConnectionSecretKey, fromConnectionSecretKey: url}
              - {name: runner-token, type: FromConnectionSecretKey, fromConnectionSecretKey: runner-token}
              - {name: runner-registration-token, type: FromValue, value: ""}
