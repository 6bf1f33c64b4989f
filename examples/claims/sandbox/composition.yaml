# Makes a Namespace, and tells its name in the status and in the connection Secret.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: sandbox
  labels: {tier: basic}
spec:
  compositeTypeRef: {apiVersion: platform.example.org/v1alpha1, kind: XSandbox}
  mode: Pipeline
  pipeline:
    - step: namespace
      functionRef: {name: function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: namespace
            base: {apiVersion: v1, kind: Namespace}
            patches:
              - fromFieldPath: spec.purpose
                toFieldPath: metadata.annotations[platform.example.org/purpose]
              # The claim controller sets this label on every composite that it binds, and a claim cannot change it.
              - fromFieldPath: metadata.labels[crossplane.io/claim-namespace]
                toFieldPath: metadata.labels[platform.example.org/team]
              - type: ToCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: status.namespace
            readinessChecks:
              - {type: MatchString, fieldPath: status.phase, matchString: Active}
            connectionDetails:
              - {name: namespace, type: FromFieldPath, fromFieldPath: metadata.name}
