use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    evidence::{CreatePermit, Duplicate, OwnedResource, RecoveredCreate, ReplacedToken},
    problem::Problem,
    verb::Verb,
};
use crate::{
    ConnectionDetails, Operation, Time,
    wire::{ExternalName, Handover, Meta, Record, TokenInfo, keys},
};

/// One thing for the reconciler to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Fill parameters in from references.
    ResolveReferences,
    /// Read the Secrets and ConfigMaps that the spec names.
    ReadSources,
    /// Get a client from the provider config.
    Connect,
    /// Ask the server where the place that the spec names is, for the provider config's access rules.
    Locate,
    /// Make the ProviderConfigUsage, and add finalizers to the provider config and its credentials.
    TrackUsage,
    /// Read the connection Secret from the API server, not the cache.
    ReadSecret,
    /// Ask the server about an operation, and record the resource if it has created one.
    PollOperation(Operation),
    /// Observe the external resource of this name.
    Observe(ExternalName),
    /// Search for external resources that carry this object's marker.
    Search(Vec<Query>),
    /// Replace [`Facts::record`](super::Facts::record). The next status write stores it.
    SetRecord(Record),
    /// Store the record now, because the next step relies on it.
    SaveRecord,
    /// Change annotations or the finalizer, guarded by `resourceVersion`.
    PatchMetadata(MetadataPatch),
    /// Record the external resource that an interrupted create made as this object's.
    Adopt(RecoveredCreate),
    /// Delete an external resource that an interrupted create made, and that the object does not use.
    DeleteDuplicate(Duplicate),
    /// Set the create-pending annotation, create the resource, store its token and record the result. This step is
    /// never cancelled.
    Create(CreatePermit),
    /// Get a new token and store it. This step is never cancelled.
    RotateToken(OwnedResource, RotationReason),
    /// As [`Create`](Self::Create), for a token that is to replace the object's own.
    CreateSuccessor(CreatePermit, RotationReason),
    /// Delete a token that has a successor.
    Revoke(ReplacedToken),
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
    /// Delete or orphan the connection Secret, then remove the finalizer.
    Finalize {
        /// True if the external resource is orphaned, so that its Secret is still needed.
        keep_secret: bool,
    },
    /// End the reconcile.
    Finish(Outcome),
}

impl Step {
    /// The step's verb.
    pub fn verb(&self) -> Verb {
        match self {
            Self::ResolveReferences => Verb::ResolveReferences,
            Self::ReadSources => Verb::ReadSources,
            Self::PollOperation(_) => Verb::PollOperation,
            Self::Connect => Verb::Connect,
            Self::Locate => Verb::Locate,
            Self::TrackUsage => Verb::TrackUsage,
            Self::ReadSecret => Verb::ReadSecret,
            Self::Observe(_) => Verb::Observe,
            Self::Search(_) => Verb::Search,
            Self::SetRecord(_) => Verb::SetRecord,
            Self::SaveRecord => Verb::SaveRecord,
            Self::PatchMetadata(_) => Verb::PatchMetadata,
            Self::Adopt(_) => Verb::Adopt,
            Self::DeleteDuplicate(_) => Verb::DeleteDuplicate,
            Self::Create(_) | Self::CreateSuccessor(..) => Verb::Create,
            Self::Revoke(_) => Verb::Revoke,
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

    /// Whether the reconcile continues if this step fails. For example, a failed update must not delay a token's
    /// rotation.
    pub fn is_optional(&self) -> bool {
        use Verb::*;
        matches!(
            self.verb(),
            ResolveReferences
                | ReadSources
                | PollOperation
                | Revoke
                | Locate
                | TrackUsage
                | Search
                | DeleteDuplicate
                | RotateToken
                | Publish
                | RemoveMarker
                | Update
        )
    }
}

/// How a reconcile ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Nothing more can be done now.
    Idle,
    /// The object is paused, for this reason.
    Paused(&'static str),
    /// The object is waiting for this, and is requeued soon.
    Waiting(String),
    /// The object asks for something that must not be done.
    Refused(Problem),
    /// The object is deleted and no longer has the provider's finalizer.
    Gone,
}

/// Why a token is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotationReason {
    /// The token that the create returned never reached the Secret.
    NeverPublished,
    /// The Secret no longer has the token.
    Lost,
    /// The external system no longer accepts the token.
    Revoked,
    /// The token is near or past its expiry.
    Due,
    /// An earlier reset got no reply and may have replaced the token, and the connector cannot check that.
    UnconfirmedReset,
    /// The token differs from the spec, and cannot be edited.
    Changed,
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
            Self::Changed => ("changed", "the spec asks for other settings, and a token cannot be edited"),
            Self::Requested => ("requested", "longeron.dev/rotate-requested-at has a new value"),
        }
    }
}

/// One search for external resources that carry a marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// Where to look.
    pub placement: String,
    /// When the earliest of the creates began. Older resources can be skipped.
    pub since: Time,
    /// `since` by the server's clock, if that is known.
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
    /// A patch that adds the finalizer if it is missing.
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
