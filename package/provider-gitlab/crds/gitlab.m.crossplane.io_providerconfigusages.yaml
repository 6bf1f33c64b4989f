# Generated from Rust types by the `crds` command. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigusages.gitlab.m.crossplane.io
spec:
  group: gitlab.m.crossplane.io
  names:
    categories:
    - crossplane
    - provider
    - gitlab
    kind: ProviderConfigUsage
    listKind: ProviderConfigUsageList
    plural: providerconfigusages
    singular: providerconfigusage
  scope: Namespaced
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
