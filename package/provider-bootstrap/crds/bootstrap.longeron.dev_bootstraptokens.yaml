# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bootstraptokens.bootstrap.longeron.dev
spec:
  group: bootstrap.longeron.dev
  names:
    categories:
    - crossplane
    - managed
    - bootstrap
    kind: BootstrapToken
    listKind: BootstrapTokenList
    plural: bootstraptokens
    singular: bootstraptoken
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .spec.forProvider.mode
      name: MODE
      type: string
    - jsonPath: .status.atProvider.consumed
      name: CONSUMED
      type: string
    - jsonPath: .status.atProvider.expiresAt
      name: EXPIRES
      type: string
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: EXTERNAL-NAME
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A kubeadm join token that is kept alive for as long as nodes need it.
        properties:
          spec:
            description: What you want to exist, and how the provider is to manage it.
            properties:
              deletionPolicy:
                default: Delete
                description: >-
                  Whether deleting this object deletes the external resource (`Delete`) or leaves
                  it (`Orphan`). It counts only while `managementPolicies` is `["*"]`.
                enum:
                - Orphan
                - Delete
                type: string
              forProvider:
                description: The settings that the external resource should have.
                properties:
                  description:
                    description: What `kubeadm token list` says about it.
                    maxLength: 1024
                    type: string
                  expectedNodes:
                    default: 1
                    description: >-
                      How many nodes a `Pool` waits for. While it has fewer, the token is refreshed
                      and keeps its value.
                    format: int64
                    maximum: 5000
                    minimum: 1
                    type: integer
                  extraGroups:
                    default:
                    - system:bootstrappers:kubeadm:default-node-token
                    description: >-
                      The groups that it authenticates as, besides `system:bootstrappers`. Each
                      starts with `system:bootstrappers:`.
                    items:
                      pattern: ^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$
                      type: string
                    maxItems: 32
                    type: array
                  maxLifetime:
                    description: >-
                      How long after its issue a token may still work, however often it is refreshed.
                      At least `ttl`. A `Pool` then gets a new one.
                    maxLength: 32
                    type: string
                  mode:
                    default: Single
                    description: >-
                      What happens once the expected nodes have joined. `Single` lets the token
                      expire. `Pool` keeps replacing it with a new one.
                    enum:
                    - Single
                    - Pool
                    type: string
                  nodeName:
                    description: >-
                      Counts the Node of this name as joined, whichever token it used. By default,
                      the nodes that count are those that asked for their certificate with this token.
                    maxLength: 253
                    minLength: 1
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Counts the Nodes that have these labels as joined, whichever token they used.
                    maxProperties: 32
                    minProperties: 1
                    type: object
                  ttl:
                    default: 15m
                    description: >-
                      How long the token lasts unless it is refreshed, such as `15m` or `1h30m`. From
                      a second to a year.
                    maxLength: 32
                    type: string
                  usages:
                    default:
                    - authentication
                    - signing
                    description: What it may be used for. `kubeadm join` needs both.
                    items:
                      description: A use of a token.
                      enum:
                      - authentication
                      - signing
                      type: string
                    maxItems: 2
                    minItems: 1
                    type: array
                type: object
              managementPolicies:
                default:
                - "*"
                description: >-
                  What the provider may do to the external resource. `["*"]` allows everything,
                  `[Observe]` only reads it, and `[]` pauses this object. A list without `Delete`
                  leaves the external resource in place when this object is deleted.
                items:
                  description: Something that the provider may do to the external resource.
                  enum:
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  - "*"
                  type: string
                type: array
              providerConfigRef:
                default:
                  name: default
                description: The provider config that says where and how to connect.
                properties:
                  name:
                    description: The provider config's name.
                    type: string
                  policy:
                    description: "Accepted for compatibility, and has no effect: the provider config is always needed."
                    properties:
                      resolution:
                        default: Required
                        description: >-
                          With `Required`, this object waits until the other is found. With `Optional`,
                          it goes on without.
                        enum:
                        - Required
                        - Optional
                        type: string
                      resolve:
                        description: "`IfNotPresent` looks only until there is a value. `Always` keeps the value up to date, and replaces one that you gave. By default, a value that the provider filled in follows the object that it came from."
                        enum:
                        - Always
                        - IfNotPresent
                        type: string
                    type: object
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: The Secret that receives the connection details. Without it they are not kept.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                  namespace:
                    description: The Secret's namespace.
                    type: string
                required:
                - name
                - namespace
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the provider last found and did.
            properties:
              atProvider:
                description: The external resource, as it was last seen.
                properties:
                  consumed:
                    description: >-
                      Whether the expected nodes have joined. In `Single` mode, it never becomes
                      false again.
                    type: boolean
                  expiresAt:
                    description: When the current token expires or expired.
                    format: date-time
                    type: string
                  issuedAt:
                    description: When the current token was issued.
                    format: date-time
                    type: string
                  joinedNodes:
                    description: The nodes that have joined and still exist.
                    items:
                      type: string
                    type: array
                  joinsCheckedAt:
                    description: A recent time up to which the provider has seen every join.
                    format: date-time
                    type: string
                  possiblyJoinedNodes:
                    description: >-
                      Nodes that registered while the provider was not running, and whose certificate
                      requests are gone. They may have used the token, so the provider does not extend
                      it to wait for them.
                    items:
                      type: string
                    type: array
                  previousTokenIds:
                    description: >-
                      The IDs of the last few tokens before the current one. Nodes that joined with
                      them still count.
                    items:
                      type: string
                    type: array
                  tokenId:
                    description: The public part of the current token.
                    type: string
                type: object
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
              external:
                description: |-
                  What the provider has recorded about the external resource.

                  Unlike annotations, it survives `kubectl replace` and cannot be set from a manifest.
                properties:
                  appliedSources:
                    description: >-
                      A keyed digest of the Secrets and ConfigMaps that the spec names, as they were
                      at the last create or update.
                    type: string
                  createdAt:
                    description: When this object created the resource. Absent if the resource was imported.
                    format: date-time
                    type: string
                  deletedAt:
                    description: When the server confirmed that this object had deleted the resource.
                    format: date-time
                    type: string
                  former:
                    description: "External resources that this object managed earlier: the first one, and the latest few."
                    items:
                      description: An external resource that this object has managed.
                      properties:
                        createdAt:
                          description: When the resource was created, by the server's clock.
                          format: date-time
                          type: string
                        name:
                          description: Its external name.
                          type: string
                        owner:
                          description: What the resource belongs to on the server, such as a project.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  identity:
                    description: >-
                      The resource's owner and creation time, which tell it from a later resource
                      with the same name.
                    properties:
                      createdAt:
                        description: When the resource was created, by the server's clock.
                        format: date-time
                        type: string
                      owner:
                        description: What the resource belongs to on the server, such as a project.
                        type: string
                    type: object
                  name:
                    description: >-
                      The external name, once this object has created the resource or passed the
                      checks to import it.
                    type: string
                  namedByUser:
                    description: >-
                      True if the user gave the external name, and this object then created the
                      resource under it.
                    type: boolean
                  refused:
                    description: >-
                      An external name that this object was refused, because another object managed
                      it.
                    type: string
                  replaced:
                    description: >-
                      The tokens that successors have replaced, and when each is revoked, after the
                      provider's signature.
                    type: string
                  resetUnansweredAt:
                    description: >-
                      When a token reset got no reply. It is kept for as long as the reset may still
                      take effect.
                    format: date-time
                    type: string
                  seal:
                    description: >-
                      The provider's signature, which shows that this object may manage the resource.
                      A record with no signature must pass the import checks.
                    type: string
                  server:
                    description: The server that the external resource is on.
                    type: string
                  tokenIssuedAt:
                    description: When the token that last reached the connection Secret was issued.
                    format: date-time
                    type: string
                  unseen:
                    description: True from the resource's creation until the provider first observes it.
                    type: boolean
                  unsettled:
                    description: >-
                      Create requests whose result is unknown. The provider is still searching for
                      what they may have made.
                    items:
                      description: A create that may or may not have happened.
                      properties:
                        attempt:
                          description: When the create began.
                          format: date-time
                          type: string
                        ended:
                          description: True if the server has said that it is no longer working on the create.
                          type: boolean
                        placement:
                          description: >-
                            Where the resource would have been created. Absent if another provider sent the
                            request.
                          type: string
                        presumed:
                          description: >-
                            True if the create is only presumed, because the object has lost the
                            annotations that would record it.
                          type: boolean
                        serverTime:
                          description: When the create began by the server's clock, if that was known.
                          format: date-time
                          type: string
                        since:
                          description: When the provider found that the result was unknown.
                          format: date-time
                          type: string
                      required:
                      - attempt
                      - since
                      type: object
                    type: array
                type: object
              lastHandledReconcileAt:
                description: >-
                  The last value of the annotation `crossplane.io/reconcile-requested-at` that
                  the provider has answered.
                type: string
              observedGeneration:
                description: The `metadata.generation` that the provider last acted on.
                format: int64
                type: integer
              reported:
                description: The conditions and Events that the last observation gave.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
