//! Keeps one manager for each external resource when several processes each serve a share of the cluster.
//!
//! A share caches only its own objects, so it learns of other claims from a live list. Before an object takes a name
//! that it has no claim to, it goes through these steps:
//!
//! 1. It stores its *intent* in an annotation.
//! 2. It reads a list that began after that write, and goes on only if the list shows no other claim or intent.
//! 3. It keeps the intent until its claim is stored.
//!
//! Of two objects that do this at once, at least one sees the other, so they never both go on. If each sees the other,
//! the younger withdraws its intent, and the older goes on once a list shows that.

use std::ops::ControlFlow::Continue;

use serde_json::json;

use super::{
    claim::{ExternalNameClaim, OtherOwner},
    facts::Facts,
    observation::{Observation, Present},
    phase::{Phase, patch_metadata, wait},
    step::MetadataPatch,
};
use crate::{
    Identity, Time,
    time::after,
    wire::{ExternalName, Managed, SealKind, keys},
};

/// How much the next steps depend on a live list of the claims to an external name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListNeed {
    /// No other claim could change them.
    None,
    /// The object manages the resource, and goes on if the share has no right to list. A list may show a later seal, as
    /// after a restore.
    IfPossible,
    /// The object is about to create a resource under a chosen name, and goes on if the share has no right to list.
    IfAllowed,
    /// The object is about to import or adopt the resource, and must not without a list.
    Always,
}

/// A claim or an intent that a live list showed.
#[derive(Clone, Debug)]
pub struct ListedClaim {
    owner: OtherOwner,
    /// `None` if the object does not say.
    server: Option<String>,
    is_intent: bool,
}

/// What a live list showed about one external name.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    name: ExternalName,
    claims: Vec<ListedClaim>,
    /// Whether the list began after this object had stored its intent.
    follows_intent: bool,
}

impl ListedClaim {
    /// The claim and the intent that `object` has for `name`. The other parameters are as in [`OtherOwner`].
    pub fn all_of(object: &Managed, name: &str, has_same_config: bool, description: &str) -> Vec<Self> {
        let meta = &object.meta;
        let owner = |claim| OtherOwner {
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            creation_timestamp: meta.creation_timestamp,
            claim,
            has_same_config,
            description: description.into(),
        };
        let claim = ExternalNameClaim::all_of(object).into_iter().find(|claim| claim.name == name).map(|claim| {
            let server = object.status.external.server.as_deref().or(meta.annotation(keys::SERVER)).map(Into::into);
            Self { owner: owner(claim), server, is_intent: false }
        });
        let is_released = meta.is_deleting() && !object.has_finalizer();
        // A paused object cannot withdraw its intent. It reads another list before it acts on it.
        let is_idle = is_released || meta.annotation(keys::PAUSED) == Some("true");
        let intent = object.intent().filter(|(_, wanted)| wanted == name && !is_idle).map(|(server, name)| {
            let identity = Identity::default();
            let claim = ExternalNameClaim {
                name,
                seal: None,
                recorded_on: None,
                annotated_on: None,
                identity,
                is_creating: false,
            };
            Self { owner: owner(claim), server: Some(server), is_intent: true }
        });
        claim.into_iter().chain(intent).collect()
    }
}

impl Facts {
    /// What a share must ask the API server before it notes that `present` was observed under `name`.
    pub fn list_need(&self, name: &str, present: Option<&Present>) -> ListNeed {
        if !self.allowed().manages() || self.was_renamed_to(name) {
            return ListNeed::None;
        }
        match present {
            Some(present) if self.shows_our_create(name, present) => ListNeed::None,
            Some(_) if self.has_verified(name) => ListNeed::IfPossible,
            Some(_) if self.object.external_name() == Some(name) => ListNeed::Always,
            None if self.may_create_as(name) => ListNeed::IfAllowed,
            _ => ListNeed::None,
        }
    }

    /// Whether the object has yet to store its intent to take `name`. Until it has, a list of any age will do.
    pub fn lacks_intent(&self, name: &str) -> bool {
        self.has_no_claim(name) && !self.has_intent(name)
    }

    /// Notes what other objects claim, according to a live list. Unless the object [lacks an intent](Self::lacks_intent),
    /// the list must have begun after its intent or its claim was stored.
    pub fn note_listed_claims(&mut self, name: &str, claims: Vec<ListedClaim>) {
        let follows_intent = self.has_intent(name);
        self.listed.retain(|listed| listed.name != name);
        self.listed.push(Listed { name: name.into(), claims, follows_intent });
    }

    /// Whether the server has said in this reconcile that the object's own resource is now called `name`.
    fn was_renamed_to(&self, name: &str) -> bool {
        let own = self.record.name.as_ref().and_then(|own| self.observations.get(own));
        matches!(own, Some(Observation::Present(present)) if present.renamed_to.as_deref() == Some(name))
    }

    /// Whether a create under `name` may follow, and another object could want that name too.
    fn may_create_as(&self, name: &str) -> bool {
        let (meta, spec) = (&self.object.meta, &self.spec_info);
        let is_own = self.record.name.as_ref().is_none_or(|own| own == name);
        let may_create = self.allowed().create && !meta.is_deleting() && spec.invalid.is_none();
        spec.chosen_name.is_some() && may_create && is_own && !name.contains(meta.uid.as_str())
    }

