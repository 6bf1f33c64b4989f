# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: xrunnerpools.runners.longeron.dev
spec:
  group: runners.longeron.dev
  names:
    categories:
    - composite
    kind: XRunnerPool
    listKind: XRunnerPoolList
    plural: xrunnerpools
    singular: xrunnerpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.runnerName
      name: RUNNER
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A GitLab CI runner for a project or group, its token and, if asked for, the
          pods that run its jobs.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: >-
              The runner's project or group, and its settings. A setting that is left out is
              left alone in GitLab.
            properties:
              accessLevel:
                description: "`ref_protected` keeps the runner to jobs on protected branches and tags; `not_protected` allows any."
                enum:
                - not_protected
                - ref_protected
                type: string
              cacheSecretRef:
                description: "A Secret with the credentials of the cache that `config` describes. Its keys are those of GitLab's chart: `accesskey` and `secretkey`, `gcs-access-id` and `gcs-private-key`, `gcs-application-credentials-file`, or `azure-account-name` and `azure-account-key`."
                properties:
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              claimRef:
                description: The claim that it is bound to.
                properties:
                  apiVersion:
                    description: Its group and version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace.
                    type: string
                required:
                - apiVersion
                - kind
                - namespace
                - name
                type: object
              config:
                description: >-
                  Your own `config.toml`, with at most one `[[runners]]`. It is merged over the
                  defaults. It cannot set the URL, the token or `listen_address`.
                maxLength: 65536
                type: string
              description:
                description: >-
                  The text that GitLab shows beside the runner, up to 1024 characters. `""`
                  clears it.
                type: string
              docker:
                description: >-
                  Gives each job a Docker daemon. That takes a privileged container, with which a
                  job can take over its node.
                type: boolean
              evictBusyPods:
                description: >-
                  Lets a node drain evict pods that run a job. By default the drain waits for the
                  job.
                type: boolean
              groupId:
                description: The numeric ID of the group that gets the runner, in place of a project.
                format: int64
                minimum: 1
                type: integer
              groupPath:
                description: The group's whole path, such as `team/sub`, in place of `groupId`.
                maxLength: 1024
                minLength: 1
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
              maxRunners:
                description: >-
                  The most pods that may exist at once. The pods are then an
                  `AutoscalingRunnerSet`.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              maximumTimeout:
                description: "The longest that a job may run, in seconds: at least 600. `0` removes the limit."
                format: int64
                type: integer
              minRunners:
                description: >-
                  How many spare pods to keep, on top of one for each job. The pods are then an
                  `AutoscalingRunnerSet`.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              paused:
                description: Stops the runner from taking new jobs. Jobs under way finish.
                type: boolean
              projectId:
                description: >-
                  The numeric ID of the project that gets the runner. Naming another project or
                  group replaces the runner.
                format: int64
                minimum: 1
                type: integer
              projectPath:
                description: The project's whole path, such as `team/app`, in place of `projectId`.
                maxLength: 1024
                minLength: 1
                type: string
              providerConfigName:
                default: default
                description: >-
                  The GitLab `ProviderConfig` to use, in the claim's namespace, unless
                  `providerConfigRef` is given.
                maxLength: 253
                minLength: 1
                type: string
              providerConfigRef:
                description: >-
                  The GitLab provider config to use. With a `ClusterProviderConfig`, the claim's
                  namespace needs no credential.
                properties:
                  kind:
                    default: ClusterProviderConfig
                    description: Which kind of config it is.
                    enum:
                    - ClusterProviderConfig
                    - ProviderConfig
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              replicas:
                description: >-
                  How many agent pods run the runner's jobs, as a `RunnerDeployment` in the
                  claim's namespace. With neither this, `minRunners` nor `maxRunners` there are none,
                  and it is up to you to run agents with the token.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              resourceRefs:
                description: Its children. The controller names each one here before creating it.
                items:
                  description: A child.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    role:
                      description: What it is to the composite resource.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - role
                  type: object
                type: array
              restrictedJobs:
                description: >-
                  Runs jobs as a user other than root, in pods that meet the Pod Security
                  Standard `restricted`.
                type: boolean
              runUntagged:
                description: >-
                  Lets the runner take jobs that have no tags, as a new runner does. If false, it
                  needs at least one tag.
                type: boolean
              schedules:
                description: >-
                  Other sizes, by time of day and day of week. The first entry that applies
                  counts.
                items:
                  description: Another size for a part of the week.
                  properties:
                    days:
                      description: The days on which it starts. By default, every day.
                      items:
                        description: A day of the week.
                        enum:
                        - Monday
                        - Tuesday
                        - Wednesday
                        - Thursday
                        - Friday
                        - Saturday
                        - Sunday
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                    end:
                      default: "24:00"
                      description: >-
                        The time of day at which it ends. If that is not after `start`, it ends on the
                        next day.
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    minRunners:
                      description: How many spare pods to keep meanwhile, in a pool that autoscales.
                      format: int64
                      maximum: 10000
                      minimum: 0
                      type: integer
                    replicas:
                      description: How many agent pods to keep meanwhile, in a pool that has `replicas`.
                      format: int64
                      maximum: 10000
                      minimum: 0
                      type: integer
                    start:
                      default: 00:00
                      description: The time of day at which it starts, such as `08:00`.
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    timeZone:
                      default: UTC
                      description: The IANA name of the time zone, such as `Europe/Berlin`.
                      maxLength: 64
                      minLength: 1
                      type: string
                  type: object
                maxItems: 50
                type: array
              tagList:
                description: >-
                  Up to 50 tags. The runner takes a job only if it has every tag of that job.
                  Case matters and order does not; a comma separates two tags. `[]` removes them all.
                items:
                  type: string
                type: array
              template:
                description: >-
                  A pod template that is merged over the defaults. The agent is the container
                  named `runner`.
                properties:
                  metadata:
                    description: Labels and annotations for the pods. Changing them does not restart the pods.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the pods.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for the pods.
                        type: object
                    type: object
                  spec:
                    description: Any fields of a pod's spec. A change starts a new revision.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              tokenRenewBeforeDays:
                description: >-
                  How many days before its expiry the token is replaced. If this is left out, or
                  is as long as the token's whole life, that happens after two thirds of the life.
                  A token that never expires is not replaced.
                format: int64
                minimum: 1
                type: integer
              webhookSecretRef:
                description: >-
                  A Secret whose key `token` is the secret token of a GitLab webhook for job
                  events. Each event makes an autoscaled fleet read the job queue at once.
                properties:
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: >-
                  Where its connection details go. By default, to a Secret named by its UID,
                  beside the controller.
                properties:
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: Its namespace.
                    type: string
                required:
                - namespace
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: give exactly one of projectId, projectPath, groupId and groupPath
              rule: "[has(self.projectId), has(self.projectPath), has(self.groupId), has(self.groupPath)].exists_one(x, x)"
            - message: give either providerConfigRef or providerConfigName
              rule: "!has(self.providerConfigRef) || self.providerConfigName == 'default'"
            - message: "replicas fixes the pool's size: remove it, or remove minRunners, maxRunners and webhookSecretRef"
              rule: "!has(self.replicas) || !(has(self.minRunners) || has(self.maxRunners) || has(self.webhookSecretRef))"
            - message: "minRunners is above maxRunners: lower the one or raise the other"
              rule: "!has(self.minRunners) || self.minRunners <= (has(self.maxRunners) ? self.maxRunners : 1000)"
            - message: "this pool has settings for pods, but no pods: give replicas or maxRunners"
              rule: >-
                has(self.replicas) || has(self.minRunners) || has(self.maxRunners) ||
                !(has(self.schedules) || has(self.config) || has(self.cacheSecretRef) ||
                has(self.restrictedJobs) || has(self.webhookSecretRef) || has(self.docker) ||
                has(self.evictBusyPods) || has(self.template))
            - message: >-
                give each schedule replicas if the pool has replicas, and otherwise minRunners
                up to maxRunners
              rule: "!has(self.schedules) || self.schedules.all(it, has(self.replicas) ? has(it.replicas) && !has(it.minRunners) : has(it.minRunners) && !has(it.replicas) && it.minRunners <= (has(self.maxRunners) ? self.maxRunners : 1000))"
            - message: "docker needs privileged pods: remove it or restrictedJobs"
              rule: "!(has(self.docker) && self.docker && has(self.restrictedJobs) && self.restrictedJobs)"
          status:
            default:
              observedGeneration: -1
            description: The observed state of the pool's runner.
            properties:
              availableReplicas:
                description: How many agent pods can take jobs, if the pool has pods.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              claimConditionTypes:
                description: The conditions that its claim shows too.
                items:
                  type: string
                type: array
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
              connectionDetails:
                description: The connection Secret.
                properties:
                  lastPublishedTime:
                    description: When its data last changed.
                    format: date-time
                    type: string
                type: object
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              runnerId:
                description: The runner's ID in GitLab.
                format: int64
                type: integer
              runnerName:
                description: The name of the `Runner` object, in the claim's namespace.
                type: string
              tokenExpiresAt:
                description: When the current token expires, if it does.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.description
          message: shorten it to at most 1024 characters
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.description) ||
            (size(self.spec.description) <= 1024)
        - fieldPath: .spec.description
          message: shorten it to at most 1024 characters
          rule: >-
            (!has(self.spec) || !has(self.spec.description) || (size(self.spec.description)
            <= 1024)) || !(!has(oldSelf.spec) || !has(oldSelf.spec.description) ||
            (size(oldSelf.spec.description) <= 1024))
        - fieldPath: .spec.groupPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.groupPath) ||
            (!self.spec.groupPath.contains(':') && !self.spec.groupPath.contains('@'))
        - fieldPath: .spec.groupPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            (!has(self.spec) || !has(self.spec.groupPath) ||
            (!self.spec.groupPath.contains(':') && !self.spec.groupPath.contains('@'))) || !(!has(oldSelf.spec) ||
            !has(oldSelf.spec.groupPath) || (!oldSelf.spec.groupPath.contains(':') &&
            !oldSelf.spec.groupPath.contains('@')))
        - fieldPath: .spec.groupPath
          message: remove .git from the end of the path
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.groupPath) ||
            (!self.spec.groupPath.endsWith('.git'))
        - fieldPath: .spec.groupPath
          message: remove .git from the end of the path
          rule: >-
            (!has(self.spec) || !has(self.spec.groupPath) ||
            (!self.spec.groupPath.endsWith('.git'))) || !(!has(oldSelf.spec) || !has(oldSelf.spec.groupPath) ||
            (!oldSelf.spec.groupPath.endsWith('.git')))
        - fieldPath: .spec.groupPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.groupPath) ||
            (size(self.spec.groupPath) <= 1024 && !self.spec.groupPath.startsWith('/') &&
            !self.spec.groupPath.endsWith('/') && !self.spec.groupPath.contains('//') &&
            !self.spec.groupPath.contains(' '))
        - fieldPath: .spec.groupPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            (!has(self.spec) || !has(self.spec.groupPath) || (size(self.spec.groupPath) <=
            1024 && !self.spec.groupPath.startsWith('/') &&
            !self.spec.groupPath.endsWith('/') && !self.spec.groupPath.contains('//') && !self.spec.groupPath.contains(' ')))
            || !(!has(oldSelf.spec) || !has(oldSelf.spec.groupPath) ||
            (size(oldSelf.spec.groupPath) <= 1024 && !oldSelf.spec.groupPath.startsWith('/') &&
            !oldSelf.spec.groupPath.endsWith('/') && !oldSelf.spec.groupPath.contains('//') &&
            !oldSelf.spec.groupPath.contains(' ')))
        - fieldPath: .spec.maintenanceNote
          message: shorten it to at most 1024 characters
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.maintenanceNote) ||
            (size(self.spec.maintenanceNote) <= 1024)
        - fieldPath: .spec.maintenanceNote
          message: shorten it to at most 1024 characters
          rule: >-
            (!has(self.spec) || !has(self.spec.maintenanceNote) ||
            (size(self.spec.maintenanceNote) <= 1024)) || !(!has(oldSelf.spec) || !has(oldSelf.spec.maintenanceNote)
            || (size(oldSelf.spec.maintenanceNote) <= 1024))
        - fieldPath: .spec.maximumTimeout
          message: give 600 to 2147483647 seconds, or 0 for no limit
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.maximumTimeout) ||
            (self.spec.maximumTimeout == 0 || (self.spec.maximumTimeout >= 600 &&
            self.spec.maximumTimeout <= 2147483647))
        - fieldPath: .spec.maximumTimeout
          message: give 600 to 2147483647 seconds, or 0 for no limit
          rule: >-
            (!has(self.spec) || !has(self.spec.maximumTimeout) || (self.spec.maximumTimeout
            == 0 || (self.spec.maximumTimeout >= 600 && self.spec.maximumTimeout <=
            2147483647))) || !(!has(oldSelf.spec) || !has(oldSelf.spec.maximumTimeout) ||
            (oldSelf.spec.maximumTimeout == 0 || (oldSelf.spec.maximumTimeout >= 600 &&
            oldSelf.spec.maximumTimeout <= 2147483647)))
        - fieldPath: .spec.projectPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.projectPath) ||
            (!self.spec.projectPath.contains(':') && !self.spec.projectPath.contains('@'))
        - fieldPath: .spec.projectPath
          message: "this is a URL or an SSH address: give only the path, such as team/app"
          rule: >-
            (!has(self.spec) || !has(self.spec.projectPath) ||
            (!self.spec.projectPath.contains(':') && !self.spec.projectPath.contains('@'))) || !(!has(oldSelf.spec) ||
            !has(oldSelf.spec.projectPath) || (!oldSelf.spec.projectPath.contains(':') &&
            !oldSelf.spec.projectPath.contains('@')))
        - fieldPath: .spec.projectPath
          message: remove .git from the end of the path
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.projectPath) ||
            (!self.spec.projectPath.endsWith('.git'))
        - fieldPath: .spec.projectPath
          message: remove .git from the end of the path
          rule: >-
            (!has(self.spec) || !has(self.spec.projectPath) ||
            (!self.spec.projectPath.endsWith('.git'))) || !(!has(oldSelf.spec) || !has(oldSelf.spec.projectPath) ||
            (!oldSelf.spec.projectPath.endsWith('.git')))
        - fieldPath: .spec.projectPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.projectPath) ||
            (size(self.spec.projectPath) <= 1024 && !self.spec.projectPath.startsWith('/') &&
            !self.spec.projectPath.endsWith('/') && !self.spec.projectPath.contains('//') &&
            !self.spec.projectPath.contains(' '))
        - fieldPath: .spec.projectPath
          message: >-
            write the path like team/app, in at most 1024 characters, with no space and no
            slash at either end
          rule: >-
            (!has(self.spec) || !has(self.spec.projectPath) || (size(self.spec.projectPath)
            <= 1024 && !self.spec.projectPath.startsWith('/') &&
            !self.spec.projectPath.endsWith('/') && !self.spec.projectPath.contains('//') &&
            !self.spec.projectPath.contains(' '))) || !(!has(oldSelf.spec) || !has(oldSelf.spec.projectPath) ||
            (size(oldSelf.spec.projectPath) <= 1024 && !oldSelf.spec.projectPath.startsWith('/') &&
            !oldSelf.spec.projectPath.endsWith('/') &&
            !oldSelf.spec.projectPath.contains('//') && !oldSelf.spec.projectPath.contains(' ')))
        - fieldPath: .spec.tagList
          message: shorten it to at most 1000 entries, with at most 50 different tags
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.tagList) ||
            (size(self.spec.tagList) <= 1000)
        - fieldPath: .spec.tagList
          message: shorten it to at most 1000 entries, with at most 50 different tags
          rule: >-
            (!has(self.spec) || !has(self.spec.tagList) || (size(self.spec.tagList) <=
            1000)) || !(!has(oldSelf.spec) || !has(oldSelf.spec.tagList) ||
            (size(oldSelf.spec.tagList) <= 1000))
    served: true
    storage: true
    subresources:
      status: {}
