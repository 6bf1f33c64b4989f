# The spec of the ValidatingAdmissionPolicy that keeps a fleet from being deleted without its finalizer.
#
# `kubectl replace` drops the controller's annotations along with the finalizer, and a person who removes the finalizer
# leaves them.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - operations: [DELETE, UPDATE]
      apiGroups: [runners.longeron.dev]
      apiVersions: ["*"]
      resources: [runnerdeployments, autoscalingrunnersets]
matchConditions:
  - name: records-something
    expression: >-
      has(oldObject.status) && (has(oldObject.status.runnerId) || has(oldObject.status.scaleSet) ||
        has(oldObject.status.external) || has(oldObject.status.held))
variables:
  - name: fleet
    expression: "request.operation == 'DELETE' ? oldObject : object"
  - name: annotations
    expression: "['longeron.dev/first-uid', 'longeron.dev/server']"
  - name: hadAnnotations
    expression: >-
      has(oldObject.metadata.annotations) && variables.annotations.exists(key, key in oldObject.metadata.annotations)
  - name: isReplaced
    expression: >-
      !(has(variables.fleet.metadata.finalizers) && 'longeron.dev/fleet' in variables.fleet.metadata.finalizers) &&
      !(has(variables.fleet.metadata.annotations) &&
        variables.annotations.exists(key, key in variables.fleet.metadata.annotations))
validations:
  - expression: request.operation != 'DELETE' || has(oldObject.metadata.deletionTimestamp) || !variables.isReplaced
    reason: Forbidden
    message: >-
      This fleet has lost its finalizer, as happens with kubectl replace, so deleting it now would leave its scale set
      or its runners' records behind. Start runner-controller, which puts the finalizer back, and delete it again. To
      give those up, add the finalizer longeron.dev/fleet, delete the fleet, and remove the finalizer.
  - expression: >-
      request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) || !variables.hadAnnotations ||
      !variables.isReplaced
    reason: Forbidden
    message: >-
      This fleet is being deleted, and replacing it would drop its finalizer and leave its scale set or its runners'
      records behind. Wait until runner-controller has deleted it. To give those up, remove only the finalizer, with
      kubectl edit.