    fn has_no_claim(&self, name: &str) -> bool {
        !self.has_verified(name) && self.seal_on(name).is_none()
    }

    fn has_intent(&self, name: &str) -> bool {
        self.object.intent().is_some_and(|(server, wanted)| server == self.server && wanted == name)
    }

    fn listed_claims(&self, name: &str) -> impl Iterator<Item = &ListedClaim> {
        let all = self.listed.iter().filter(move |listed| listed.name == name).flat_map(|listed| &listed.claims);
        all.filter(|it| it.server.as_ref().is_none_or(|server| *server == self.server))
    }

    /// The objects that the list showed to claim `name`.
    pub(super) fn listed_owners(&self, name: &str) -> impl Iterator<Item = &OtherOwner> {
        self.listed_claims(name).filter(|it| !it.is_intent).map(|it| &it.owner)
    }

    fn other_intents(&self, name: &str) -> impl Iterator<Item = &OtherOwner> {
        self.listed_claims(name).filter(|it| it.is_intent).map(|it| &it.owner)
    }

    /// An object whose seal or record this share cannot check, perhaps because its own share has another key. Such a
    /// claim keeps this object from taking `name`, but takes nothing from it.
    pub(super) fn unchecked_owner(&self, name: &str, present: Option<&Present>) -> Option<&OtherOwner> {
        self.listed_owners(name).filter(|_| !self.has_verified(name)).find(|other_owner| {
            let claim = &other_owner.claim;
            let is_reserved = claim.seal.as_ref().is_some_and(|seal| seal.kind == SealKind::Reserved);
            let has_lapsed = is_reserved && present.is_some() && !claim.is_creating;
            (claim.seal.is_some() || claim.recorded_on.is_some())
                && self.seal_of(other_owner).is_none()
                && !has_lapsed
                && !self.is_for_other_resource(claim, present)
        })
    }

    /// Why the object may not take `name` yet, though no other object manages it.
    pub(super) fn unconfirmed_intent(&self, name: &str) -> Option<String> {
        let listed = self.listed.iter().find(|listed| listed.name == name).filter(|_| self.has_no_claim(name))?;
        match self.other_intents(name).next() {
            Some(other) => Some(format!("{name} is about to be managed by {}", other.description)),
            None => (!listed.follows_intent).then(|| checking(name)),
        }
    }

    /// Whether the object should have the intent to take `name`.
    fn wants(&self, name: &str) -> bool {
        let is_free = match self.observations.get(name) {
            Some(Observation::Present(present)) => self.objection(name, present).is_none(),
            Some(Observation::Absent) => self.may_create_as(name) && self.other_owner(name, None).is_none(),
            _ => false,
        };
        let meta = &self.object.meta;
        let outranks = |other: &OtherOwner| {
            self.has_intent(name) && (meta.creation_timestamp, &meta.uid) < (other.creation_timestamp, &other.uid)
        };
        let is_listed = self.listed.iter().any(|listed| listed.name == name);
        is_listed && is_free && self.has_no_claim(name) && self.other_intents(name).all(outranks)
    }
}

fn checking(name: &str) -> String {
    format!("checking that no object of another share manages {name}")
}

/// Stores the intent, and ends the reconcile. One list can then serve all the objects that have done so meanwhile.
pub(super) fn store_intent(facts: &Facts) -> Phase {
    let Some(Listed { name, .. }) = facts.listed.iter().find(|it| !it.follows_intent && facts.wants(&it.name)) else {
        return Continue(());
    };
    patch_metadata(facts, MetadataPatch::default().set(keys::INTENT, json!([facts.server, name]).to_string()))?;
    wait(checking(name))
}

/// Removes an intent that the object has given up, or that a stored claim has replaced.
pub(super) fn withdraw_intent(facts: &Facts) -> Phase {
    let object = &facts.object;
    let is_needed = object.intent().is_some_and(|(_, name)| {
        let is_stored = object.status.external.name.as_ref() == Some(&name)
            || object.annotated_seal().is_some_and(|seal| seal.name == name);
        facts.wants(&name) || (facts.has_verified(&name) && !is_stored)
    });
    if is_needed || object.meta.annotation(keys::INTENT).is_none() {
        return Continue(());
    }
    patch_metadata(facts, MetadataPatch::default().set(keys::INTENT, None))
}

/// Waits for a pending create that another share may still be making, as when the object has just moved from there.
/// Recovering it now could reset a token that the other share is about to store.
pub(super) fn await_other_creator(facts: &Facts, attempt: Time, now: Time) -> Phase {
    let timeout = facts.other_creator_timeout;
    let has_ended = facts.record.unsettled.iter().any(|it| it.attempt == attempt)
        || facts.own_token_info().is_some_and(|token_info| token_info.attempt == Some(attempt));
    // The second bound keeps a time far in the future from stalling the object.
    if !has_ended && now < after(attempt, timeout) && attempt < after(now, timeout) {
        return wait("waiting for a create that another share may have begun");
    }
    Continue(())
}
