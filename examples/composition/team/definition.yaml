# All that a team needs in GitLab. Its name is the path of its group.
#
# function-patch-and-transform has no loops, so the projects and members are named fields. For lists, use a function
# that has them.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: teams.platform.example.org
spec:
  group: platform.example.org
  scope: Namespaced
  names: {kind: Team, plural: teams}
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
              required: [projects, members]
              properties:
                projects:
                  type: object
                  required: [service, deployment]
                  properties:
                    service:
                      description: The path of the project that holds the code. Changing it renames the project.
                      type: string
                      pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                      maxLength: 255
                    deployment:
                      description: The path of the project that deploys it.
                      type: string
                      pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                      maxLength: 255
                members:
                  type: object
                  required: [maintainer, developer]
                  x-kubernetes-validations: [{rule: self == oldSelf, message: A membership cannot pass to another user.}]
                  properties:
                    maintainer:
                      description: The GitLab user who maintains the group's projects.
                      type: string
                      pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                      maxLength: 255
                    developer:
                      description: A GitLab user who works on them.
                      type: string
                      pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                      maxLength: 255
                agents:
                  description: How many agent pods to keep.
                  type: integer
                  minimum: 0
                  maximum: 5
                  default: 1
