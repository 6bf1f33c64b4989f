# The spec of the ValidatingAdmissionPolicy that keeps an XRunnerPool from being deleted without its finalizer.
#
# `kubectl replace` drops spec.resourceRefs along with the finalizer, and a person who removes the finalizer leaves it.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - {operations: [DELETE, UPDATE], apiGroups: [runners.longeron.dev], apiVersions: ["*"], resources: [xrunnerpools]}
matchConditions:
  - name: has-composed
    expression: >-
      has(oldObject.status) && has(oldObject.status.conditions) &&
      oldObject.status.conditions.exists(it, it.type == 'RunnerReady')
  # With no claim it cannot compose, and so would never get its finalizer back. The garbage collector sees to it.
  - name: bound
    expression: has(oldObject.spec.claimRef)
variables:
  - name: composite
    expression: "request.operation == 'DELETE' ? oldObject : object"
  - name: isReplaced
    expression: >-
      !has(variables.composite.spec.resourceRefs) &&
      !(has(variables.composite.metadata.finalizers) && 'longeron.dev/composite' in variables.composite.metadata.finalizers)
validations:
  - expression: request.operation != 'DELETE' || has(oldObject.metadata.deletionTimestamp) || !variables.isReplaced
    reason: Forbidden
    message: >-
      This composite resource has lost its finalizer, as happens with kubectl replace, so nothing would see to what it
      composed. Start runner-controller or unpause the object, which puts the finalizer back, and delete it again. If
      the controller is gone for good, add the finalizer longeron.dev/composite, delete the object, and remove the
      finalizer.
  - expression: >-
      request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) ||
      !has(oldObject.spec.resourceRefs) || !variables.isReplaced
    reason: Forbidden
    message: >-
      This composite resource is being deleted, and replacing it would drop its finalizer. Wait until runner-controller
      has deleted it. To give up on that, remove only the finalizer, with kubectl edit.
