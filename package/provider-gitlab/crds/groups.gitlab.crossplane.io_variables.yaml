# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: variables.groups.gitlab.crossplane.io
spec:
  group: groups.gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: Variable
    listKind: VariableList
    plural: variables
    singular: variable
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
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
        description: A GitLab CI/CD variable. Its value never appears in status, Events or logs.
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
                    description: A note for those who read the list of variables.
                    maxLength: 255
                    type: string
                  environmentScope:
                    description: >-
                      The environments whose jobs get the variable, such as `production` or
                      `review/*`. The default is `*`. The key and the scope together say which variable is
                      meant, so neither can change afterwards. In a group, another scope than `*` needs
                      GitLab Premium.
                    type: string
                  groupId:
                    description: The numeric ID of the group. It cannot change afterwards.
                    format: int64
                    type: integer
                  groupIdRef:
                    description: Names the Group whose external name fills in `groupId`.
                    properties:
                      name:
                        description: The Group's name.
                        type: string
                      policy:
                        description: When to look for the Group, and what happens if there is none.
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
                  groupIdSelector:
                    description: Picks one Group by its labels, and records the choice in `groupIdRef`.
                    properties:
                      matchControllerRef:
                        description: Whether the Group must also share this object's controller, such as a composite.
                        type: boolean
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that the Group must all have.
                        type: object
                      policy:
                        description: When to look for the Group, and what happens if there is none.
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
                    type: object
                  key:
                    description: "The name by which jobs know the variable: letters, digits and `_`."
                    maxLength: 255
                    pattern: ^[a-zA-Z0-9_]+$
                    type: string
                  masked:
                    description: >-
                      Hides the value in jobs' logs. It must then have at least 8 characters and no
                      white space.
                    type: boolean
                  protected:
                    description: Gives the variable only to jobs on protected branches and tags.
                    type: boolean
                  raw:
                    description: Keeps GitLab from expanding `$NAME` in the value.
                    type: boolean
                  value:
                    description: >-
                      The value, which anyone who can read this object can see. Use `valueSecretRef`
                      for a secret.
                    maxLength: 10000
                    type: string
                  valueSecretRef:
                    description: >-
                      The Secret key that holds the value, byte for byte. It takes the place of
                      `value`, and makes `masked` and `raw` true unless they are set. A change to the Secret
                      is applied at once.
                    properties:
                      key:
                        description: The key to read.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: >-
                          The object's namespace. A namespaced provider config or resource may name only
                          its own, which is the default.
                        type: string
                    required:
                    - key
                    - name
                    - namespace
                    type: object
                  variableType:
                    description: "`env_var` gives jobs the value, and `file` gives them the path of a file that holds it."
                    enum:
                    - env_var
                    - file
                    type: string
                required:
                - key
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
                  description:
                    description: Its note.
                    type: string
                  environmentScope:
                    description: The environments whose jobs get it. An instance variable has no scope.
                    type: string
                  hidden:
                    description: Whether GitLab refuses to show its value to anyone.
                    type: boolean
                  id:
                    description: Its external name.
                    type: string
                  key:
                    description: Its name.
                    type: string
                  masked:
                    description: Whether it is hidden in jobs' logs.
                    type: boolean
                  protected:
                    description: Whether only jobs on protected branches and tags get it.
                    type: boolean
                  raw:
                    description: Whether `$NAME` in its value is left as it is.
                    type: boolean
                  valueDigest:
                    description: >-
                      For a hidden variable, a digest of the `value` in the spec that was last sent.
                      A value from a Secret has none.
                    type: string
                  variableType:
                    description: "`env_var` or `file`."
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
