# A Crossplane v2 composite that is cluster-scoped, because it makes a Namespace. Crossplane has no claim for these.
# Apply the five files of this directory, claim.yaml last: its kind exists once the offer is Ready.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: xsandboxes.platform.example.org
spec:
  scope: Cluster
  group: platform.example.org
  names: {kind: XSandbox, plural: xsandboxes}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [purpose]
              properties:
                purpose: {description: What the sandbox is for., type: string}
                # A v2 composite has no connection Secret of its own, but function-patch-and-transform composes one
                # where this field says. The offer fills it in, and a claim cannot.
                writeConnectionSecretToRef:
                  type: object
                  properties:
                    name: {type: string}
                    namespace: {type: string}
            status:
              type: object
              properties:
                namespace: {description: The sandbox's namespace., type: string}
