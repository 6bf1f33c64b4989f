# The legacy form: a cluster-scoped composite, and a claim that teams make in their own namespace.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xgrouprunners.platform.example.org
spec:
  group: platform.example.org
  names: {kind: XGroupRunner, plural: xgrouprunners}
  claimNames: {kind: GroupRunner, plural: grouprunners}
  connectionSecretKeys: [token, url, runner-token, runner-registration-token]
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [tags]
              properties:
                tags:
                  description: The runner takes only jobs that ask for these.
                  type: array
                  items: {type: string}
                  minItems: 1
            status:
              type: object
              properties:
                runnerId: {type: integer}
