//! Tells the external resource that an object manages from a later one that has the same name.

use super::{
    facts::Facts,
    observation::{Observation, Present},
    successor::Replaced,
};
use crate::{
    Creator, Identity,
    time::CLOCK_MARGIN,
    wire::{FormerResource, keys},
};

impl Facts {
    /// Whether `name` was seen to have passed to another resource.
    pub(super) fn is_reused(&self, name: &str) -> bool {
        matches!(self.observations.get(name), Some(Observation::Reused))
    }

    /// Whether `present` cannot be the resource that this object has known as `name`.
    pub(super) fn is_other_resource(&self, name: &str, present: &Present) -> bool {
        if self.is_proven_same(name, present) {
            return false;
        }
        if present.creator == Creator::SomeoneElse && self.has_created(name) {
            return true;
        }
        let Some(seen) = &present.identity else { return false };
        match self.expected_identity(name) {
            Some(expected) if expected.contradicts(seen) => true,
            Some(expected) if expected.created_at.is_some() => false,
            // No creation time is recorded. But ours existed when its create succeeded, so one made well after that is
            // another.
            _ => {
                let recorded = self.record.created_at.filter(|_| self.has_verified(name));
                let answered = self.object.meta.time(keys::CREATE_SUCCEEDED).filter(|_| self.has_created(name));
                let times = seen.created_at.zip(answered.max(recorded));
                times.is_some_and(|(created, answered)| created - answered - present.server_clock_ahead > CLOCK_MARGIN)
            }
        }
    }

    /// Whether a replaced token's name now belongs to another resource, or another object has imported the token.
    pub(super) fn has_passed_on(&self, token: &Replaced, present: &Present) -> bool {
        token.is_older_than(present)
            || self.is_other_resource(&token.name, present)
            || self.is_sealed_by_another(&token.name, present)
    }

    /// Whether a read that lags may be showing the previous resource with this chosen name, in place of the one just
    /// created.
    pub(super) fn may_be_predecessor(&self, name: &str, present: &Present) -> bool {
        let created_at = present.identity.as_ref().and_then(|seen| seen.created_at);
        let times = created_at.zip(self.object.meta.time(keys::CREATE_PENDING));
        let is_new = times.is_some_and(|(created, attempt)| created - attempt >= present.server_clock_ahead);
        let may_lag = !self.timeouts.grace.is_zero() && self.creation_lag(name).is_some();
        self.spec_info.chosen_name.is_some() && self.has_created(name) && may_lag && !is_new
    }

    /// Whether a creation time is recorded, and this observation shows none to compare with it.
    pub(super) fn is_identity_unchecked(&self, name: &str, present: &Present) -> bool {
        present.identity.as_ref().is_none_or(|seen| seen.created_at.is_none())
            && !self.is_proven_same(name, present)
            && self.expected_identity(name).is_some_and(|expected| expected.created_at.is_some())
    }

    /// Whether a restore has left the object with only the name to recognise its external resource by.
    pub(super) fn lacks_identity(&self, name: &str, present: &Present) -> bool {
        self.object.former_uid().is_some()
            && self.expected_identity(name).is_none()
            && !self.is_proven_same(name, present)
    }

    /// Whether the resource itself shows that this object made it.
    pub(super) fn shows_our_create(&self, name: &str, present: &Present) -> bool {
        let uid = self.object.meta.uid.as_str();
        present.marker.as_ref().is_some_and(|marker| self.is_our_marker(marker))
            || present.creator == Creator::ThisObject
            || (self.spec_info.chosen_name.as_deref() == Some(name) && name.contains(uid))
    }

    /// Whether the resource has our token or shows that this object made it. Either outweighs a changed identity.
    fn is_proven_same(&self, name: &str, present: &Present) -> bool {
        let token_info = self.secret.as_ref().and_then(|secret| secret.token_info.as_ref());
        let has_our_token =
            present.token_is_current == Some(true) && token_info.is_some_and(|token_info| token_info.name == name);
        has_our_token || self.shows_our_create(name, present)
    }

    fn expected_identity(&self, name: &str) -> Option<Identity> {
        let recorded = self.record.identity.as_ref().filter(|_| self.has_verified(name));
        let former = || self.record.former.iter().find(|known| known.name == name).map(|known| &known.identity);
        recorded.or_else(former).cloned().or_else(|| {
            let imported: FormerResource = serde_json::from_str(self.object.meta.annotation(keys::IMPORTED)?).ok()?;
            (imported.name == name && !self.has_created(name)).then_some(imported.identity)
        })
    }

    /// The annotation that keeps the identity of an import through a restore, which drops status.
    pub(super) fn import_annotation(&self, name: &str) -> Option<String> {
        let identity = self.record.identity.clone().filter(|_| self.has_verified(name) && !self.has_created(name))?;
        Some(serde_json::json!(FormerResource { name: name.into(), identity }).to_string())
    }
}
