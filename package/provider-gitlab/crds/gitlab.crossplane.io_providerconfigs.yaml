# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.gitlab.crossplane.io
spec:
  group: gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - provider
    - gitlab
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
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Tells provider-gitlab how to connect for cluster-scoped resources.
        properties:
          spec:
            description: Where to connect, and with which credential.
            properties:
              baseURL:
                description: >-
                  GitLab's address, with its sub-path if it has one, such as
                  `https://example.com/gitlab`. A final `/api/v4` makes no difference. The default is
                  `https://gitlab.com`.
                type: string
              caBundle:
                description: "Certificates to trust as well as the system's, as PEM: authorities, or the server's own. Give exactly one of `secretKeyRef` and `configMapKeyRef`."
                properties:
                  configMapKeyRef:
                    description: The key of a ConfigMap that holds them.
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
                  secretKeyRef:
                    description: The key of a Secret that holds them.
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
                type: object
              credentials:
                description: >-
                  The access token. The scope `api` covers everything. `create_runner` and
                  `manage_runner` are enough for everyday work; add `read_api` so that the provider can
                  recover unaided from an interrupted create, and notice a runner token that someone
                  else reset.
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
                  method:
                    description: "`PersonalAccessToken`, the default, which also suits group and project access tokens; or `OAuthToken`, which the provider does not refresh."
                    type: string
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
              insecureSkipVerify:
                description: >-
                  Accepts any TLS certificate, which lets anyone on the network path read the
                  tokens. For testing only.
                type: boolean
              maxRequestsPerMinute:
                description: >-
                  The most requests that the provider sends with this credential in a minute.
                  GitLab's own rate limit is followed in any case. If several configs have the same
                  server and credential, the lowest cap holds for them all.
                format: int64
                minimum: 1
                type: integer
              proxy:
                description: >-
                  The proxy through which to reach GitLab. If this is left out, the provider's
                  own `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply.
                properties:
                  credentialsSecretRef:
                    description: The key of a Secret that holds `user:password`, if the proxy asks for them.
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
                  noProxy:
                    description: "Hosts to reach directly: domains (each with its subdomains), `*.domain` for subdomains alone, IP addresses, CIDR ranges, or `*` for all. A name or address may have a port."
                    items:
                      type: string
                    type: array
                  url:
                    description: >-
                      The proxy's address, such as `http://proxy.example.com:3128`, with no user name
                      or password.
                    type: string
                required:
                - url
                type: object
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
        x-kubernetes-validations:
        - fieldPath: .spec.proxy.noProxy
          message: shorten it to at most 1000 entries
          rule: >-
            has(self.status) || !has(self.spec) || !has(self.spec.proxy) ||
            !has(self.spec.proxy.noProxy) || (size(self.spec.proxy.noProxy) <= 1000)
        - fieldPath: .spec.proxy.noProxy
          message: shorten it to at most 1000 entries
          rule: >-
            (!has(self.spec) || !has(self.spec.proxy) || !has(self.spec.proxy.noProxy) ||
            (size(self.spec.proxy.noProxy) <= 1000)) || !(!has(oldSelf.spec) ||
            !has(oldSelf.spec.proxy) || !has(oldSelf.spec.proxy.noProxy) ||
            (size(oldSelf.spec.proxy.noProxy) <= 1000))
    served: true
    storage: true
    subresources:
      status: {}
