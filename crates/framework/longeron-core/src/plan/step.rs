use std::{collections::BTreeMap, fmt};

use serde_json::Value;

use super::{CreatePermit, Duplicate, OwnedResource, RecoveredCreate};
use crate::{
    ConnectionDetails, ErrorClass, Time,
    wire::{ExternalName, Handover, Meta, Record, TokenInfo, keys},
};

/// One thing for the shell to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Fill parameters in from references.
    ResolveReferences,
    /// Get a client from the provider config.
    Connect,
    /// Record the use of the provider config, and hold it and what it needs.
    TrackUsage,
    /// Read the connection Secret from the API server, not the cache.
    ReadSecret,
    /// Look at the external resource of this name.
    Observe(ExternalName),
    /// Look for things that carry this object's marker.
    Search(Vec<Query>),
    /// Replace the record. It is stored with the next status.
    SetRecord(Record),
    /// Store the record now, because the next step relies on it.
    SaveRecord,
    /// Change annotations or the finalizer, guarded by `resourceVersion`.
    PatchMetadata(MetadataPatch),
    /// Take what an unfinished create left behind.
    Adopt(RecoveredCreate),
    /// Delete a surplus thing that carries this object's marker.
    DeleteDuplicate(Duplicate),
    /// Announce an attempt, create, store the token and record the outcome. Never cancelled.
    Create(CreatePermit),
    /// Get a new token and store it. Never cancelled.
    RotateToken(OwnedResource, RotationReason),
    /// Write the connection Secret.
    Publish(SecretWrite),
    /// Remove the marker from the external resource.
    RemoveMarker,
    /// Merge these values into `spec.forProvider`.
    LateInitialize(Value),
    /// Correct the drift.
    Update(OwnedResource),
    /// Delete the external resource.
    Delete(OwnedResource),
    /// Store this for the object that replaces this one.
    HandOver(Handover),
    /// Make the predecessor's connection Secret this object's, and delete what the predecessor stored.
    TakeOver(Handover),
    /// Delete the connection Secret, or let go of it, then drop the finalizer.
    Finalize {
        /// Whether the external resource, and so its Secret, lives on.
        keep_secret: bool,
    },
    /// End the pass.
    Finish(Outcome),
}

/// What a [`Step`] does, without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "described in `Step`")]
pub enum Verb {
    ResolveReferences,
    Connect,
    TrackUsage,
    ReadSecret,
    Observe,
    Search,
    SetRecord,
    SaveRecord,
    PatchMetadata,
    Adopt,
    DeleteDuplicate,
    Create,
    RotateToken,
    Publish,
    RemoveMarker,
    LateInitialize,
    Update,
    Delete,
    HandOver,
    TakeOver,
    Finalize,
    Finish,
}

impl Step {
    /// What it does.
    pub fn verb(&self) -> Verb {
        match self {
            Self::ResolveReferences => Verb::ResolveReferences,
            Self::Connect => Verb::Connect,
            Self::TrackUsage => Verb::TrackUsage,
            Self::ReadSecret => Verb::ReadSecret,
            Self::Observe(_) => Verb::Observe,
            Self::Search(_) => Verb::Search,
            Self::SetRecord(_) => Verb::SetRecord,
            Self::SaveRecord => Verb::SaveRecord,
            Self::PatchMetadata(_) => Verb::PatchMetadata,
            Self::Adopt(_) => Verb::Adopt,
            Self::DeleteDuplicate(_) => Verb::DeleteDuplicate,
            Self::Create(_) => Verb::Create,
            Self::RotateToken(..) => Verb::RotateToken,
            Self::Publish(_) => Verb::Publish,
            Self::RemoveMarker => Verb::RemoveMarker,
            Self::LateInitialize(_) => Verb::LateInitialize,
            Self::Update(_) => Verb::Update,
            Self::Delete(_) => Verb::Delete,
            Self::HandOver(_) => Verb::HandOver,
            Self::TakeOver(_) => Verb::TakeOver,
            Self::Finalize { .. } => Verb::Finalize,
            Self::Finish(_) => Verb::Finish,
        }
    }

