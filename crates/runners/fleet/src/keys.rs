//! Label, annotation, finalizer and data keys. They are stored with users' objects, so none may change.

/// On a fleet until all that it made is gone, and on its Secrets and RBAC objects until they are no longer needed.
pub(crate) const FINALIZER: &str = "longeron.dev/fleet";

/// On a fleet: `UID KIND/NAMESPACE/NAME`, with the UID that it had before any restore.
pub(crate) const FIRST_UID: &str = "longeron.dev/first-uid";

/// On a fleet that has a controller: `UID CONTROLLER-UID`, as they were when it got that controller.
pub(crate) const CONTROLLED_AS: &str = "longeron.dev/controlled-as";
/// On the Secret that a fleet leaves for its successor: the annotations to take over, as JSON.
pub(crate) const HANDOVER: &str = "longeron.dev/handover";

/// Labels on every child: its fleet's kind, name and first UID. The last two are annotations too.
pub(crate) const KIND: &str = "longeron.dev/fleet-kind";
pub(crate) const NAME: &str = "longeron.dev/fleet";
pub(crate) const UID: &str = "longeron.dev/fleet-uid";
/// Label on replicas: a digest of [`MADE_FROM`].
pub(crate) const REVISION: &str = "longeron.dev/revision";

/// On a replica's Secret: digests of the runner or scale set, the template and the credential, with spaces between.
pub(crate) const MADE_FROM: &str = "longeron.dev/made-from";
/// On the Secret of an old replica that has no pod any more, and is kept so that more can be made from its template.
pub(crate) const RETAINED: &str = "longeron.dev/shelved";
/// In the Secret of a `RunnerDeployment`'s one-job replica: its pod's spec, as it was asked for.
pub(crate) const POD_SPEC: &str = "pod.json";
/// On a replica's pod and Secret: the UID that the Secret had before any restore.
pub(crate) const SECRET_UID: &str = "longeron.dev/secret-uid";

/// With a fleet's first UID appended, the finalizer on a Secret or ConfigMap that the fleet needs until it is deleted.
pub(crate) const IN_USE_PREFIX: &str = "longeron.dev/fleet-";
/// Label, with the value [`FLEETS`], on every object that has such a finalizer.
pub(crate) const IN_USE_LABEL: &str = "longeron.dev/held-by";
pub(crate) const FLEETS: &str = "fleets";

/// Label on the pods that run a job: their fleet's first UID. The fleet's PodDisruptionBudget selects it.
pub(crate) const BUSY: &str = "longeron.dev/busy";
/// In a replica's Secret: which objects its agent makes for jobs.
pub(crate) const JOB_OBJECTS: &str = "job-objects";
