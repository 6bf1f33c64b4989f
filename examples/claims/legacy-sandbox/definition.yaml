# ../sandbox as a legacy composite, which has a connection Secret of its own. It has no claimNames: with them,
# Crossplane would offer the claim, and the ClaimOffer would stand aside.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xlegacysandboxes.platform.example.org
spec:
  scope: LegacyCluster
  group: platform.example.org
  names: {kind: XLegacySandbox, plural: xlegacysandboxes}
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
            status:
              type: object
              properties:
                namespace: {description: The sandbox's namespace., type: string}