    /// Whether the pass goes on if this step fails. A refused update must not hold up a due token, nor the reverse.
    pub fn is_optional(&self) -> bool {
        use Verb::*;
        matches!(
            self.verb(),
            ResolveReferences | TrackUsage | Search | DeleteDuplicate | RotateToken | Publish | RemoveMarker | Update
        )
    }
}

/// How a pass ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Nothing more can be done now.
    Idle,
    /// The object is paused, for this reason.
    Paused(&'static str),
    /// Something is under way, so look again soon.
    Waiting(String),
    /// The object asks for something that must not be done.
    Refused(Problem),
    /// The object is no longer ours to look after.
    Gone,
}

/// Why a token is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotationReason {
    /// The one from the create never reached the Secret.
    NeverPublished,
    /// The Secret no longer holds it.
    Lost,
    /// The external system no longer accepts it.
    Revoked,
    /// It is near or past its expiry.
    Due,
    /// An earlier reset may have landed after it, and there is no telling.
    UnconfirmedReset,
    /// The user asked.
    Requested,
}

impl RotationReason {
    /// A metric label, and the explanation for an Event.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::NeverPublished => ("recovered", "the first token never reached the connection Secret"),
            Self::Lost => ("lost", "the connection Secret no longer held the token"),
            Self::Revoked => ("revoked", "the token had been reset by someone else"),
            Self::Due => ("due", "the token was due for renewal"),
            Self::UnconfirmedReset => {
                ("doubtful", "a reset that got no answer may have replaced it, and that cannot be checked")
            }
            Self::Requested => ("requested", "longeron.dev/rotate-requested-at has a new value"),
        }
    }
}

/// One search for marked things.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// Where to look.
    pub placement: String,
    /// Nothing older can be meant.
    pub since: Time,
    /// The same by the server's clock, if that is known.
    pub server_since: Option<Time>,
    /// False if another provider made the attempt, and so left no marker.
    pub marked: bool,
}

/// A change to the object's metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetadataPatch {
    /// Annotations to set, and with `None` to remove.
    pub annotations: BTreeMap<&'static str, Option<String>>,
    /// Whether the finalizer is to be present.
    pub finalizer: Option<bool>,
}

impl MetadataPatch {
    /// An edit that makes sure of the finalizer.
    pub fn add_finalizer() -> Self {
        Self { finalizer: Some(true), ..Self::default() }
    }

    /// Sets an annotation, or with `None` removes it.
    #[must_use]
    pub fn set(mut self, key: &'static str, value: impl Into<Option<String>>) -> Self {
        self.annotations.insert(key, value.into().filter(|value| !value.is_empty()));
        self
    }

    pub(super) fn changes(&self, meta: &Meta) -> bool {
        self.finalizer.is_some_and(|wanted| wanted != meta.has_finalizer(keys::FINALIZER))
            || self.annotations.iter().any(|(key, value)| meta.annotation(key) != value.as_deref())
    }
}

/// What the connection Secret is to hold. Other keys stay.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretWrite {
    /// Keys to set.
    pub data: ConnectionDetails,
    /// The description of the token, if there is one to describe.
    pub token_info: Option<TokenInfo>,
    /// Whether the Secret is garbage-collected with the object.
    pub owned: bool,
}

/// The part of a pass in which something went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "see the table in `describe`")]
pub enum Stage {
    Policy,
    Initialize,
    Resolve,
    Connect,
    Observe,
    Create,
    Update,
    Rotate,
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
            Self::Connect => ("CannotConnectToProvider", "connect failed: "),
            Self::Observe => ("CannotObserveExternalResource", "observe failed: "),
            Self::Create => ("CannotCreateExternalResource", "create failed: "),
            Self::Update => ("CannotUpdateExternalResource", "update failed: "),
            Self::Rotate => ("CannotRotateToken", "update failed: cannot replace the token: "),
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
    /// Where.
    pub stage: Stage,
    /// What follows from it.
    pub class: ErrorClass,
    /// What, and the fix.
    pub message: String,
}

impl Problem {
    /// A problem.
    pub fn new(stage: Stage, class: ErrorClass, message: impl Into<String>) -> Self {
        Self { stage, class, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stage.describe().1, self.message)
    }
}
