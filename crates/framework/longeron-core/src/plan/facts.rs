use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;
use serde_json::Value;

use super::{OtherOwner, Predecessor, Problem, Sealer, Stage, Step, Verb};
use crate::{
    ConnectionDetails, Creator, Diff, Identity, Marker, Time, TokenSpec,
    wire::{ExternalName, Managed, Policies, Record, TokenInfo, keys},
};

/// Everything that a pass knows so far.
#[derive(Clone, Debug)]
pub struct Facts {
    /// The object as last read or written.
    pub object: Managed,
    /// What its policies allow.
    pub policies: Result<Policies, String>,
    /// What the connector says about its parameters.
    pub spec_info: SpecInfo,
    /// How long to wait for what.
    pub timeouts: Timeouts,
    /// When the pass began. Nothing that it observes was read earlier.
    pub began: Time,
    /// The record as it should be stored.
    pub record: Record,
    /// The latest state from the connector.
    pub state: Option<Value>,
    /// The server that the provider config points at, once connected. Empty if the connector names none.
    pub server: String,
    /// Whether the provider config has recorded this user and is held for it.
    pub is_usage_tracked: bool,
    /// Whether an earlier pass got as far as enlisting.
    pub had_usage: bool,
    /// The connection Secret, if it exists.
    pub secret: Option<Secret>,
    /// Secrets that this object published under other names.
    pub former_secrets: Vec<Secret>,
    /// The restored object that this one replaces.
    pub predecessor: Option<Predecessor>,
    /// What was seen under each external name.
    pub observations: BTreeMap<ExternalName, Observation>,
    /// Other objects that claim the external names that were observed.
    pub(super) other_owners: Vec<OtherOwner>,
    /// The result of searching by marker.
    pub search: Option<SearchResult>,
    /// What has gone wrong in this pass.
    pub problems: Vec<Problem>,
    /// The external name whose deletion the server accepted in this pass.
    pub(super) delete_accepted: Option<ExternalName>,
    /// Set once connected. Without one, the record is taken at its word.
    pub(super) sealer: Option<Sealer>,
    tried: Vec<Verb>,
}

/// What a connector can tell from the parameters alone.
#[derive(Clone, Debug, Default)]
pub struct SpecInfo {
    /// Set if the kind has a token.
    pub token: Option<TokenSpec>,
    /// Why the object's policies or status do not decode, so that nothing about it is known.
    pub unreadable: Option<String>,
    /// Why the parameters do not decode.
    pub undecodable: Option<String>,
    /// Why the parameters cannot be created or applied.
    pub invalid: Option<String>,
    /// Where a create would land.
    pub placement: String,
    /// The external name, where the caller chooses it.
    pub chosen_name: Option<ExternalName>,
    /// How long before expiry the token is to be replaced.
    pub renew_before: Option<Duration>,
}

/// The waits of the create protocol.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// How long a write may take to show in every read.
    pub grace: Duration,
    /// How long a request of unknown outcome may still take effect.
    pub window: Duration,
}

impl Timeouts {
    /// The pause between searches for an unsettled create.
    pub(super) fn patience(self) -> Duration {
        self.window / 18
    }

    /// How long an unsettled create gets to show in a search before another is sent.
    pub(super) fn before_retry(self) -> Duration {
        self.patience().max(self.grace)
    }

    /// How long an unsettled create is searched for: until it can no longer land, and every read would show it.
    pub(super) fn search(self) -> Duration {
        self.window.saturating_add(self.grace)
    }
}

/// A connection Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secret {
    /// Its data.
    pub data: ConnectionDetails,
    /// What its annotations say about the token.
    pub token_info: Option<TokenInfo>,
    /// Why it must not be touched, if it is someone else's.
    pub foreign: Option<String>,
    /// Whether it carries our label and this object's UID.
    pub claimed: bool,
    /// Whether this object is its controlling owner.
    pub owned: bool,
}

/// What observing found.
#[derive(Clone, Debug)]
pub enum Observation {
    /// The server says that there is no such thing, and that can be believed.
    Absent,
    /// The server has given the ID to another resource, so the one that was meant is gone.
    Reused,
    /// The server did not show it, but it is so new that a read may lag behind its creation until this time.
    Lagging(Time),
    /// The server did not show it, in words that also mean "hidden".
    Hidden(String),
    /// There is no telling, for this reason. Kept only for a name that the object has no claim to yet.
    Unreadable(String),
    /// There is.
    Present(Box<Present>),
}

/// How the server answered a request to delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deleted {
    /// It deleted the resource. That is proof, whatever later reads say.
    Confirmed,
    /// It accepted the request. The resource is gone once a read no longer finds it.
    Requested,
    /// It did not find the resource. That counts for no more than a read which does not.
    NotFound,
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
    /// Why it cannot be used yet.
    pub unavailable: Option<String>,
    /// Why it is not what the spec describes, in a way that no update can mend.
    pub misplaced: Option<String>,
    /// What keeps it from being looked after.
    pub obstacle: Option<String>,
    /// The name that it now has.
    pub renamed_to: Option<ExternalName>,
    /// What the server fixed when it made it. `None` if this look did not show that.
    pub identity: Option<Identity>,
    /// How far the server's clock is ahead of this machine's.
    pub server_clock_ahead: TimeDelta,
    /// Who made it.
    pub creator: Creator,
    /// Another object that the resource itself shows to be its manager.
    pub other_owner: Option<String>,
    /// The marker that it still carries.
    pub marker: Option<Marker>,
    /// Whether the published token is the current one, if the connector can tell.
    pub token_is_current: Option<bool>,
    /// When the current token expires, if the connector can tell.
    pub token_expires_at: Option<Time>,
    /// Values for parameters that the spec leaves out.
    pub defaults: Option<Value>,
    /// When the connector wants another look.
    pub again_at: Option<Time>,
}

