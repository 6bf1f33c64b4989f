# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accesstokens.groups.gitlab.crossplane.io
spec:
  group: groups.gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: AccessToken
    listKind: AccessTokenList
    plural: accesstokens
    singular: accesstoken
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.tokenRenewAt
      name: TOKEN-RENEW-AT
      type: string
    - jsonPath: .status.atProvider.tokenExpiresAt
      name: TOKEN-EXPIRES-AT
      type: string
    - jsonPath: .status.renewAt
      name: RENEW-AT
      type: string
    - jsonPath: .status.atProvider.expiresAt
      name: EXPIRES-AT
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
          An access token for a GitLab group or project. A token cannot be edited, so a
          renewal or a change of the spec creates a successor, and the old token is revoked
          after an overlap.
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
                    description: "The bot's role: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50 Owner. The default is 40, and a successor keeps the role."
                    format: int64
                    type: integer
                  description:
                    description: What the token is for. GitLab keeps this from version 17.7.
                    type: string
                  expiresAt:
                    description: "When the token stops working for good: it is not renewed. An access token stops at the start of this day, in UTC."
                    format: date-time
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
                  name:
                    description: The name of the token, and of the bot user that GitLab makes for it.
                    type: string
                  renewBeforeDays:
                    description: >-
                      How many days before its expiry a token gets its successor. By default, that
                      happens after two thirds of its life.
                    format: int64
                    minimum: 1
                    type: integer
                  renewalPeriodDays:
                    description: How many days each token lives. A successor is published before it expires.
                    format: int64
                    minimum: 1
                    type: integer
                  scopes:
                    description: What the token may be used for, such as `read_api` or `write_repository`.
                    items:
                      type: string
                    type: array
                required:
                - name
                - scopes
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
                description: >-
                  The Secret that receives the token, under the key `token`, and any other
                  connection details. Nothing is created without it, because the token is shown only once.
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
                    description: Its bot's role.
                    format: int64
                    type: integer
                  active:
                    description: Whether it works.
                    type: boolean
                  createdAt:
                    description: When it was created.
                    format: date-time
                    type: string
                  description:
                    description: Its description.
                    type: string
                  expiresAt:
                    description: When it stops working.
                    format: date-time
                    type: string
                  id:
                    description: Its numeric ID.
                    format: int64
                    type: integer
                  name:
                    description: Its name.
                    type: string
                  owner:
                    description: Where it is, such as `group/7`.
                    type: string
                  revoked:
                    description: Whether it has been revoked.
                    type: boolean
                  scopes:
                    description: What it may be used for.
                    items:
                      type: string
                    type: array
                  tokenCreatedAt:
                    description: When the current token was issued.
                    format: date-time
                    type: string
                  tokenExpiresAt:
                    description: When the current token stops working, if it ever does.
                    format: date-time
                    type: string
                  userId:
                    description: The numeric ID of its bot.
                    format: int64
                    type: integer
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
              lastHandledRotateAt:
                description: >-
                  The last value of the annotation `longeron.dev/rotate-requested-at` that the
                  provider has answered.
                type: string
              observedGeneration:
                description: The `metadata.generation` that the provider last acted on.
                format: int64
                type: integer
              renewAt:
                description: The same as `tokenRenewAt`.
                format: date-time
                type: string
              reported:
                description: The conditions and Events that the last observation gave.
                items:
                  type: string
                type: array
              tokenRenewAt:
                description: When the provider will replace the token.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.forProvider
          message: make renewBeforeDays less than renewalPeriodDays
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) ||
            (!has(self.spec.forProvider.renewBeforeDays) || !has(self.spec.forProvider.renewalPeriodDays) ||
            self.spec.forProvider.renewBeforeDays < self.spec.forProvider.renewalPeriodDays)
        - fieldPath: .spec.forProvider
          message: make renewBeforeDays less than renewalPeriodDays
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || (!has(self.spec.forProvider.renewBeforeDays) ||
            !has(self.spec.forProvider.renewalPeriodDays) || self.spec.forProvider.renewBeforeDays <
            self.spec.forProvider.renewalPeriodDays)) || !(oldSelf.spec.managementPolicies ==
            ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            (!has(oldSelf.spec.forProvider.renewBeforeDays) ||
            !has(oldSelf.spec.forProvider.renewalPeriodDays) || oldSelf.spec.forProvider.renewBeforeDays <
            oldSelf.spec.forProvider.renewalPeriodDays))
        - fieldPath: .spec.forProvider
          message: set at most one of expiresAt, renewalPeriodDays
          rule: "has(self.status) || self.spec.managementPolicies == ['Observe'] || !has(self.spec) || !has(self.spec.forProvider) || ((((has(self.spec.forProvider.expiresAt))) ? 1 : 0) + (((has(self.spec.forProvider.renewalPeriodDays))) ? 1 : 0) <= 1)"
        - fieldPath: .spec.forProvider
          message: set at most one of expiresAt, renewalPeriodDays
          rule: "(self.spec.managementPolicies == ['Observe'] || !has(self.spec) || !has(self.spec.forProvider) || ((((has(self.spec.forProvider.expiresAt))) ? 1 : 0) + (((has(self.spec.forProvider.renewalPeriodDays))) ? 1 : 0) <= 1)) || !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) || ((((has(oldSelf.spec.forProvider.expiresAt))) ? 1 : 0) + (((has(oldSelf.spec.forProvider.renewalPeriodDays))) ? 1 : 0) <= 1))"
        - fieldPath: .spec.forProvider
          message: "renewBeforeDays needs renewalPeriodDays: set both, or remove renewBeforeDays"
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) ||
            (!((has(self.spec.forProvider.renewBeforeDays))) || ((has(self.spec.forProvider.renewalPeriodDays))))
        - fieldPath: .spec.forProvider
          message: "renewBeforeDays needs renewalPeriodDays: set both, or remove renewBeforeDays"
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || (!((has(self.spec.forProvider.renewBeforeDays))) ||
            ((has(self.spec.forProvider.renewalPeriodDays))))) || !(oldSelf.spec.managementPolicies ==
            ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            (!((has(oldSelf.spec.forProvider.renewBeforeDays))) ||
            ((has(oldSelf.spec.forProvider.renewalPeriodDays)))))
    served: true
    storage: true
    subresources:
      status: {}
