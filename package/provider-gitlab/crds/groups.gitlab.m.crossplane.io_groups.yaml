# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: groups.groups.gitlab.m.crossplane.io
spec:
  group: groups.gitlab.m.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: Group
    listKind: GroupList
    plural: groups
    singular: group
  scope: Namespaced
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
        description: >-
          A GitLab group or subgroup. Its external name is its numeric ID. It is not
          deleted while it holds projects or subgroups, unless `deleteContents` is true.
        properties:
          spec:
            description: What you want to exist, and how the provider is to manage it.
            properties:
              forProvider:
                description: The settings that the external resource should have.
                properties:
                  autoDevopsEnabled:
                    description: Runs the Auto DevOps pipeline in projects that have no pipeline of their own.
                    type: boolean
                  deleteContents:
                    description: >-
                      Lets the deletion of this object delete the group together with every project
                      and subgroup in it, whoever made them.
                    type: boolean
                  description:
                    description: The text at the top of the group's page, up to 500 characters.
                    type: string
                  emailsDisabled:
                    description: The opposite of `emailsEnabled`, which replaces it and decides if both are set.
                    type: boolean
                  emailsEnabled:
                    description: Lets GitLab send notifications about the group.
                    type: boolean
                  extraSharedRunnersMinutesLimit:
                    description: Compute minutes beyond the monthly quota. Only an administrator can set it.
                    format: int64
                    type: integer
                  fullPathToRemove:
                    description: "A safeguard for `permanentlyRemove`: if it is set, the group is removed at once only if this was its whole path."
                    type: string
                  lfsEnabled:
                    description: Allows Git LFS in the group's projects.
                    type: boolean
                  membershipLock:
                    description: Stops members from being added to the group's projects. It needs GitLab Premium.
                    type: boolean
                  mentionsDisabled:
                    description: Stops a mention of the group from notifying its members.
                    type: boolean
                  name:
                    description: The display name. A new group gets this object's name by default.
                    maxLength: 255
                    type: string
                  parentId:
                    description: >-
                      The numeric ID of the group to put this one in. Without it, or with 0, a
                      top-level group is created. The provider never moves a group.
                    format: int64
                    type: integer
                  parentIdRef:
                    description: Names the Group whose external name fills in `parentId`.
                    properties:
                      name:
                        description: The Group's name.
                        type: string
                      namespace:
                        description: Where to look for the Group. By default, in this object's namespace.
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
                  parentIdSelector:
                    description: Picks one Group by its labels, and records the choice in `parentIdRef`.
                    properties:
                      matchControllerRef:
                        description: Whether the Group must also share this object's controller, such as a composite.
                        type: boolean
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that the Group must all have.
                        type: object
                      namespace:
                        description: Where to look for the Group. By default, in this object's namespace.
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
                    type: object
                  path:
                    description: >-
                      The last part of the group's address, such as `payments`. Changing it renames
                      the group.
                    type: string
                  permanentlyRemove:
                    description: >-
                      Removes a deleted subgroup at once, with no time in which to restore it. GitLab
                      does not offer this for a top-level group.
                    type: boolean
                  projectCreationLevel:
                    description: "The least role that may create projects: `developer`, `maintainer`, `owner`, `administrator` or `noone`."
                    type: string
                  removeFinalizerOnPendingDeletion:
                    description: >-
                      Lets this object go as soon as GitLab has marked the group for deletion. By
                      default it stays until the group is gone, which can take weeks.
                    type: boolean
                  requestAccessEnabled:
                    description: Lets users ask to join.
                    type: boolean
                  requireTwoFactorAuthentication:
                    description: Makes every member set up two-factor authentication.
                    type: boolean
                  shareWithGroupLock:
                    description: Stops the group's projects from being shared with other groups.
                    type: boolean
                  sharedRunnersMinutesLimit:
                    description: The monthly quota of compute minutes. Only an administrator can set it.
                    format: int64
                    type: integer
                  sharedWithGroups:
                    description: >-
                      The groups whose members may use this one. If this is set, every other share is
                      removed.
                    items:
                      description: A group whose members may use this one.
                      properties:
                        expiresAt:
                          description: The day on which the share ends, in UTC.
                          format: date-time
                          type: string
                        groupAccessLevel:
                          description: "The highest role that its members get: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50 Owner."
                          format: int64
                          type: integer
                        groupId:
                          description: That group's numeric ID.
                          format: int64
                          type: integer
                        groupIdRef:
                          description: Names the Group whose external name fills in `groupId`.
                          properties:
                            name:
                              description: The Group's name.
                              type: string
                            namespace:
                              description: Where to look for the Group. By default, in this object's namespace.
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
                            namespace:
                              description: Where to look for the Group. By default, in this object's namespace.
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
                          type: object
                      required:
                      - groupAccessLevel
                      type: object
                    type: array
                  subgroupCreationLevel:
                    description: "The least role that may create subgroups: `maintainer` or `owner`."
                    type: string
                  twoFactorGracePeriod:
                    description: How many hours a member has to do that.
                    format: int64
                    type: integer
                  visibility:
                    description: "Who can see the group: `private`, `internal` or `public`."
                    type: string
                required:
                - path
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
                  kind: ClusterProviderConfig
                  name: default
                description: The provider config that says where and how to connect.
                properties:
                  kind:
                    description: "`ClusterProviderConfig`, or `ProviderConfig` for one in this object's namespace."
                    type: string
                  name:
                    description: The provider config's name.
                    type: string
                required:
                - kind
                - name
                type: object
              writeConnectionSecretToRef:
                description: The Secret that receives the connection details. Without it they are not kept.
                properties:
                  name:
                    description: The Secret's name, in this object's namespace.
                    type: string
                required:
                - name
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
                  avatarUrl:
                    description: The address of its picture.
                    type: string
                  createdAt:
                    description: When it was created.
                    format: date-time
                    type: string
                  customAttributes:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    items:
                      description: >-
                        An object that this provider never fills in. The schema keeps what another
                        provider stored in it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  fullName:
                    description: Its display name, after those of the groups above it.
                    type: string
                  fullPath:
                    description: Its whole path, such as `acme/payments`.
                    type: string
                  id:
                    description: Its numeric ID.
                    format: int64
                    type: integer
                  ignoredSettings:
                    additionalProperties:
                      type: string
                    description: >-
                      The settings that GitLab did not apply when they were sent. Each is sent again
                      only if it changes, here or in GitLab.
                    type: object
                  ldapAccess:
                    description: The role of that LDAP group's members.
                    format: int64
                    type: integer
                  ldapCn:
                    description: The LDAP group that it is linked to.
                    type: string
                  ldapGroupLinks:
                    description: Every link to an LDAP group.
                    items:
                      description: A link to an LDAP group.
                      properties:
                        cn:
                          description: The LDAP group's common name.
                          type: string
                        groupAccess:
                          description: The role of its members.
                          format: int64
                          type: integer
                        provider:
                          description: The LDAP server's name in GitLab.
                          type: string
                      type: object
                    type: array
                  markedForDeletionOn:
                    description: The day on which it was marked for deletion.
                    format: date-time
                    type: string
                  sharedWithGroups:
                    description: The groups whose members may use it.
                    items:
                      description: A group whose members may use this one.
                      properties:
                        expiresAt:
                          description: When the share ends.
                          format: date-time
                          type: string
                        groupAccessLevel:
                          description: The highest role that its members get.
                          format: int64
                          type: integer
                        groupFullPath:
                          description: Its whole path.
                          type: string
                        groupId:
                          description: Its numeric ID.
                          format: int64
                          type: integer
                        groupName:
                          description: Its display name.
                          type: string
                      type: object
                    type: array
                  statistics:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  webUrl:
                    description: The address of its page.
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