/// What a search by marker found.
#[derive(Clone, Debug)]
pub enum SearchResult {
    /// Every marked thing that existed at this time.
    Complete(Time, Vec<Found>),
    /// The connector cannot tell, for this reason.
    Impossible(String),
}

/// A thing that carries this object's marker.
#[derive(Clone, Debug)]
pub struct Found {
    /// Its external name.
    pub name: ExternalName,
    /// Its marker.
    pub marker: Marker,
    /// Where it is.
    pub placement: String,
}

impl Facts {
    /// The facts at the start of a pass.
    pub fn new(object: Managed, spec_info: SpecInfo, policies_enabled: bool, timeouts: Timeouts, began: Time) -> Self {
        // A create that lands late would bring a chosen name back.
        let may_return = spec_info.chosen_name.is_some() && !object.status.external.unsettled.is_empty();
        let deleted = object.status.external.deleted().filter(|_| object.meta.is_deleting() && !may_return);
        let observations = deleted.map(|name| (name.into(), Observation::Absent)).into_iter().collect();
        Self {
            policies: Policies::resolve(
                &object.spec.management_policies,
                object.spec.deletion_policy,
                policies_enabled,
            ),
            record: object.status.external.clone(),
            state: object.status.at_provider.clone(),
            object,
            spec_info,
            timeouts,
            began,
            server: String::new(),
            is_usage_tracked: false,
            had_usage: false,
            secret: None,
            former_secrets: Vec::new(),
            predecessor: None,
            observations,
            other_owners: Vec::new(),
            search: None,
            problems: Vec::new(),
            delete_accepted: None,
            sealer: None,
            tried: Vec::new(),
        }
    }

    /// Notes that the shell is about to perform `step`.
    pub fn note_tried(&mut self, step: &Step) {
        self.tried.push(step.verb());
    }

    /// Whether this pass has tried a step that does this.
    pub fn has_tried(&self, verb: Verb) -> bool {
        self.tried.contains(&verb)
    }

    /// What the policies allow: nothing, if they are invalid.
    pub fn allowed(&self) -> Policies {
        self.policies.as_ref().copied().unwrap_or_default()
    }

    /// The external resource in play, if it was seen to exist.
    pub fn present(&self) -> Option<&Present> {
        match self.observations.get(self.name()?)? {
            Observation::Present(present) => Some(present),
            _ => None,
        }
    }

    /// Whether this object is known to have created or rightly imported `name`.
    pub fn has_verified(&self, name: &str) -> bool {
        self.record.name.as_deref() == Some(name)
    }

    /// The latest state of the external resource `name`.
    pub fn state_of(&self, name: &str) -> Option<&Value> {
        if let Some(Observation::Present(present)) = self.observations.get(name) {
            return present.state.as_ref();
        }
        let stored = self.record.name.as_deref().or(self.object.external_name());
        let is_renamed =
            stored.is_some() && stored == self.object.meta.annotation(keys::RENAMED_FROM) && self.has_created(name);
        self.state.as_ref().filter(|_| stored == Some(name) || is_renamed)
    }

    /// Whether the external resource has yet to become visible or usable.
    pub fn is_unready(&self) -> bool {
        self.record.unseen || self.present().is_some_and(|it| it.unavailable.is_some())
    }

    /// Whether the object has no past, owner, external name or Secret, so that no other object bears on it.
    pub fn is_independent(&self) -> bool {
        let has_past = self.had_usage || self.object.has_finalizer() || self.record != Record::default();
        let has_name = self.name().is_some() || self.spec_info.chosen_name.is_some();
        let meta = &self.object.meta;
        !has_past && !has_name && self.secret.is_none() && meta.owner_references.is_empty() && !meta.is_deleting()
    }

    pub(super) fn has_failed(&self, stage: Stage) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.stage == stage)
    }

    pub(super) fn wants_secret(&self) -> bool {
        self.object.spec.write_connection_secret_to_ref.is_some()
    }

    /// Why the connection Secret must not be touched.
    pub(super) fn foreign_secret(&self) -> Option<&str> {
        self.secret.as_ref()?.foreign.as_deref()
    }

    /// What the Secret says of its token, if this object published that.
    pub(super) fn own_secrets_stamp(&self) -> Option<&TokenInfo> {
        self.secret.as_ref().filter(|secret| secret.claimed)?.token_info.as_ref()
    }

    /// Whether this object created `name`. The annotation alone is a claim, not proof.
    pub(super) fn has_created(&self, name: &str) -> bool {
        self.object.meta.annotation(keys::CREATED) == Some(name)
            || (self.has_verified(name) && self.record.created_at.is_some())
    }

    /// Whether the object ever managed `name`, by its own account. A false one only gets it a new resource.
    pub(super) fn has_managed(&self, name: &str) -> bool {
        let (object, stored) = (&self.object, &self.object.status.external);
        // Another provider's annotations do not say what its create made.
        let created_elsewhere =
            object.meta.annotation(keys::CREATE_SUCCEEDED).is_some() && object.meta.annotation(keys::SERVER).is_none();
        let says_so = self.has_created(name)
            || stored.name.as_deref() == Some(name)
            || object.annotated_seal().is_some_and(|seal| seal.name == name)
            || created_elsewhere;
        // A copy of another object's manifest says so too.
        self.has_verified(name) || (says_so && self.record.refused.as_deref() != Some(name))
    }

    pub(super) fn is_our_marker(&self, marker: &Marker) -> bool {
        marker.uid == self.object.meta.uid
    }
}
