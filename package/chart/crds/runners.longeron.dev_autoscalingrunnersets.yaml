# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalingrunnersets.runners.longeron.dev
spec:
  group: runners.longeron.dev
  names:
    categories:
    - longeron
    - fleets
    kind: AutoscalingRunnerSet
    listKind: AutoscalingRunnerSetList
    plural: autoscalingrunnersets
    singular: autoscalingrunnerset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: PHASE
      type: string
    - jsonPath: .spec.minRunners
      name: MIN
      type: integer
    - jsonPath: .spec.maxRunners
      name: MAX
      type: integer
    - jsonPath: .status.queuedJobs
      name: QUEUED
      type: integer
    - jsonPath: .status.busyReplicas
      name: BUSY
      type: integer
    - jsonPath: .status.availableReplicas
      name: AVAILABLE
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One runner pod for each job, from zero.
        properties:
          spec:
            description: The limits of scaling, and which CI server the pods take jobs from.
            properties:
              docker:
                default: false
                description: >-
                  Gives each job a Docker daemon. That takes a privileged container, with which a
                  job can take over its node.
                type: boolean
              evictBusyPods:
                description: >-
                  Lets a node drain evict pods that run a job. By default the drain waits for the
                  job.
                type: boolean
              github:
                description: Runs GitHub Actions jobs. Give either this or `gitlab`.
                properties:
                  caBundle:
                    description: >-
                      Certificate authorities for the controller and the pods to trust as well as the
                      system's.
                    properties:
                      configMapKeyRef:
                        description: The key of a ConfigMap in the fleet's namespace that holds them, as PEM.
                        properties:
                          key:
                            description: The key.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The object's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  configUrl:
                    description: >-
                      The address of a repository, an organization or an enterprise, such as
                      `https://github.com/acme/app`, `https://github.com/acme` or
                      `https://ghes.example.com/enterprises/acme`.
                    maxLength: 512
                    minLength: 1
                    type: string
                  containerMode:
                    description: >-
                      With `kubernetes`, each job's containers run in pods of their own, and nothing
                      is privileged. Every job must then name a container.
                    enum:
                    - kubernetes
                    type: string
                  credentialsSecretRef:
                    description: >-
                      A Secret in the fleet's namespace. It holds either `github_token`, or all of
                      `github_app_id`, `github_app_installation_id` and `github_app_private_key`. Without
                      it, the controller's default credential is used, if it has one for this address.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  labels:
                    description: More labels for `runs-on`, besides the scale set's name.
                    items:
                      maxLength: 256
                      minLength: 1
                      type: string
                    maxItems: 50
                    type: array
                  proxy:
                    description: The proxy through which the controller and the pods reach GitHub.
                    properties:
                      credentialsSecretRef:
                        description: >-
                          A Secret with the keys `username` and `password`, if the proxy asks for them.
                          Jobs can read them.
                        properties:
                          name:
                            description: Its name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      noProxy:
                        description: "Hosts to reach directly: domains (each with its subdomains), `*.domain` for subdomains alone, IP addresses, CIDR ranges, or `*` for all. A name or address may have a port."
                        items:
                          type: string
                        type: array
                      url:
                        description: >-
                          Its address, such as `http://proxy.example.com:3128`, with no user name or
                          password.
                        maxLength: 512
                        minLength: 1
                        type: string
                    required:
                    - url
                    type: object
                  runnerGroup:
                    description: The runner group that the scale set is in. By default, GitHub's default group.
                    maxLength: 256
                    minLength: 1
                    type: string
                  runnerScaleSetName:
                    description: >-
                      The scale set's name, which workflows give in `runs-on`. By default, the
                      fleet's name.
                    maxLength: 63
                    minLength: 1
                    type: string
                  workVolumeClaim:
                    description: >-
                      The spec of the PersistentVolumeClaim that an agent shares with its job's pods.
                      By default, 10Gi of the default storage class, with the access mode
                      `ReadWriteOnce`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - configUrl
                type: object
                x-kubernetes-validations:
                - message: "workVolumeClaim needs containerMode: kubernetes"
                  rule: "!has(self.workVolumeClaim) || has(self.containerMode)"
              gitlab:
                description: Runs GitLab CI jobs. Give either this or `github`.
                properties:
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
                  config:
                    description: >-
                      Your own `config.toml`, with at most one `[[runners]]`. It is merged over the
                      defaults. It cannot set the URL, the token or `listen_address`.
                    maxLength: 65536
                    type: string
                  restrictedJobs:
                    description: >-
                      Runs jobs as a user other than root, in pods that meet the Pod Security
                      Standard `restricted`.
                    type: boolean
                  runnerRef:
                    description: >-
                      A `Runner` in the fleet's namespace. The `Runner`, not the fleet, manages the
                      registration and the token.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      scope:
                        default: Project
                        description: Which of the three `Runner` kinds it is.
                        enum:
                        - Project
                        - Group
                        - Instance
                        type: string
                    required:
                    - name
                    type: object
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
                required:
                - runnerRef
                type: object
              maxRunners:
                default: 1000
                description: The most pods that may exist at once.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              minRunners:
                default: 0
                description: How many spare pods to keep, on top of one for each job.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              schedules:
                description: >-
                  Other values of `minRunners`, by time of day and day of week. The first entry
                  that applies counts.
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
                      description: How many spare pods to keep meanwhile.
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
                  required:
                  - minRunners
                  type: object
                maxItems: 50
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
            type: object
            x-kubernetes-validations:
            - message: "minRunners is above maxRunners: lower the one or raise the other"
              rule: self.minRunners <= self.maxRunners
            - message: "a schedule's minRunners is above maxRunners: lower the one or raise the other"
              rule: "!has(self.schedules) || self.schedules.all(it, it.minRunners <= self.maxRunners)"
            - message: give exactly one of gitlab and github
              rule: has(self.gitlab) != has(self.github)
            - message: "a fleet cannot move between GitLab and GitHub: make another"
              rule: has(self.gitlab) == has(oldSelf.gitlab)
            - message: "docker needs privileged pods: remove it or gitlab.restrictedJobs"
              rule: "!self.docker || !has(self.gitlab) || !has(self.gitlab.restrictedJobs) || !self.gitlab.restrictedJobs"
            - message: give either docker or github.containerMode
              rule: "!self.docker || !has(self.github) || !has(self.github.containerMode)"
          status:
            default:
              observedGeneration: -1
            description: The observed state of the fleet.
            properties:
              availableReplicas:
                description: >-
                  How many of the pods in `replicas`, of any revision, are ready and known to the
                  CI server.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              busyReplicas:
                description: >-
                  How many pods are known to be running a job. Absent for a `RunnerDeployment` on
                  GitLab, which does not poll for this.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              conditions:
                description: "`Ready` is true while the phase is `Running`. `Available` says whether enough pods of any revision can take jobs. `Synced` says whether the last reconcile succeeded. `Listening` says whether the listener can read the demand for jobs, if the fleet has a listener."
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
              desiredReplicas:
                description: How many pods there should be.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              drainingReplicas:
                description: How many pods are draining before they are deleted.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              external:
                description: >-
                  What the controller has recorded about the scale set. It survives `kubectl
                  replace`.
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
              firstUid:
                description: >-
                  For a fleet that was restored from a backup, a copy of its annotation
                  `longeron.dev/first-uid`. It survives `kubectl replace`.
                type: string
              held:
                description: The Secrets and ConfigMaps that carry this fleet's finalizer, as `Kind/name`.
                items:
                  type: string
                type: array
              listener:
                description: The listener, which reads the demand for jobs from the CI server.
                properties:
                  sessionId:
                    description: >-
                      The ID of the listener's message session in GitHub. The next listener closes
                      the session if it was left open.
                    type: string
                  startedAt:
                    description: When the listener last started.
                    format: date-time
                    type: string
                type: object
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              phase:
                description: "`Running` when the fleet is as its spec says, `Terminating` once it is deleted, and otherwise `Pending`."
                enum:
                - Pending
                - Running
                - Terminating
                type: string
              queuedJobs:
                description: How many jobs are waiting for a pod, if the fleet has a listener.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              replicas:
                description: How many pods there are, not counting those that are draining.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              revision:
                description: The value of the label `longeron.dev/revision` on pods that are up to date.
                type: string
              runnerId:
                description: The ID of the GitLab runner that the pods serve.
                format: int64
                minimum: 0
                type: integer
              scaleSet:
                description: The fleet's scale set in GitHub.
                properties:
                  id:
                    description: Its ID.
                    format: int64
                    minimum: 0
                    type: integer
                  name:
                    description: Its name.
                    type: string
                  runnerGroup:
                    description: The name of its runner group.
                    type: string
                type: object
              selector:
                description: The label selector of the fleet's pods.
                type: string
              tornDown:
                description: >-
                  True once a deleted fleet has removed everything that it had in the CI server,
                  and so no longer needs its credential.
                type: boolean
              updatedReplicas:
                description: How many of the pods in `replicas` have the current revision.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: "the name goes in a label: use up to 63 characters"
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.github.proxy.noProxy
          message: shorten it to at most 1000 entries
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.github) ||
            !has(self.spec.github.proxy) || !has(self.spec.github.proxy.noProxy) ||
            (size(self.spec.github.proxy.noProxy) <= 1000)
        - fieldPath: .spec.github.proxy.noProxy
          message: shorten it to at most 1000 entries
          rule: >-
            (!has(self.spec) || !has(self.spec.github) || !has(self.spec.github.proxy) ||
            !has(self.spec.github.proxy.noProxy) || (size(self.spec.github.proxy.noProxy) <=
            1000)) || !(!has(oldSelf.spec) || !has(oldSelf.spec.github) ||
            !has(oldSelf.spec.github.proxy) || !has(oldSelf.spec.github.proxy.noProxy) ||
            (size(oldSelf.spec.github.proxy.noProxy) <= 1000))
    served: true
    storage: true
    subresources:
      status: {}
