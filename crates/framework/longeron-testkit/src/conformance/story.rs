//! The stories that the suite runs for a managed resource.

/// Something that happens to a managed resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Story {
    /// It is applied.
    Create,
    /// Its spec is [edited](super::Service::edit).
    Update,
    /// A new token is asked for. Leave this out for a kind that has none.
    Rotate,
    /// The external resource is deleted from outside.
    Recreate,
    /// It is deleted.
    Delete,
    /// It is backed up with its Secret and its [prerequisites](super::Service::prerequisites), lost, restored and deleted.
    ///
    /// The restore is done as by Velero and as by `kubectl apply`, in several orders, with the provider running and
    /// stopped. The object must carry on with the same external resource and the same connection details.
    Restore,
}
