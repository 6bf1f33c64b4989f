# Working CI for one of a team's projects: a runner, and the pods that run its jobs.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: teamcis.platform.example.org
spec:
  group: platform.example.org
  scope: Namespaced
  names: {kind: TeamCI, plural: teamcis}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [project]
              properties:
                project:
                  description: The project's name in the GitLab group teams/NAMESPACE.
                  type: string
                  pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                  maxLength: 255
                  x-kubernetes-validations: [{rule: self == oldSelf, message: A runner cannot move to another project.}]
                agents:
                  description: How many agent pods to keep.
                  type: integer
                  minimum: 0
                  maximum: 5
                  default: 1
