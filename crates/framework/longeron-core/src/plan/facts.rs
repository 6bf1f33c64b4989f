use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{
    claim::{OtherOwner, Sealer},
    observation::{Observation, Present, SearchResult},
    problem::{Problem, Stage},
    shares::Listed,
    verb::Verb,
};
use crate::{
    ConnectionDetails, Marker, Prerequisite, Source, Time, TokenSpec,
    access::{Access, Place},
    wire::{ExternalName, Handover, Managed, Policies, Record, TokenInfo, UnconfirmedCreate, keys},
};

/// Everything that a reconcile knows so far.
#[derive(Clone, Debug)]
pub struct Facts {
    /// The object as last read or written.
    pub object: Managed,
    /// What the object's management and deletion policies allow, or why they are invalid.
    pub policies: Result<Policies, String>,
    /// What the connector says about the spec.
    pub spec_info: SpecInfo,
    /// How long reads may lag, and how long requests may stay in flight.
    pub timeouts: Timeouts,
    /// When the reconcile began. Every observation in it was made after this time.
    pub began: Time,
    /// The value of `status.external` that the next status write stores.
    pub record: Record,
    /// The latest value of `status.atProvider`.
    pub state: Option<Value>,
    /// The server that the provider config points at, once connected. Empty if the connector names none.
    pub server: String,
    /// What limits the use of the provider config. Set it before [`Facts::note_connected`].
    pub access: Access,
    /// Where the spec asks for the resource to be, once that has been looked up.
    pub place: Place,
    /// The spec's prerequisites that an object in the same namespace is known to manage.
    pub(super) own_prerequisites: Vec<Prerequisite>,
    /// Whether the object has a ProviderConfigUsage, and its provider config has the in-use finalizer.
    pub is_usage_tracked: bool,
    /// Whether an earlier reconcile made a ProviderConfigUsage, which happens just before a create.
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
    /// In a share, what live lists showed of other objects' claims.
    pub(super) listed: Vec<Listed>,
    /// In a share, how long a create that another share began may take to be recorded. Otherwise zero.
    pub other_creator_timeout: Duration,
    /// The result of searching by marker.
    pub search: Option<SearchResult>,
    /// What has gone wrong in this reconcile.
    pub problems: Vec<Problem>,
    /// The external name whose deletion the server accepted in this reconcile.
    pub(super) delete_accepted: Option<ExternalName>,
    /// The replaced tokens that this reconcile has asked the server to revoke.
    pub(super) revoked: Vec<ExternalName>,
    /// Whether the server has said that it is no longer working on the stored operation.
    pub(super) has_operation_ended: bool,
    /// A digest of what the spec's sources hold, once they have been read.
    pub sources_digest: Option<String>,
    /// Set by [`Facts::note_connected`]. While it is `None`, the record is trusted without a seal.
    pub(super) sealer: Option<Sealer>,
    /// The steps tried so far, in order.
    pub(super) tried: Vec<Verb>,
}

/// What is known from the kind and the spec, before any call to the external system.
#[derive(Clone, Debug, Default)]
pub struct SpecInfo {
    /// Set if the kind has a token.
    pub token: Option<TokenSpec>,
    /// Why the object's policies or status do not decode. Nothing is done to such an object.
    pub unreadable: Option<String>,
    /// Why the parameters do not decode.
    pub undecodable: Option<String>,
    /// Why the parameters cannot be created or applied.
    pub invalid: Option<String>,
    /// What is wrong with the object, but stops nothing.
    pub warning: Option<String>,
    /// Whether the resource serves the whole external system.
    pub is_instance_wide: bool,
    /// Where a create would put the resource, such as a project's ID.
    pub placement: String,
    /// The external name, if the connector chooses it and the server does not.
    pub chosen_name: Option<ExternalName>,
    /// Whether the kind [has an implicit name](crate::ManagedKind::HAS_IMPLICIT_NAME).
    pub has_implicit_name: bool,
    /// The other resources that this one is put in or draws on.
    pub prerequisites: Vec<Prerequisite>,
    /// How long before expiry the token is to be replaced.
    pub renew_before: Option<Duration>,
    /// How long a token goes on working after its successor is published.
    pub overlap: Duration,
    /// The Secrets and ConfigMaps that the spec names.
    pub sources: Vec<Source>,
}

/// How long the external system may take to apply a request and to show its result.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// How long a write may take to show in every read.
    pub grace: Duration,
    /// How long a request of unknown outcome, or an operation, may still take effect.
    pub window: Duration,
}

impl Timeouts {
    /// The timeouts of `create`. One that has ended can no longer take effect.
    pub(super) fn of(self, create: &UnconfirmedCreate) -> Self {
        if create.ended { Self { window: Duration::ZERO, ..self } } else { self }
    }

    /// The interval between searches for the result of an unconfirmed create.
    pub(super) fn search_interval(self) -> Duration {
        self.window / 18
    }

    /// How long to search for the result of an unconfirmed create before sending another create.
    pub(super) fn before_retry(self) -> Duration {
        self.search_interval().max(self.grace)
    }

    /// How long to search in all: until the request can no longer take effect, and every read would show its result.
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
    /// Why the Secret must not be written, if it belongs to something else.
    pub foreign: Option<String>,
    /// Whether it carries our label and this object's UID.
    pub claimed: bool,
    /// Whether this object is its controlling owner.
    pub owned: bool,
}

