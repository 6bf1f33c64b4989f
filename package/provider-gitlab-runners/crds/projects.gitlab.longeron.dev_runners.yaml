# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runners.projects.gitlab.longeron.dev
spec:
  group: projects.gitlab.longeron.dev
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: Runner
    listKind: RunnerList
    plural: runners
    singular: runner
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
          A GitLab CI runner for one project. Its connection Secret holds a token, which
          is replaced before it expires.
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
                    description: "`ref_protected` keeps the runner to jobs on protected branches and tags; `not_protected` allows any."
                    enum:
                    - not_protected
                    - ref_protected
                    type: string
                  description:
                    description: >-
                      The text that GitLab shows beside the runner, up to 1024 characters. `""`
                      clears it.
                    type: string
                  locked:
                    description: >-
                      Keeps a project runner from being enabled in more projects. It has no effect on
                      other runners.
                    type: boolean
                  maintenanceNote:
                    description: >-
                      A note for those who administer the runner, up to 1024 characters. `""` clears
                      it.
                    type: string
                  maximumTimeout:
                    description: "The longest that a job may run, in seconds: at least 600. `0` removes the limit."
                    format: int64
                    type: integer
                  paused:
                    description: Stops the runner from taking new jobs. Jobs under way finish.
                    type: boolean
                  projectId:
                    description: >-
                      The numeric ID of the project that owns the runner, in which the credential
                      needs the Maintainer role. A runner cannot move to another project.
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
                  projectPath:
                    description: "The project's whole path, such as `team/sub/app`, in place of `projectId`: give only one of the two. Case does not matter. To look it up, the credential needs the scope `read_api` or `api`."
                    type: string
                  runUntagged:
                    description: >-
                      Lets the runner take jobs that have no tags, as a new runner does. If false, it
                      needs at least one tag.
                    type: boolean
                  tagList:
                    description: >-
                      Up to 50 tags. The runner takes a job only if it has every tag of that job.
                      Case matters and order does not; a comma separates two tags. `[]` removes them all.
                    items:
                      type: string
                    type: array
                  tokenRenewBeforeDays:
                    description: >-
                      How many days before its expiry the token is replaced. If this is left out, or
                      is as long as the token's whole life, that happens after two thirds of the life.
                      A token that never expires is not replaced.
                    format: int64
                    minimum: 1
                    type: integer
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
                    description: "`ref_protected` if it serves only protected branches and tags, otherwise `not_protected`."
                    type: string
                  contactedAt:
                    description: >-
                      When an agent last used its token. While the runner is online it lags by up to
                      a day, to save writes.
                    format: date-time
                    type: string
                  description:
                    description: The text that GitLab shows beside it.
                    type: string
                  id:
                    description: The runner's ID in GitLab.
                    format: int64
                    type: integer
                  isShared:
                    description: Whether it serves the whole GitLab instance.
                    type: boolean
                  locked:
                    description: Whether it is kept from being enabled in more projects.
                    type: boolean
                  maintenanceNote:
                    description: >-
                      The note for its administrators. GitLab hides it from a credential that may not
                      edit the runner.
                    type: string
                  maximumTimeout:
                    description: The longest that a job may run, in seconds, if there is a limit.
                    format: int64
                    type: integer
                  name:
                    description: The name that its agent reported, if any.
                    type: string
                  online:
                    description: Whether an agent has used its token in the last two hours.
                    type: boolean
                  paused:
                    description: Whether it is kept from taking new jobs.
                    type: boolean
                  projects:
                    description: The projects that use the runner, among those that the credential belongs to.
                    items:
                      description: A project that uses the runner.
                      properties:
                        id:
                          description: Its numeric ID.
                          format: int64
                          type: integer
                        name:
                          description: Its display name.
                          type: string
                        name_with_namespace:
                          description: Its display name, after those of its groups.
                          type: string
                        path:
                          description: The last part of its path, such as `app`.
                          type: string
                        path_with_namespace:
                          description: Its whole path, such as `team/app`.
                          type: string
                      type: object
                    type: array
                  runUntagged:
                    description: Whether it takes jobs that have no tags.
                    type: boolean
                  runnerType:
                    description: "`project_type`, `group_type` or `instance_type`."
                    type: string
                  status:
                    description: "GitLab's summary: `never_contacted`, `online`, `offline`, `paused` or `stale`."
                    type: string
                  tagList:
                    description: Its tags, sorted.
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
          message: "name the project: set projectPath, projectId, projectIdRef or projectIdSelector"
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || (has(self.spec.forProvider.projectId) ||
            has(self.spec.forProvider.projectIdRef) ||
            has(self.spec.forProvider.projectIdSelector) || (has(self.spec.forProvider.projectPath) &&
            self.spec.forProvider.projectPath != ''))
        - fieldPath: .spec.forProvider
          message: "name the project: set projectPath, projectId, projectIdRef or projectIdSelector"
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || (has(self.spec.forProvider.projectId) ||
            has(self.spec.forProvider.projectIdRef) || has(self.spec.forProvider.projectIdSelector) ||
            (has(self.spec.forProvider.projectPath) && self.spec.forProvider.projectPath != ''))) ||
            !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) ||
            !has(oldSelf.spec.forProvider) || (has(oldSelf.spec.forProvider.projectId) ||
            has(oldSelf.spec.forProvider.projectIdRef) || has(oldSelf.spec.forProvider.projectIdSelector)
            || (has(oldSelf.spec.forProvider.projectPath) &&
            oldSelf.spec.forProvider.projectPath != '')))
        - fieldPath: .spec.forProvider
          message: "projectPath cannot be set together with projectId, projectIdRef or projectIdSelector: remove one"
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || (!(has(self.spec.forProvider.projectId) ||
            has(self.spec.forProvider.projectIdRef) ||
            has(self.spec.forProvider.projectIdSelector)) || !(has(self.spec.forProvider.projectPath) &&
            self.spec.forProvider.projectPath != ''))
        - fieldPath: .spec.forProvider
          message: "projectPath cannot be set together with projectId, projectIdRef or projectIdSelector: remove one"
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || (!(has(self.spec.forProvider.projectId) ||
            has(self.spec.forProvider.projectIdRef) || has(self.spec.forProvider.projectIdSelector)) ||
            !(has(self.spec.forProvider.projectPath) && self.spec.forProvider.projectPath != ''))) ||
            !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) ||
            !has(oldSelf.spec.forProvider) || (!(has(oldSelf.spec.forProvider.projectId) ||
            has(oldSelf.spec.forProvider.projectIdRef) ||
            has(oldSelf.spec.forProvider.projectIdSelector)) || !(has(oldSelf.spec.forProvider.projectPath) &&
            oldSelf.spec.forProvider.projectPath != '')))
        - fieldPath: .spec.forProvider.description
          message: shorten it to at most 1024 characters
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.description) ||
            (size(self.spec.forProvider.description) <= 1024)
        - fieldPath: .spec.forProvider.description
          message: shorten it to at most 1024 characters
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.description) ||
            (size(self.spec.forProvider.description) <= 1024)) || !(oldSelf.spec.managementPolicies ==
            ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.description) || (size(oldSelf.spec.forProvider.description) <= 1024))
        - fieldPath: .spec.forProvider.maintenanceNote
          message: shorten it to at most 1024 characters
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.maintenanceNote)
            || (size(self.spec.forProvider.maintenanceNote) <= 1024)
        - fieldPath: .spec.forProvider.maintenanceNote
          message: shorten it to at most 1024 characters
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.maintenanceNote) ||
            (size(self.spec.forProvider.maintenanceNote) <= 1024)) || !(oldSelf.spec.managementPolicies ==
            ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.maintenanceNote) ||
            (size(oldSelf.spec.forProvider.maintenanceNote) <= 1024))
        - fieldPath: .spec.forProvider.maximumTimeout
          message: give 600 to 2147483647 seconds, or 0 for no limit
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.maximumTimeout)
            || (self.spec.forProvider.maximumTimeout == 0 ||
            (self.spec.forProvider.maximumTimeout >= 600 && self.spec.forProvider.maximumTimeout <= 2147483647))
        - fieldPath: .spec.forProvider.maximumTimeout
          message: give 600 to 2147483647 seconds, or 0 for no limit
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.maximumTimeout) ||
            (self.spec.forProvider.maximumTimeout == 0 || (self.spec.forProvider.maximumTimeout >= 600 &&
            self.spec.forProvider.maximumTimeout <= 2147483647))) ||
            !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.maximumTimeout) ||
            (oldSelf.spec.forProvider.maximumTimeout == 0 || (oldSelf.spec.forProvider.maximumTimeout >= 600 &&
            oldSelf.spec.forProvider.maximumTimeout <= 2147483647)))
        - fieldPath: .spec.forProvider.projectId
          message: give the ID that GitLab shows, which is 1 or more
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.projectId) ||
            (self.spec.forProvider.projectId >= 1)
        - fieldPath: .spec.forProvider.projectId
          message: give the ID that GitLab shows, which is 1 or more
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.projectId) ||
            (self.spec.forProvider.projectId >= 1)) || !(oldSelf.spec.managementPolicies == ['Observe'] ||
            !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.projectId) || (oldSelf.spec.forProvider.projectId >= 1))
        - fieldPath: .spec.forProvider.projectPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (!self.spec.forProvider.projectPath.contains(':') &&
            !self.spec.forProvider.projectPath.contains('@'))
        - fieldPath: .spec.forProvider.projectPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (!self.spec.forProvider.projectPath.contains(':') &&
            !self.spec.forProvider.projectPath.contains('@'))) || !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) ||
            !has(oldSelf.spec.forProvider) || !has(oldSelf.spec.forProvider.projectPath) ||
            (!oldSelf.spec.forProvider.projectPath.contains(':') &&
            !oldSelf.spec.forProvider.projectPath.contains('@')))
        - fieldPath: .spec.forProvider.projectPath
          message: remove .git from the end of the path
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (!self.spec.forProvider.projectPath.endsWith('.git'))
        - fieldPath: .spec.forProvider.projectPath
          message: remove .git from the end of the path
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (!self.spec.forProvider.projectPath.endsWith('.git'))) || !(oldSelf.spec.managementPolicies ==
            ['Observe'] || !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.projectPath) ||
            (!oldSelf.spec.forProvider.projectPath.endsWith('.git')))
        - fieldPath: .spec.forProvider.projectPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (size(self.spec.forProvider.projectPath) <= 1024 &&
            !self.spec.forProvider.projectPath.startsWith('/') && !self.spec.forProvider.projectPath.endsWith('/') &&
            !self.spec.forProvider.projectPath.contains('//') &&
            !self.spec.forProvider.projectPath.contains(' '))
        - fieldPath: .spec.forProvider.projectPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.projectPath) ||
            (size(self.spec.forProvider.projectPath) <= 1024 &&
            !self.spec.forProvider.projectPath.startsWith('/') && !self.spec.forProvider.projectPath.endsWith('/') &&
            !self.spec.forProvider.projectPath.contains('//') && !self.spec.forProvider.projectPath.contains(' ')))
            || !(oldSelf.spec.managementPolicies == ['Observe'] || !has(oldSelf.spec) ||
            !has(oldSelf.spec.forProvider) || !has(oldSelf.spec.forProvider.projectPath) ||
            (size(oldSelf.spec.forProvider.projectPath) <= 1024 &&
            !oldSelf.spec.forProvider.projectPath.startsWith('/') && !oldSelf.spec.forProvider.projectPath.endsWith('/') &&
            !oldSelf.spec.forProvider.projectPath.contains('//') &&
            !oldSelf.spec.forProvider.projectPath.contains(' ')))
        - fieldPath: .spec.forProvider.tagList
          message: shorten it to at most 1000 entries, with at most 50 different tags
          rule: >-
            has(self.status) || self.spec.managementPolicies == ['Observe'] ||
            !has(self.spec) || !has(self.spec.forProvider) || !has(self.spec.forProvider.tagList) ||
            (size(self.spec.forProvider.tagList) <= 1000)
        - fieldPath: .spec.forProvider.tagList
          message: shorten it to at most 1000 entries, with at most 50 different tags
          rule: >-
            (self.spec.managementPolicies == ['Observe'] || !has(self.spec) ||
            !has(self.spec.forProvider) || !has(self.spec.forProvider.tagList) ||
            (size(self.spec.forProvider.tagList) <= 1000)) || !(oldSelf.spec.managementPolicies == ['Observe'] ||
            !has(oldSelf.spec) || !has(oldSelf.spec.forProvider) ||
            !has(oldSelf.spec.forProvider.tagList) || (size(oldSelf.spec.forProvider.tagList) <= 1000))
    served: true
    storage: true
    subresources:
      status: {}
