# Rules for what the controller does to composites. They let a test stop a bind midway, and they see the options of a
# delete, which the audit log leaves out.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: composites}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: [v1], resources: ["*"], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
  matchConditions:
    - name: by-the-controller
      expression: request.kind.kind == 'XDatabase' && request.userInfo.username.endsWith(':claim-controller')
  validations:
    - message: the create is held
      expression: >-
        request.operation != 'CREATE' || request.dryRun || !object.metadata.?labels[?'example.org/hold'].hasValue()
    - message: there is no such region
      expression: request.operation == 'DELETE' || object.?spec.?region.orValue('') != 'atlantis'
    - message: a delete needs a UID precondition
      expression: >-
        request.operation != 'DELETE' || request.options.?preconditions.?uid.orValue('') == oldObject.metadata.uid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: composites}
spec: {policyName: composites, validationActions: [Deny]}
