//! Replaces a token that is itself the external resource: creates a successor, and revokes the old one later.
//!
//! The successor is made like any other resource, so one whose reply is lost is found by its marker. The write that
//! records the successor also lists the old token as replaced, so neither is ever unrecorded.

use std::{
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use chrono::SubsecRound;
use serde::{Deserialize, Serialize};

use super::{
    access,
    evidence::{CreatePermit, OwnedResource, ReplacedToken},
    facts::Facts,
    observation::{Deleted, Found, Observation, Present},
    phase::{Phase, refuse, wait},
    problem::Stage,
    step::{RotationReason, Step},
    token::Token,
    verb::Verb,
};
use crate::{
    ErrorClass, Replacement, Time,
    time::{CLOCK_MARGIN, after},
    wire::{ExternalName, keys},
};

/// The most tokens of one object that wait to be revoked.
const MAX_REPLACED: usize = 16;

/// The least overlap of a published token. Zero is kept for one that was never published, which is revoked at once.
const MIN_OVERLAP: Duration = Duration::from_millis(1);

/// A token that has a successor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replaced {
    pub(super) name: ExternalName,
    pub(super) replaced_at: Time,
    pub(super) revoke_at: Time,
}

impl Replaced {
    /// Whether `present` was made after this token was replaced. A server that was restored gives out names again.
    pub(super) fn is_older_than(&self, present: &Present) -> bool {
        let created_at = present.identity.as_ref().and_then(|seen| seen.created_at);
        created_at.is_some_and(|at| at - self.replaced_at - present.server_clock_ahead > CLOCK_MARGIN)
            || present.marker.as_ref().is_some_and(|marker| self.precedes(marker.attempt))
    }

    fn precedes(&self, attempt: Time) -> bool {
        attempt - self.replaced_at > CLOCK_MARGIN
    }
}

impl Facts {
    pub(super) fn has_successors(&self) -> bool {
        self.spec_info.token.is_some_and(|token| token.replacement == Replacement::Successor)
    }

