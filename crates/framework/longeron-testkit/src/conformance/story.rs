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
    /// It is applied while a stranger's resource [has its name](super::Service::take_name), and is then deleted. It must
    /// be refused, and the stranger's resource must stay as it is.
    NameTaken,
    /// A Secret that its spec names [changes](super::Service::source), with polling off. The Secret is then deleted, and
    /// so is the resource.
    ChangeSource,
    /// As [`Create`](Self::Create), while the service [is slow](super::Service::slow_down).
    SlowCreate,
    /// As [`Update`](Self::Update), while the service is slow.
    SlowUpdate,
    /// As [`Delete`](Self::Delete), while the service is slow.
    SlowDelete,
    /// A new token is asked for, of a kind whose tokens have successors. The old token must work until its overlap
    /// ends, and no longer.
    Successor,
}

impl Story {
    /// The story that begins and ends as this one does.
    pub(super) fn plain(self) -> Self {
        match self {
            Self::SlowCreate => Self::Create,
            Self::SlowUpdate => Self::Update,
            Self::SlowDelete => Self::Delete,
            story => story,
        }
    }

    pub(super) fn is_slow(self) -> bool {
        self.plain() != self
    }
}
