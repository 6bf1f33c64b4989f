//! What the connector reports about the external system.

use chrono::TimeDelta;
use serde_json::Value;

use super::status::Event;
use crate::{
    ConnectionDetails, Creator, Diff, Identity, Marker, Time,
    wire::{Condition, ExternalName},
};

/// What was observed under one external name.
#[derive(Clone, Debug)]
pub enum Observation {
    /// The server says that the resource does not exist, and reads can no longer lag behind its creation.
    Absent,
    /// The server has given the ID to another resource, so the one that was meant is gone.
    Reused,
    /// The server did not show it, but it is so new that a read may lag behind its creation until this time.
    Lagging(Time),
    /// The server did not show the resource, with this reply, which it also gives if the credential lacks access.
    Hidden(String),
    /// Observing failed for this reason. This is recorded only for a name that the object is asked to import.
    Unreadable(String),
    /// The resource exists.
    Present(Box<Present>),
}

/// How the server answered a request to delete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deleted {
    /// The server deleted the resource. This is believed even if a later read still shows the resource.
    Confirmed,
    /// The server accepted the request. The resource is gone once a read no longer finds it.
    Requested,
    /// The server did not find the resource. Like a read that finds nothing, this reply may come from a replica that
    /// lags.
    NotFound,
    /// The server has begun the operation with this ID. See [`pending`](Self::pending).
    Pending(String),
}

impl Deleted {
    /// The server has begun `operation`. No other request is sent until that ends.
    ///
    /// For a kind that [has no operations](crate::ManagedKind::HAS_OPERATIONS), this means
    /// [`Requested`](Self::Requested).
    pub fn pending(operation: impl Into<String>) -> Self {
        Self::Pending(operation.into())
    }
}

/// What a deleted object is to do about its external resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletion {
    /// Delete it.
    #[default]
    Proceed,
    /// Send nothing yet, and keep the finalizer. The text says what the object is waiting for, and what would end that.
    Wait(String),
    /// Leave it as it is, and remove the finalizer. The text says why.
    Leave(String),
}

/// An external resource that exists.
#[derive(Clone, Debug, Default)]
pub struct Present {
    /// For `status.atProvider`.
    pub state: Option<Value>,
    /// How it differs from the spec.
    pub diff: Diff,
    /// For the connection Secret.
    pub details: ConnectionDetails,
    /// Whether the connection Secret will have the only copy of something in `details`.
    pub has_irreplaceable_details: bool,
    /// Why it cannot be used yet.
    pub unavailable: Option<String>,
    /// Why the resource differs from the spec in a way that no update can fix, for example by being in another project.
    pub misplaced: Option<String>,
    /// Where the resource is, if this observation showed that.
    pub path: Option<String>,
    /// Why the connector cannot fully manage the resource. This is reported in the `Synced` condition.
    pub obstacle: Option<String>,
    /// What to do about the resource if the object is being deleted.
    pub deletion: Deletion,
    /// The placement of the resources that are inside this one.
    pub contents: Option<String>,
    /// The resource's new external name, if that has changed.
    pub renamed_to: Option<ExternalName>,
    /// The resource's owner and creation time, if this observation showed them.
    pub identity: Option<Identity>,
    /// How far the server's clock is ahead of this machine's.
    pub server_clock_ahead: TimeDelta,
    /// Who made it.
    pub creator: Creator,
    /// A description of another object whose marker the resource carries.
    pub other_owner: Option<String>,
    /// The marker that it still carries.
    pub marker: Option<Marker>,
    /// Whether the published token is the current one, if the connector can tell.
    pub token_is_current: Option<bool>,
    /// When the current token expires, if the connector can tell.
    pub token_expires_at: Option<Time>,
    /// Values for parameters that the spec leaves out.
    pub defaults: Option<Value>,
    /// When the connector wants the resource to be observed again.
    pub again_at: Option<Time>,
    /// The connector's own conditions.
    pub conditions: Vec<Condition>,
    /// The connector's own Events.
    pub events: Vec<Event>,
}

/// What a search by marker found.
#[derive(Clone, Debug)]
pub enum SearchResult {
    /// Every resource with this object's marker that existed at this time.
    Complete(Time, Vec<Found>),
    /// The connector cannot search, for this reason.
    Impossible(String),
}

/// An external resource that carries this object's marker.
#[derive(Clone, Debug)]
pub struct Found {
    /// Its external name.
    pub name: ExternalName,
    /// Its marker.
    pub marker: Marker,
    /// Where it is.
    pub placement: String,
}
