# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: claimoffers.claims.longeron.dev
spec:
  group: claims.longeron.dev
  names:
    categories:
    - longeron
    kind: ClaimOffer
    listKind: ClaimOfferList
    plural: claimoffers
    singular: claimoffer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .spec.claimNames.kind
      name: CLAIM
      type: string
    - jsonPath: .spec.compositeRef.kind
      name: COMPOSITE
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Offers a namespaced claim for a cluster-scoped kind.
        properties:
          spec:
            description: >-
              The kind of composite resource that can be claimed, and the names of the
              claim's kind.
            properties:
              claimNames:
                description: >-
                  The names of the claim's kind, which has the composite's group and version.
                  `kind` and `plural` cannot change.
                properties:
                  categories:
                    description: Categories for `kubectl get`, besides `claim`.
                    items:
                      type: string
                    type: array
                  kind:
                    description: The kind, such as `Database`.
                    maxLength: 59
                    pattern: ^[A-Za-z][A-Za-z0-9]*$
                    type: string
                  plural:
                    description: Its lower-case plural, such as `databases`.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  shortNames:
                    description: Short names for `kubectl`.
                    items:
                      type: string
                    type: array
                  singular:
                    description: Its lower-case singular. By default, the kind in lower case.
                    type: string
                required:
                - kind
                - plural
                type: object
                x-kubernetes-validations:
                - message: "kind and plural cannot change: delete the offer and make another"
                  rule: self.kind == oldSelf.kind && self.plural == oldSelf.plural
              compositeRef:
                description: >-
                  The cluster-scoped custom resource that claims bind to. Only its version can
                  change.
                properties:
                  apiVersion:
                    description: Its group and version, such as `example.org/v1`.
                    maxLength: 317
                    pattern: ^[a-z0-9][-a-z0-9.]*/[a-z][-a-z0-9]*$
                    type: string
                  kind:
                    description: Its kind, such as `XDatabase`.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: "group and kind cannot change: delete the offer and make another"
                  rule: >-
                    self.kind == oldSelf.kind && self.apiVersion.split('/')[0] ==
                    oldSelf.apiVersion.split('/')[0]
              writeConnectionSecretsToNamespace:
                description: >-
                  Where a composite is told to write its connection Secret when its claim asks
                  for one. Set this if the composite has `spec.writeConnectionSecretToRef` and
                  nothing else, such as a Composition, fills it in.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - claimNames
            - compositeRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether claims are being bound, and if not, why.
            properties:
              conditions:
                description: The latest observations of the object's state, one per type.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: A message that explains the status.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: The reason for the status, in CamelCase.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: The type of the condition, such as `Ready` or `Synced`.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
