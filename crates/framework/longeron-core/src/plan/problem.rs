//! Errors, as conditions and Events show them.

use std::fmt;

use crate::ErrorClass;

/// The part of a reconcile in which something went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "see the table in `describe`")]
pub enum Stage {
    Policy,
    Initialize,
    Resolve,
    Read,
    Connect,
    Authorize,
    Observe,
    Create,
    Update,
    Rotate,
    Revoke,
    Delete,
    Publish,
    Unpublish,
    Write,
}

impl Stage {
    /// The reason of the Warning Event, and how the message begins.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Policy => ("CannotUseInvalidManagementPolicy", ""),
            Self::Initialize => ("CannotInitializeManagedResource", ""),
            Self::Resolve => ("CannotResolveResourceReferences", "cannot resolve references: "),
            Self::Read => ("CannotReadSource", ""),
            Self::Connect => ("CannotConnectToProvider", "connect failed: "),
            Self::Authorize => ("AccessDenied", ""),
            Self::Observe => ("CannotObserveExternalResource", "observe failed: "),
            Self::Create => ("CannotCreateExternalResource", "create failed: "),
            Self::Update => ("CannotUpdateExternalResource", "update failed: "),
            Self::Rotate => ("CannotRotateToken", "update failed: cannot replace the token: "),
            Self::Revoke => ("CannotRevokeToken", "cannot revoke a replaced token: "),
            Self::Delete => ("CannotDeleteExternalResource", "delete failed: "),
            Self::Publish => ("CannotPublishConnectionDetails", "cannot publish connection details: "),
            Self::Unpublish => ("CannotUnpublishConnectionDetails", "cannot unpublish connection details: "),
            Self::Write => ("CannotUpdateManagedResource", "cannot update the managed resource: "),
        }
    }
}

/// Something that went wrong, ready to be shown.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The stage that failed.
    pub stage: Stage,
    /// The error's class, which decides when to retry.
    pub class: ErrorClass,
    /// What went wrong, and how to fix it.
    pub message: String,
}

impl Problem {
    /// A problem.
    pub fn new(stage: Stage, class: ErrorClass, message: impl Into<String>) -> Self {
        Self { stage, class, message: message.into() }
    }

    /// Whether only a person can end it.
    pub(super) fn is_stalled(&self) -> bool {
        self.class == ErrorClass::Invalid || self.stage == Stage::Authorize
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stage.describe().1, self.message)
    }
}
