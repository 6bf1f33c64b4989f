# The spec of the ValidatingAdmissionPolicy that keeps a bound claim from being deleted without its finalizer.
#
# Any namespaced custom kind may be a claim. Ours are known by their status, which survives `kubectl replace`. So that
# this can never get in the way of another kind, an error in it lets the request pass.
failurePolicy: Ignore
matchConstraints:
  resourceRules:
    - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    - {operations: [UPDATE], apiGroups: [runners.longeron.dev], apiVersions: ["*"], resources: [runnerpools]}
  excludeResourceRules:
    - operations: ["*"]
      apiGroups: ["", apps, autoscaling, batch, policy, coordination.k8s.io, discovery.k8s.io, events.k8s.io]
      apiVersions: ["*"]
      resources: ["*"]
matchConditions:
  # A claim that has no composite resource says "waiting for a composite resource".
  - name: bound-claim
    expression: >-
      (!has(oldObject.spec) || has(oldObject.spec.compositeDeletePolicy)) &&
      has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(it,
        it.manager == 'longeron' && has(it.subresource) && it.subresource == 'status') &&
      has(oldObject.status) && has(oldObject.status.conditions) && oldObject.status.conditions.exists(it,
        it.type == 'Ready' && !(has(it.message) && it.message == 'waiting for a composite resource'))
variables:
  - name: claim
    expression: "request.operation == 'DELETE' ? oldObject : object"
  # `kubectl replace` drops this annotation along with the finalizer, and a person who removes the finalizer leaves it.
  - name: hasAnnotation
    expression: >-
      has(variables.claim.metadata.annotations) && 'longeron.dev/original-uid' in variables.claim.metadata.annotations
  # The second is Crossplane's, for a claim that it has taken over.
  - name: hasFinalizer
    expression: >-
      has(variables.claim.metadata.finalizers) && variables.claim.metadata.finalizers.exists(it,
        it in ['longeron.dev/claim', 'finalizer.apiextensions.crossplane.io'])
  - name: isPaused
    expression: >-
      has(variables.claim.metadata.annotations) && 'crossplane.io/paused' in variables.claim.metadata.annotations &&
      variables.claim.metadata.annotations['crossplane.io/paused'] == 'true'
validations:
  - expression: >-
      request.operation != 'DELETE' || has(oldObject.metadata.deletionTimestamp) || variables.hasFinalizer ||
      variables.hasAnnotation || (variables.isPaused && has(oldObject.spec) && has(oldObject.spec.resourceRef))
    reason: Forbidden
    message: >-
      This claim has lost its finalizer, as happens with kubectl replace, so deleting it now would leave its composite
      resource behind. Start claim-controller or unpause the claim, which puts the finalizer back, and delete it again.
      To keep the composite resource, set the annotation crossplane.io/paused to "true" and name it in spec.resourceRef.
  - expression: >-
      request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) || variables.hasFinalizer ||
      variables.hasAnnotation ||
      !(has(oldObject.metadata.annotations) && 'longeron.dev/original-uid' in oldObject.metadata.annotations)
    reason: Forbidden
    message: >-
      This claim is being deleted, and replacing it would drop its finalizer and leave its composite resource behind.
      Wait until claim-controller has deleted it. To keep the composite resource, remove only the finalizer, with
      kubectl edit.
