# What a team may ask for: a runner for one of its own projects. A team is a namespace here, and a group in GitLab.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: teamrunners.platform.example.org
spec:
  group: platform.example.org
  scope: Namespaced
  names: {kind: TeamRunner, plural: teamrunners}
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      additionalPrinterColumns:
        - {name: RUNNER, type: integer, jsonPath: .status.runnerId}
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
                  # No slash, so that a team cannot leave its group.
                  pattern: ^[a-zA-Z0-9][a-zA-Z0-9_.-]*$
                  maxLength: 255
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: A runner cannot move to another project.}
                size:
                  description: Becomes a tag, which jobs choose the runner by.
                  type: string
                  enum: [small, large]
                  default: small
                protected:
                  description: Takes only jobs on protected branches and tags.
                  type: boolean
                  default: false
            status:
              type: object
              properties:
                runnerId: {type: integer}
                tokenExpiresAt: {type: string}
