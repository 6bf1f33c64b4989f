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
/// Label on members: a digest of [`MADE_FROM`].
pub(crate) const REVISION: &str = "longeron.dev/revision";

/// On a member's Secret: digests of the runner or scale set, the template and the credential, with spaces between.
pub(crate) const MADE_FROM: &str = "longeron.dev/made-from";
/// On a member's Secret that is kept only to be copied from.
pub(crate) const SHELVED: &str = "longeron.dev/shelved";
/// In the Secret of a `RunnerDeployment`'s one-job member: its pod's spec, as it was asked for.
pub(crate) const POD_SPEC: &str = "pod.json";
/// On a member's pod and Secret: the UID that the Secret had before any restore.
pub(crate) const SECRET_UID: &str = "longeron.dev/secret-uid";

/// With a fleet's first UID appended, the finalizer on a Secret or ConfigMap that the fleet needs to the end. Several
/// fleets may hold one.
pub(crate) const HOLD: &str = "longeron.dev/fleet-";
/// Label, with the value [`FLEETS`], on every object that has such a finalizer.
pub(crate) const HELD_BY: &str = "longeron.dev/held-by";
pub(crate) const FLEETS: &str = "fleets";
