use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Time;

/// Work that the external system has accepted, and has not been seen to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operation {
    /// What it does.
    pub kind: OperationKind,
    /// The text that the connector gave for it. Users can read this.
    pub id: String,
    /// When it was asked for.
    pub since: Time,
}

/// What an [`Operation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperationKind {
    /// It creates the external resource.
    Create,
    /// It updates the external resource.
    Update,
    /// It deletes the external resource.
    Delete,
}

impl Operation {
    /// An operation that was asked for at `since`.
    pub fn new(kind: OperationKind, id: impl Into<String>, since: Time) -> Self {
        Self { kind, id: id.into(), since }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            OperationKind::Create => "create",
            OperationKind::Update => "update",
            OperationKind::Delete => "delete",
        };
        write!(f, "the {verb} operation {}", self.id)
    }
}
