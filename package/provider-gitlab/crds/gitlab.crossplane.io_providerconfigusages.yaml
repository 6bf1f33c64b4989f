# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigusages.gitlab.crossplane.io
spec:
  group: gitlab.crossplane.io
  names:
    categories:
    - crossplane
    - provider
    - gitlab
    kind: ProviderConfigUsage
    listKind: ProviderConfigUsageList
    plural: providerconfigusages
    singular: providerconfigusage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .providerConfigRef.name
      name: CONFIG-NAME
      type: string
    - jsonPath: .resourceRef.kind
      name: RESOURCE-KIND
      type: string
    - jsonPath: .resourceRef.name
      name: RESOURCE-NAME
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Records that a resource uses a provider config, so that the config outlives it.
          The provider writes these itself.
        properties:
          providerConfigRef:
            description: The provider config that is in use.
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
          resourceRef:
            description: The resource that uses it.
            properties:
              apiVersion:
                description: The resource's API group and version.
                type: string
              kind:
                description: The resource's kind.
                type: string
              name:
                description: The resource's name.
                type: string
              uid:
                description: The resource's UID.
                type: string
            required:
            - apiVersion
            - kind
            - name
            type: object
        required:
        - providerConfigRef
        - resourceRef
        type: object
    served: true
    storage: true
