# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: members.projects.gitlab.crossplane.io
spec:
  group: projects.gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: Member
    listKind: MemberList
    plural: members
    singular: member
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .spec.forProvider.projectId
      name: Project ID
      type: string
    - jsonPath: .status.atProvider.username
      name: Username
      type: string
    - jsonPath: .spec.forProvider.accessLevel
      name: Acceess Level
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
        description: >-
          One user's direct membership of a GitLab group or project. A membership that
          the user inherits is never changed or removed.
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
                  accessLevel:
                    description: "The role: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50 Owner. GitLab refuses a lower role than the user inherits."
                    format: int64
                    type: integer
                  expiresAt:
                    description: >-
                      The day on which GitLab ends the membership, such as `2030-01-31`. `""` removes
                      the date.
                    type: string
                  projectId:
                    description: The numeric ID of the project. It cannot change afterwards.
                    format: int64
                    type: integer
                  projectIdRef:
                    description: Names the Project whose external name fills in `projectId`.
                    properties:
                      name:
                        description: The Project's name.
                        type: string
                      policy:
                        description: When to look for the Project, and what happens if there is none.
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
                  projectIdSelector:
                    description: Picks one Project by its labels, and records the choice in `projectIdRef`.
                    properties:
                      matchControllerRef:
                        description: >-
                          Whether the Project must also share this object's controller, such as a
                          composite.
                        type: boolean
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that the Project must all have.
                        type: object
                      policy:
                        description: When to look for the Project, and what happens if there is none.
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
                  removeImported:
                    description: >-
                      Deleting this object also removes a membership that it imported. By default,
                      only one that it created is removed.
                    type: boolean
                  userID:
                    description: The user's numeric ID. If `userName` is set too, this decides.
                    format: int64
                    type: integer
                  userName:
                    description: >-
                      The user's name in GitLab, such as `alice`. The membership stays with that user
                      if the name changes later.
                    type: string
                required:
                - accessLevel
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
                  accessLevel:
                    description: The role.
                    format: int64
                    type: integer
                  avatarURL:
                    description: The address of the user's picture.
                    type: string
                  createdAt:
                    description: When the membership began.
                    format: date-time
                    type: string
                  email:
                    description: The user's address, if GitLab shows it to the credential.
                    type: string
                  expiresAt:
                    description: When the membership ends.
                    format: date-time
                    type: string
                  groupSamlIdentity:
                    description: Who the user is to the group's SAML provider.
                    properties:
                      externUID:
                        description: The provider's ID for the user.
                        type: string
                      provider:
                        description: The provider's name.
                        type: string
                      samlProviderID:
                        description: The provider's numeric ID.
                        format: int64
                        type: integer
                    type: object
                  id:
                    description: The membership's external name.
                    type: string
                  name:
                    description: The user's display name.
                    type: string
                  state:
                    description: The state of the user's account, such as `active` or `blocked`.
                    type: string
                  userID:
                    description: The user's numeric ID.
                    format: int64
                    type: integer
                  username:
                    description: The user's name in GitLab.
                    type: string
                  webURL:
                    description: The address of the user's page.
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
