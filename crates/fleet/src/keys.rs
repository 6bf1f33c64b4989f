//! Label, annotation, finalizer and data keys. They are stored with users' objects, so none may change.

/// On a fleet until all that it made is gone, and on its Secrets and RBAC objects until they are no longer needed.
pub(crate) const FINALIZER: &str = "longeron.dev/fleet";

/// Labels on every child: its fleet's kind, name and UID. The last is an annotation too.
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
/// On a member's pod: the UID of its Secret.
pub(crate) const SECRET_UID: &str = "longeron.dev/secret-uid";

/// The finalizer on a Secret or ConfigMap that the fleet needs to the end. Several fleets may hold one.
pub(crate) fn hold(fleet_uid: &str) -> String {
    format!("longeron.dev/fleet-{fleet_uid}")
}