/// An earlier object with the same [role](crate::wire::Managed::role), which came back with stale owner references.
#[derive(Clone, Debug)]
pub enum Predecessor {
    /// The predecessor still exists.
    Restored {
        /// When it was restored.
        at: Time,
        /// Whether it is being deleted.
        is_deleting: bool,
    },
    /// The predecessor is gone, and left this.
    Gone(Handover),
    /// The predecessor is gone, and what it left does not decode, for this reason.
    Unreadable(String),
}

impl Facts {
    /// The facts at the start of a reconcile.
    pub fn new(object: Managed, spec_info: SpecInfo, policies_enabled: bool, timeouts: Timeouts, began: Time) -> Self {
        // A confirmed delete stands in for an observation, unless an unconfirmed create may yet bring the chosen name
        // back.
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
            access: Access::default(),
            place: Place::default(),
            own_prerequisites: Vec::new(),
            is_usage_tracked: false,
            had_usage: false,
            secret: None,
            former_secrets: Vec::new(),
            predecessor: None,
            observations,
            other_owners: Vec::new(),
            listed: Vec::new(),
            other_creator_timeout: Duration::ZERO,
            search: None,
            problems: Vec::new(),
            delete_accepted: None,
            revoked: Vec::new(),
            has_operation_ended: false,
            sources_digest: None,
            sealer: None,
            tried: Vec::new(),
        }
    }

    /// Whether this reconcile has tried a step with this verb.
    pub fn has_tried(&self, verb: Verb) -> bool {
        self.tried.contains(&verb)
    }

    /// Whether this reconcile has tried a step with this verb since its latest observation.
    pub(super) fn has_tried_since_observing(&self, verb: Verb) -> bool {
        self.tried.iter().rev().take_while(|tried| **tried != Verb::Observe).any(|tried| *tried == verb)
    }

    /// What the policies allow: nothing, if they are invalid.
    pub fn allowed(&self) -> Policies {
        self.policies.as_ref().copied().unwrap_or_default()
    }

    /// The resource under [`name`](Self::name), if it was seen to exist.
    pub fn present(&self) -> Option<&Present> {
        match self.observations.get(self.name()?)? {
            Observation::Present(present) => Some(present),
            _ => None,
        }
    }

    /// Whether the record shows that this object created `name`, or passed the checks to import it.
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

    /// True for a new object with no finalizer, record, owner, prerequisite, external name or Secret. No other object
    /// can affect such an object, so it is safe to reconcile before the caches have synced.
    pub fn is_independent(&self) -> bool {
        let has_past = self.had_usage || self.object.has_finalizer() || self.record != Record::default();
        let has_name = self.name().is_some() || self.spec_info.chosen_name.is_some();
        let meta = &self.object.meta;
        let has_relations = !meta.owner_references.is_empty() || !self.spec_info.prerequisites.is_empty();
        !has_past && !has_name && self.secret.is_none() && !has_relations && !meta.is_deleting()
    }

    /// The value of `status.external.appliedSources` for what the spec's sources now hold.
    pub(super) fn sources_tag(&self) -> Option<String> {
        self.tag("sources", self.sources_digest.as_ref()?)
    }

    /// Whether the last create or update of `name` was given what the spec's sources now hold.
    pub fn has_applied_sources(&self, name: &str) -> bool {
        self.has_verified(name) && self.sources_tag().is_some_and(|tag| self.record.applied_sources == Some(tag))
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

    /// The Secret's annotations about its token, if this object published the Secret.
    pub(super) fn own_token_info(&self) -> Option<&TokenInfo> {
        self.secret.as_ref().filter(|secret| secret.claimed)?.token_info.as_ref()
    }

    /// Whether the object has Crossplane's annotation for a create, and none of ours. With an implicit name, ours is set
    /// when the object is taken over.
    pub fn was_created_by_another_provider(&self) -> bool {
        let has = |key| self.object.meta.annotation(key).is_some();
        has(keys::CREATE_SUCCEEDED) && !has(keys::CREATED) && !self.spec_info.has_implicit_name
    }

    /// Whether the annotations or the record say that this object created `name`. Tenants can write annotations, so
    /// this proves nothing.
    pub fn has_created(&self, name: &str) -> bool {
        self.object.meta.annotation(keys::CREATED) == Some(name)
            || (self.has_verified(name) && self.record.created_at.is_some())
    }

    /// Whether the object's annotations or status say that it once managed `name`. They need no proof: forging them
    /// only has a new resource created.
    pub(super) fn has_managed(&self, name: &str) -> bool {
        let (object, stored) = (&self.object, &self.object.status.external);
        // Other providers record that a create succeeded, but not which name it returned.
        let created_elsewhere =
            object.meta.annotation(keys::CREATE_SUCCEEDED).is_some() && object.meta.annotation(keys::SERVER).is_none();
        let says_so = self.has_created(name)
            || stored.name.as_deref() == Some(name)
            || object.annotated_seal().is_some_and(|seal| seal.name == name)
            || created_elsewhere;
        // A copy of another object's manifest has the same annotations, and is recognised by having been refused.
        self.has_verified(name) || (says_so && self.record.refused.as_deref() != Some(name))
    }

    pub(super) fn is_our_marker(&self, marker: &Marker) -> bool {
        marker.uid == self.object.meta.uid
    }
}
