//! Works out whether the connection Secret of a kind with no token holds the only copy of something.
//!
//! Such a Secret gets no owner reference. The garbage collector would delete it before any finalizer runs in a
//! foreground deletion, and after a restore that gives its owner a new UID.

use std::ops::ControlFlow::Continue;

use super::{
    facts::{Facts, Secret},
    observation::Present,
    phase::{Phase, patch_metadata},
    step::MetadataPatch,
};
use crate::wire::keys;

/// The value of [`keys::IRREPLACEABLE`] from a create until an observation shows which details can be read again.
const UNKNOWN: &str = "unknown";

impl Facts {
    /// Whether the Secret is irreplaceable, or `None` if this observation cannot tell.
    fn is_irreplaceable(&self, present: &Present) -> Option<bool> {
        let is_recorded = self.object.meta.annotation(keys::IRREPLACEABLE).is_some_and(|it| it != UNKNOWN);
        if is_recorded || (present.has_irreplaceable_details && self.wants_secret()) {
            return Some(true);
        }
        // An obstacle may have kept the connector from reading some details.
        if present.obstacle.is_some() {
            return None;
        }
        let has_more = |secret: &Secret| secret.data.iter().any(|(key, _)| present.details.get(key).is_none());
        if self.former_secrets.iter().any(has_more) { Some(true) } else { self.own_secret().map(has_more) }
    }

    /// Whether the Secret should have the object as its owner.
    pub(super) fn should_own_secret(&self, present: &Present) -> bool {
        self.spec_info.token.is_none()
            && match (self.is_irreplaceable(present), self.own_secret()) {
                (Some(is_irreplaceable), _) => !is_irreplaceable,
                (None, Some(secret)) => secret.owned,
                (None, None) => self.object.meta.annotation(keys::IRREPLACEABLE).is_none(),
            }
    }

    /// Adds what this observation shows of the Secret.
    pub(super) fn with_irreplaceable(&self, patch: MetadataPatch, present: &Present) -> MetadataPatch {
        match self.is_irreplaceable(present).filter(|_| self.spec_info.token.is_none()) {
            Some(is_irreplaceable) => patch.set(keys::IRREPLACEABLE, is_irreplaceable.then(|| "true".to_owned())),
            None => patch,
        }
    }

    /// Adds that what has just been published may be irreplaceable, in case a backup is taken before it is observed.
    pub(super) fn with_unobserved_details(&self, patch: MetadataPatch) -> MetadataPatch {
        let is_new = self.own_secret().is_some_and(|secret| !secret.owned && secret.data.iter().next().is_some());
        let is_open = self.spec_info.token.is_none() && self.object.meta.annotation(keys::IRREPLACEABLE).is_none();
        if is_new && is_open { patch.set(keys::IRREPLACEABLE, UNKNOWN.to_owned()) } else { patch }
    }

    fn own_secret(&self) -> Option<&Secret> {
        self.secret.as_ref().filter(|secret| secret.foreign.is_none())
    }
}

/// Marks the object before its Secret is written, so that no backup has such a Secret and an object that does not wait
/// for it.
pub(super) fn mark_before_publishing(facts: &Facts, present: &Present) -> Phase {
    if !present.has_irreplaceable_details || facts.object.meta.annotation(keys::IRREPLACEABLE).is_some() {
        return Continue(());
    }
    patch_metadata(facts, facts.with_irreplaceable(MetadataPatch::default(), present))
}
