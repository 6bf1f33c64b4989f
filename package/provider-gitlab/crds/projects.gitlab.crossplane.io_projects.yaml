# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: projects.projects.gitlab.crossplane.io
spec:
  group: projects.gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - gitlab
    kind: Project
    listKind: ProjectList
    plural: projects
    singular: project
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.atProvider.pathWithNamespace
      name: PATH WITH NAMESPACE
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
          A GitLab project. Its external name is its numeric ID. Deleting this object
          deletes the project with its repository, unless the object's policies say otherwise.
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
                  allowMergeOnSkippedPipeline:
                    description: Counts a skipped pipeline as passed.
                    type: boolean
                  approvalsBeforeMerge:
                    description: How many approvals a merge request needs. It needs GitLab Premium.
                    format: int64
                    type: integer
                  autoCancelPendingPipelines:
                    description: "`enabled` cancels a pipeline when a newer one makes it needless; `disabled` does not."
                    type: string
                  autoDevopsDeployStrategy:
                    description: "How that pipeline deploys: `continuous`, `manual` or `timed_incremental`."
                    type: string
                  autoDevopsEnabled:
                    description: Runs the Auto DevOps pipeline if the project has none of its own.
                    type: boolean
                  autocloseReferencedIssues:
                    description: Closes an issue when a commit that says so reaches the default branch.
                    type: boolean
                  buildCoverageRegex:
                    description: >-
                      GitLab no longer has this setting, so a value is reported in the condition
                      `SettingsApplied`.
                    type: string
                  buildGitStrategy:
                    description: Whether a job reuses its checkout (`fetch`) or starts afresh (`clone`).
                    enum:
                    - fetch
                    - clone
                    type: string
                  buildTimeout:
                    description: "The longest that a job may run, in seconds: at least 600."
                    format: int64
                    type: integer
                  buildsAccessLevel:
                    description: "Who can use CI/CD: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  ciConfigPath:
                    description: Where the pipeline is defined, if not in `.gitlab-ci.yml`.
                    type: string
                  ciDefaultGitDepth:
                    description: How many commits a job fetches. 0 means all.
                    format: int64
                    type: integer
                  ciForwardDeploymentEnabled:
                    description: Refuses a deployment that is older than the one in place.
                    type: boolean
                  containerExpirationPolicyAttributes:
                    description: Which container images GitLab deletes.
                    properties:
                      cadence:
                        description: "How often it runs: `1d`, `7d`, `14d`, `1month` or `3month`."
                        type: string
                      enabled:
                        description: Turns the clean-up on.
                        type: boolean
                      keepN:
                        description: How many tags of each image it always keeps.
                        format: int64
                        type: integer
                      nameRegexDelete:
                        description: The tags that may go.
                        type: string
                      nameRegexKeep:
                        description: The tags that always stay.
                        type: string
                      name_regex:
                        description: An old name for `nameRegexDelete`, which decides if both are set.
                        type: string
                      olderThan:
                        description: How old a tag must be for it to go, such as `30d`.
                        type: string
                    type: object
                  containerRegistryAccessLevel:
                    description: "Who can use the container registry: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  containerRegistryEnabled:
                    description: An old form of `containerRegistryAccessLevel`, which decides if both are set.
                    type: boolean
                  defaultBranch:
                    description: >-
                      The branch that GitLab shows and merges into. While the repository is empty,
                      this waits for the first push.
                    type: string
                  description:
                    description: The text on the project's page.
                    type: string
                  emailsDisabled:
                    description: Stops GitLab from sending notifications about the project.
                    type: boolean
                  externalAuthorizationClassificationLabel:
                    description: >-
                      The label that an external authorisation service is asked about. It needs
                      GitLab Premium.
                    type: string
                  forkingAccessLevel:
                    description: "Who can use forks: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  groupWithProjectTemplatesId:
                    description: The numeric ID of the group that has the template.
                    format: int64
                    type: integer
                  importUrl:
                    description: >-
                      The Git repository that a new project is copied from, and that a mirror pulls
                      from. Use `importUrlSecretRef` if it holds a password.
                    type: string
                  importUrlSecretRef:
                    description: The Secret key that holds such an address. It takes the place of `importUrl`.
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
                  initializeWithReadme:
                    description: Gives a new project a first commit, with a README.
                    type: boolean
                  issuesAccessLevel:
                    description: "Who can use issues: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  issuesTemplate:
                    description: The text that a new issue starts with. It needs GitLab Premium.
                    type: string
                  lfsEnabled:
                    description: Allows Git LFS.
                    type: boolean
                  mergeMethod:
                    description: "How changes are merged: `merge`, `rebase_merge` or `ff`."
                    type: string
                  mergePipelinesEnabled:
                    description: >-
                      Runs a merge request's pipeline on the result of the merge. It needs GitLab
                      Premium.
                    type: boolean
                  mergeRequestsAccessLevel:
                    description: "Who can use merge requests: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  mergeRequestsTemplate:
                    description: The text that a new merge request starts with. It needs GitLab Premium.
                    type: string
                  mergeTrainsEnabled:
                    description: Queues merges, and tests each after those before it. It needs GitLab Premium.
                    type: boolean
                  mergeTrainsSkipTrainAllowed:
                    description: Lets a merge pass that queue. It needs GitLab Premium.
                    type: boolean
                  mirror:
                    description: Keeps pulling from that repository. It needs GitLab Premium.
                    type: boolean
                  mirrorOverwritesDivergedBranches:
                    description: Lets the mirror overwrite a branch that has diverged.
                    type: boolean
                  mirrorTriggerBuilds:
                    description: Runs pipelines, as the mirror's user, for what the mirror pulls.
                    type: boolean
                  mirrorUserId:
                    description: >-
                      The numeric ID of the user that the mirror acts as. Only an administrator can
                      choose another user.
                    format: int64
                    type: integer
                  name:
                    description: The display name. A new project gets this object's name by default.
                    maxLength: 255
                    type: string
                  namespaceId:
                    description: >-
                      The numeric ID of the group to put the project in. Without it, the project
                      belongs to the credential's user. The provider never moves a project.
                    format: int64
                    type: integer
                  namespaceIdRef:
                    description: Names the Group whose external name fills in `namespaceId`.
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
                  namespaceIdSelector:
                    description: Picks one Group by its labels, and records the choice in `namespaceIdRef`.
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
                  onlyAllowMergeIfAllDiscussionsAreResolved:
                    description: Refuses to merge while a thread is open.
                    type: boolean
                  onlyAllowMergeIfPipelineSucceeds:
                    description: Refuses to merge until the pipeline has passed.
                    type: boolean
                  onlyMirrorProtectedBranches:
                    description: Mirrors protected branches alone.
                    type: boolean
                  operationsAccessLevel:
                    description: >-
                      GitLab no longer has this setting, so a value is reported in the condition
                      `SettingsApplied`.
                    type: string
                  packagesEnabled:
                    description: Turns on the package registry.
                    type: boolean
                  pagesAccessLevel:
                    description: "Who can see the project's site: `disabled`, `private`, `enabled` or `public`."
                    type: string
                  path:
                    description: >-
                      The last part of the project's address, such as `api`. By default GitLab makes
                      it from the name. Changing it renames the project.
                    type: string
                  permanentlyRemove:
                    description: Removes a deleted project at once, with no time in which to restore it.
                    type: boolean
                  printingMergeRequestLinkEnabled:
                    description: Prints a link to the merge request after a push.
                    type: boolean
                  publicBuilds:
                    description: An old name for `publicJobs`, which decides if both are set.
                    type: boolean
                  publicJobs:
                    description: Shows jobs' logs and artifacts to all who see the project.
                    type: boolean
                  pushRules:
                    description: What a push must satisfy. It needs GitLab Premium.
                    properties:
                      authorEmailRegex:
                        description: What each author's address must match.
                        type: string
                      branchNameRegex:
                        description: What each branch's name must match.
                        type: string
                      commitCommitterCheck:
                        description: The committer's address must be a verified one of the user who pushes.
                        type: boolean
                      commitCommitterNameCheck:
                        description: The author's name must be that of the user who pushes.
                        type: boolean
                      commitMessageNegativeRegex:
                        description: What no commit's message may match.
                        type: string
                      commitMessageRegex:
                        description: What each commit's message must match.
                        type: string
                      denyDeleteTag:
                        description: A push may not delete a tag.
                        type: boolean
                      fileNameRegex:
                        description: What no file's name may match.
                        type: string
                      maxFileSize:
                        description: The largest file, in megabytes. 0 means no limit.
                        format: int64
                        type: integer
                      memberCheck:
                        description: Each author must be a GitLab user.
                        type: boolean
                      preventSecrets:
                        description: Files whose names suggest a secret are refused.
                        type: boolean
                      rejectNonDcoCommits:
                        description: Each commit needs a `Signed-off-by` line.
                        type: boolean
                      rejectUnsignedCommits:
                        description: Each commit must be signed.
                        type: boolean
                    type: object
                  removeFinalizerOnPendingDeletion:
                    description: >-
                      Lets this object go as soon as GitLab has marked the project for deletion. By
                      default it stays until the project is gone, which can take weeks.
                    type: boolean
                  removeSourceBranchAfterMerge:
                    description: Has new merge requests delete their branch by default.
                    type: boolean
                  repositoryAccessLevel:
                    description: "Who can use the repository: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  requestAccessEnabled:
                    description: Lets users ask to join.
                    type: boolean
                  resolveOutdatedDiffDiscussions:
                    description: Resolves a thread when a push changes the lines that it is about.
                    type: boolean
                  serviceDeskEnabled:
                    description: Lets people open issues by email.
                    type: boolean
                  sharedRunnersEnabled:
                    description: Lets the instance's runners take the project's jobs.
                    type: boolean
                  snippetsAccessLevel:
                    description: "Who can use snippets: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
                  suggestionCommitMessage:
                    description: The message of a commit that applies a reviewer's suggestion.
                    type: string
                  tagList:
                    description: An old name for `topics`, which decides if both are set.
                    items:
                      type: string
                    type: array
                  templateName:
                    description: The template that a new project is copied from.
                    type: string
                  templateProjectId:
                    description: The numeric ID of such a template, in place of `templateName`.
                    format: int64
                    type: integer
                  topics:
                    description: The labels by which the project is found. Order and case do not matter.
                    items:
                      type: string
                    type: array
                  useCustomTemplate:
                    description: >-
                      Takes the template from the instance's or a group's own. It needs GitLab
                      Premium.
                    type: boolean
                  visibility:
                    description: "Who can see the project: `private`, `internal` or `public`."
                    type: string
                  wikiAccessLevel:
                    description: "Who can use the wiki: `disabled`, `private` for members, or `enabled` for all who see the project."
                    type: string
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
                  archived:
                    description: Whether it is read-only.
                    type: boolean
                  avatarUrl:
                    description: The address of its picture.
                    type: string
                  buildsAccessLevel:
                    description: Who can use CI/CD.
                    type: string
                  complianceFrameworks:
                    description: The compliance frameworks that apply to it.
                    items:
                      type: string
                    type: array
                  containerExpirationPolicy:
                    description: Which container images GitLab deletes.
                    properties:
                      cadence:
                        description: How often it runs.
                        type: string
                      enabled:
                        description: Whether the clean-up is on.
                        type: boolean
                      keepN:
                        description: How many tags of each image it always keeps.
                        format: int64
                        type: integer
                      nameRegexDelete:
                        description: The tags that may go.
                        type: string
                      nameRegexKeep:
                        description: The tags that always stay.
                        type: string
                      nextRunAt:
                        description: When it next runs.
                        format: date-time
                        type: string
                      olderThan:
                        description: How old a tag must be for it to go.
                        type: string
                    type: object
                  createdAt:
                    description: When it was created.
                    format: date-time
                    type: string
                  creatorId:
                    description: The numeric ID of the user who created it.
                    format: int64
                    type: integer
                  customAttributes:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    items:
                      description: >-
                        An object that this provider never fills in. The schema keeps what another
                        provider stored in it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  emptyRepo:
                    description: Whether its repository has no commits.
                    type: boolean
                  forkedFromProject:
                    description: The project that it is a fork of.
                    properties:
                      HTTPURLToRepo:
                        description: The address to clone it from over HTTP.
                        type: string
                      ID:
                        description: Its numeric ID.
                        format: int64
                        type: integer
                      name:
                        description: Its display name.
                        type: string
                      nameWithNamespace:
                        description: Its display name, after those of its groups.
                        type: string
                      path:
                        description: The last part of its path.
                        type: string
                      pathWithNamespace:
                        description: Its whole path.
                        type: string
                      webURL:
                        description: The address of its page.
                        type: string
                    type: object
                  forksCount:
                    description: How many forks it has.
                    format: int64
                    type: integer
                  httpUrlToRepo:
                    description: The address to clone it from over HTTP.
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
                  importError:
                    description: Why that copy failed.
                    type: string
                  importStatus:
                    description: How far the copy from `importUrl` or a template has come.
                    type: string
                  issuesAccessLevel:
                    description: Who can use issues.
                    type: string
                  issuesEnabled:
                    description: Whether the credential can use issues.
                    type: boolean
                  jobsEnabled:
                    description: Whether the credential can use CI/CD.
                    type: boolean
                  lastActivityAt:
                    description: When it was last worked on, to within an hour.
                    format: date-time
                    type: string
                  license:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  licenseUrl:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    type: string
                  links:
                    description: Its addresses in GitLab's API.
                    properties:
                      events:
                        description: Its events.
                        type: string
                      issues:
                        description: Its issues.
                        type: string
                      labels:
                        description: Its labels.
                        type: string
                      members:
                        description: Its members.
                        type: string
                      mergeRequests:
                        description: Its merge requests.
                        type: string
                      repoBranches:
                        description: Its branches.
                        type: string
                      self:
                        description: The project itself.
                        type: string
                    type: object
                  markedForDeletionAt:
                    description: The same as `markedForDeletionOn`.
                    format: date-time
                    type: string
                  markedForDeletionOn:
                    description: The day on which it was marked for deletion.
                    format: date-time
                    type: string
                  mergePipelinesEnabled:
                    description: Whether pipelines run on the result of a merge.
                    type: boolean
                  mergeRequestsAccessLevel:
                    description: Who can use merge requests.
                    type: string
                  mergeRequestsEnabled:
                    description: Whether the credential can use merge requests.
                    type: boolean
                  mergeTrainsEnabled:
                    description: Whether merges are queued.
                    type: boolean
                  mergeTrainsSkipTrainAllowed:
                    description: Whether a merge may pass that queue.
                    type: boolean
                  nameWithNamespace:
                    description: Its display name, after those of its groups.
                    type: string
                  namespace:
                    description: The group or user that it belongs to.
                    properties:
                      ID:
                        description: Its numeric ID.
                        format: int64
                        type: integer
                      avatarURL:
                        description: The address of its picture.
                        type: string
                      fullPath:
                        description: Its whole path.
                        type: string
                      kind:
                        description: "`group` or `user`."
                        type: string
                      name:
                        description: Its display name.
                        type: string
                      path:
                        description: The last part of its path.
                        type: string
                      webURL:
                        description: The address of its page.
                        type: string
                    type: object
                  openIssuesCount:
                    description: How many of its issues are open.
                    format: int64
                    type: integer
                  owner:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  pathWithNamespace:
                    description: Its whole path, such as `acme/payments/api`.
                    type: string
                  permissions:
                    description: The roles of the credential's user.
                    properties:
                      groupAccess:
                        description: In its group.
                        properties:
                          accessLevel:
                            description: The role's number.
                            format: int64
                            type: integer
                          notificationLevel:
                            description: The number of the user's setting for notifications.
                            format: int64
                            type: integer
                        type: object
                      projectAccess:
                        description: In the project itself.
                        properties:
                          accessLevel:
                            description: The role's number.
                            format: int64
                            type: integer
                          notificationLevel:
                            description: The number of the user's setting for notifications.
                            format: int64
                            type: integer
                        type: object
                    type: object
                  public:
                    description: Whether anyone can see it.
                    type: boolean
                  readmeUrl:
                    description: The address of its README.
                    type: string
                  serviceDeskAddress:
                    description: The email address that opens issues.
                    type: string
                  sharedWithGroups:
                    description: The groups whose members may use it.
                    items:
                      description: A group whose members may use a project.
                      properties:
                        groupAccessLevel:
                          description: The highest role that its members get.
                          format: int64
                          type: integer
                        groupID:
                          description: Its numeric ID.
                          format: int64
                          type: integer
                        groupName:
                          description: Its display name.
                          type: string
                      type: object
                    type: array
                  snippetsAccessLevel:
                    description: Who can use snippets.
                    type: string
                  snippetsEnabled:
                    description: Whether the credential can use snippets.
                    type: boolean
                  sshUrlToRepo:
                    description: The address to clone it from over SSH.
                    type: string
                  starCount:
                    description: How many users have starred it.
                    format: int64
                    type: integer
                  statistics:
                    description: Kept for objects from crossplane-contrib/provider-gitlab. It is never filled in.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  webUrl:
                    description: The address of its page.
                    type: string
                  wikiAccessLevel:
                    description: Who can use the wiki.
                    type: string
                  wikiEnabled:
                    description: Whether the credential can use the wiki.
                    type: boolean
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
