# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.bootstrap.longeron.dev
spec:
  group: bootstrap.longeron.dev
  names:
    categories:
    - crossplane
    - provider
    - bootstrap
    kind: ProviderConfig
    listKind: ProviderConfigList
    plural: providerconfigs
    singular: providerconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.users
      name: USERS
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .spec.credentials.secretRef.name
      name: SECRET-NAME
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Tells provider-bootstrap how to connect for cluster-scoped resources.
        properties:
          spec:
            description: Where to connect, and with which credential.
            properties:
              credentials:
                description: "`InjectedIdentity` for the provider's own cluster, or else where to find a kubeconfig. That must hold its certificates and token itself: one that names a file or a command is refused."
                properties:
                  env:
                    description: The provider's environment variable to read when `source` is `Environment`.
                    properties:
                      name:
                        description: The variable's name.
                        type: string
                    required:
                    - name
                    type: object
                  fs:
                    description: The provider's file to read when `source` is `Filesystem`.
                    properties:
                      path:
                        description: The file's path.
                        type: string
                    required:
                    - path
                    type: object
                  secretRef:
                    description: The Secret key to read when `source` is `Secret`.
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
                  source:
                    description: Which of `secretRef`, `env` and `fs` holds the credential.
                    enum:
                    - None
                    - Secret
                    - InjectedIdentity
                    - Environment
                    - Filesystem
                    type: string
                required:
                - source
                type: object
              endpoint:
                description: >-
                  The `host:port` at which nodes reach the API server. By default, what the
                  cluster's ConfigMap `cluster-info` says, or else the address that the provider uses.
                maxLength: 260
                pattern: ^[-A-Za-z0-9.:\[\]]+:[0-9]+$
                type: string
            required:
            - credentials
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether this config works, and whether it is in use.
            properties:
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
              credentialExpiresAt:
                description: When the credential stops working, if the server says.
                format: date-time
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                format: int64
                type: integer
              users:
                description: How many resources use this config. Its deletion waits until there are none.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
