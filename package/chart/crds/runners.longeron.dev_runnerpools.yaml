# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    longeron.dev/composite-crd: xrunnerpools.runners.longeron.dev
    longeron.dev/offer: runnerpools
  name: runnerpools.runners.longeron.dev
spec:
  group: runners.longeron.dev
  names:
    categories:
    - claim
    kind: RunnerPool
    listKind: RunnerPoolList
    plural: runnerpools
    singular: runnerpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .spec.writeConnectionSecretToRef.name
      name: CONNECTION-SECRET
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
          apiVersion:
            type: string
          kind:
            type: string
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
              compositeDeletePolicy:
                default: Background
                description: >-
                  Whether a deleted claim goes at once, or only after its composite resource and
                  what that composed.
                enum:
                - Background
                - Foreground
                type: string
              description:
                description: >-
                  The text that GitLab shows beside the runner, up to 1024 characters. `""`
                  clears it.
                type: string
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
              maximumTimeout:
                description: "The longest that a job may run, in seconds: at least 600. `0` removes the limit."
                format: int64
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
                description: The GitLab `ProviderConfig` to use, in the claim's namespace.
                maxLength: 253
                minLength: 1
                type: string
              replicas:
                description: >-
                  How many agent pods run the runner's jobs, as a `RunnerDeployment` in the
                  claim's namespace. If this is left out there are none, and it is up to you to run
                  agents with the token.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              resourceRef:
                description: >-
                  The composite resource that this claim is bound to. Leave it out to get a new
                  one.
                properties:
                  apiVersion:
                    description: The composite resource's group and version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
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
              writeConnectionSecretToRef:
                description: >-
                  The Secret, in the claim's namespace, that gets a copy of the connection
                  details.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: give exactly one of projectId, projectPath, groupId and groupPath
              rule: "[has(self.projectId), has(self.projectPath), has(self.groupId), has(self.groupPath)].exists_one(x, x)"
          status:
            description: The observed state of the pool's runner.
            properties:
              availableReplicas:
                description: How many agent pods can take jobs, if `replicas` is set.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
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
        type: object
    served: true
    storage: true
    subresources:
      status: {}