    /// The replaced tokens in the annotation and in status. Either may have been lost.
    fn stored_replaced(&self) -> Vec<Replaced> {
        let places = [self.object.meta.annotation(keys::REPLACED), self.record.replaced.as_deref()];
        let lists = places.into_iter().filter_map(|text| self.read_signed::<Vec<Replaced>>(keys::REPLACED, text));
        let mut all: Vec<_> = lists.flatten().filter(|it| !self.has_verified(&it.name)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }

    /// Copies the annotation's list to the record. Status must never name a successor without what it replaced.
    pub(super) fn record_replaced(&mut self) {
        self.record.replaced = self.sign_replaced(&self.stored_replaced());
    }

    fn sign_replaced(&self, all: &[Replaced]) -> Option<String> {
        if all.is_empty() { None } else { self.sign(keys::REPLACED, &all) }
    }

    /// The names in a stored list that is being dropped because its signature is for another address, proxy or key.
    pub(super) fn abandoned_tokens(&self) -> Vec<ExternalName> {
        let stored = self.object.status.external.replaced.as_deref();
        let is_dropped = |text: &&str| {
            self.record.replaced.as_deref() != Some(text)
                && self.read_signed::<Vec<Replaced>>(keys::REPLACED, Some(text)).is_none()
        };
        let list = stored
            .filter(is_dropped)
            .and_then(|text| serde_json::from_str::<Vec<Replaced>>(text.split_once(' ')?.1).ok());
        list.into_iter().flatten().map(|it| it.name).take(MAX_REPLACED).collect()
    }

    pub(super) fn is_replaced(&self, name: &str) -> bool {
        self.stored_replaced().iter().any(|it| it.name == name)
    }

    /// Whether a search has found a replaced token, and not a later one that was given the same name.
    pub(super) fn is_found_replaced(&self, found: &Found) -> bool {
        self.stored_replaced().iter().any(|it| it.name == found.name && !it.precedes(found.marker.attempt))
    }

    /// As [`is_found_replaced`](Self::is_found_replaced), for what was observed.
    pub(super) fn is_seen_replaced(&self, name: &str, present: &Present) -> bool {
        self.stored_replaced().iter().any(|it| it.name == name && !it.is_older_than(present))
    }

    /// The replaced tokens that may still be ours to revoke.
    pub(super) fn unrevoked(&self) -> Vec<Replaced> {
        let mut all = self.stored_replaced();
        all.retain(|it| match self.observations.get(&it.name) {
            Some(Observation::Absent | Observation::Reused) => false,
            Some(Observation::Present(present)) => !self.has_passed_on(it, present),
            _ => true,
        });
        all
    }

    /// The value that [`keys::REPLACED`] should have, once `successor` is the object's resource.
    pub(super) fn replaced_annotation(&self, successor: &str, now: Time) -> Option<String> {
        let (mut all, replaced_at) = (self.unrevoked(), now.trunc_subsecs(3));
        let is_replaced = |old: &ExternalName| self.has_successors() && old != successor && !self.is_gone(old);
        all.extend(self.record.name.clone().filter(is_replaced).map(|name| {
            // Nobody can be using a token that never reached the Secret.
            let is_unused = self.has_created(&name) && self.last_published(&name).is_none();
            let revoke_at =
                if is_unused { replaced_at } else { after(replaced_at, self.spec_info.overlap.max(MIN_OVERLAP)) };
            Replaced { name, replaced_at, revoke_at }
        }));
        all.retain(|it| it.name != successor);
        all.sort_by(|a, b| a.name.cmp(&b.name));
        self.sign_replaced(&all)
    }

    /// Notes the server's reply to the request to revoke `name`.
    pub fn note_revoked(&mut self, name: &str, answer: &Deleted) {
        self.revoked.push(name.into());
        self.observations.remove(name);
        if *answer == Deleted::Confirmed {
            self.observations.insert(name.into(), Observation::Absent);
        }
    }

    /// When the next replaced token is revoked, or is looked at again.
    pub(super) fn next_revocation(&self, now: Time) -> Option<Time> {
        let again = after(now, self.timeouts.search_interval());
        self.unrevoked().iter().map(|it| if it.revoke_at > self.began { it.revoke_at.max(now) } else { again }).min()
    }
}

pub(super) fn create(facts: &Facts, ours: &OwnedResource, present: &Present, why: RotationReason, now: Time) -> Phase {
    if facts.has_tried(Verb::Create) || facts.object.pending_create().is_some() {
        return Continue(());
    }
    let attempt = facts.own_token_info().filter(|it| it.name != *ours.name()).and_then(|it| it.attempt);
    if facts.record.unsettled.iter().any(|it| Some(it.attempt) == attempt) {
        return wait("waiting for the successor whose token is in the connection Secret to become visible");
    }
    // A successor is made from the spec. It is a mere renewal only if the spec still describes the token.
    if let Some(why) = present.misplaced.as_ref().or(facts.spec_info.invalid.as_ref()) {
        return refuse(Stage::Rotate, ErrorClass::Invalid, why);
    }
    let is_renewal = present.diff.is_empty();
    if facts.has_failed(Stage::Read).is_some() || (!is_renewal && facts.has_failed(Stage::Resolve).is_some()) {
        return Continue(());
    }
    if !is_renewal {
        access::check_create(facts)?;
    }
    if facts.unrevoked().len() >= MAX_REPLACED {
        let why = format!("{MAX_REPLACED} replaced tokens have yet to be revoked: wait for their overlap to end");
        return refuse(Stage::Rotate, ErrorClass::Rejected, why);
    }
    Break(Step::CreateSuccessor(CreatePermit::for_successor(facts, ours, now), why))
}

/// Revokes each replaced token whose overlap has ended, provided that the Secret has a token to use in its place.
pub(super) fn revoke(facts: &Facts, now: Time) -> Phase {
    let (may, is_deleting) = (facts.allowed(), facts.object.meta.is_deleting());
    let has_token = || matches!(facts.token(now), Token::Published { revoked: false, .. } | Token::NoSecretRef);
    let is_due = |it: &Replaced| is_deleting || it.revoke_at == it.replaced_at || (it.revoke_at <= now && has_token());
    for replaced in facts.unrevoked().into_iter().filter(|it| (may.create || may.update || may.delete) && is_due(it)) {
        match facts.observations.get(&replaced.name) {
            None => return Break(Step::Observe(replaced.name)),
            Some(Observation::Present(present))
                if !facts.revoked.contains(&replaced.name) && facts.has_failed(Stage::Revoke).is_none() =>
            {
                if let Some(token) = ReplacedToken::prove(facts, &replaced, present) {
                    return Break(Step::Revoke(token));
                }
            }
            Some(_) => {}
        }
    }
    Continue(())
}
