//! The evidence that each step which cannot be undone must carry.
//!
//! The fields of these types are private, so such a step can be built only by passing the checks in this module.

use super::{
    facts::Facts,
    observation::{Found, Observation, Present},
    successor::Replaced,
};
use crate::{
    Creator, Time,
    wire::{ExternalName, SealKind, keys},
};

/// Evidence that the external resource was observed in this reconcile, that this object manages it, and that no other
/// object does.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnedResource {
    name: ExternalName,
}

/// Evidence that the object may create an external resource: it has none, or its own needs a successor.
#[derive(Clone, Debug, PartialEq)]
pub struct CreatePermit {
    attempt: Time,
    name: Option<ExternalName>,
}

/// Evidence that an external resource was made by this object, in a create whose result was never recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct RecoveredCreate {
    name: ExternalName,
    attempt: Time,
}

/// Evidence that an external resource carries this object's marker, and that the object does not use it.
#[derive(Clone, Debug, PartialEq)]
pub struct Duplicate {
    name: ExternalName,
}

/// Evidence that this object replaced a token by a successor, and that the token was observed to be still the same one.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplacedToken {
    name: ExternalName,
}

impl ReplacedToken {
    pub(super) fn prove(facts: &Facts, token: &Replaced, present: &Present) -> Option<Self> {
        let name = &token.name;
        let is_same = !facts.has_passed_on(token, present) && !facts.is_identity_unchecked(name, present);
        (is_same && facts.name() != Some(name)).then(|| Self { name: name.clone() })
    }

    /// The external name.
    pub fn name(&self) -> &ExternalName {
        &self.name
    }
}

impl OwnedResource {
    /// The error says what is missing.
    pub(super) fn prove(facts: &Facts, name: &str, present: &Present) -> Result<Self, String> {
        if let Some(why) = facts.refusal_reason_for(name, present) {
            return Err(why);
        }
        if !facts.has_verified(name) {
            return Err(format!("this object does not manage {name}"));
        }
        if facts.is_identity_unchecked(name, present) {
            return Err(format!(
                "the server did not say when {name} was created, so it may not be the same one: if this lasts, check \
                 that the credential can still read as much as it could"
            ));
        }
        Ok(Self { name: name.into() })
    }

    /// The external name.
    pub fn name(&self) -> &ExternalName {
        &self.name
    }
}

impl CreatePermit {
    /// The error says what is in the way.
    pub(super) fn prove(facts: &Facts, now: Time) -> Result<Self, String> {
        let (attempt, is_chosen) = (facts.object.next_attempt(now), facts.spec_info.chosen_name.is_some());
        let Some(name) = facts.name().or(facts.spec_info.chosen_name.as_deref()) else {
            return Ok(Self { attempt, name: None });
        };
        let key = keys::EXTERNAL_NAME;
        match facts.observations.get(name) {
            Some(Observation::Absent | Observation::Reused) => {}
            Some(Observation::Present(_)) => {
                return Err(format!(
                    "{name} already exists, and this object did not create it: use another name or, to import it, set \
                     the annotation {key} to {name}"
                ));
            }
            _ => return Err(facts.refusal_reason(name).unwrap_or_else(|| format!("{name} was not looked up"))),
        }
        // If the server assigns IDs, replacing our own lost resource harms no other object, even one that now has the
        // old ID.
        if (is_chosen || !(facts.has_verified(name) || facts.is_reused(name)))
            && let Some(other_owner) = facts.other_owner(name, None)
        {
            return Err(format!(
                "{name} is already managed by {other_owner}, and only that object may create it again"
            ));
        }
        if let Some(why) = facts.unconfirmed_intent(name) {
            return Err(why);
        }
        if !is_chosen && !facts.has_managed(name) {
            return Err(format!(
                "cannot import {key}: {name} does not exist. Correct the annotation, or remove it to have a new one made"
            ));
        }
        Ok(Self { attempt, name: is_chosen.then(|| name.into()) })
    }

    pub(super) fn for_successor(facts: &Facts, _of: &OwnedResource, now: Time) -> Self {
        Self { attempt: facts.object.next_attempt(now), name: None }
    }

    /// The time for the create-pending annotation, which identifies this attempt.
    pub fn attempt(&self) -> Time {
        self.attempt
    }

    /// The name to create it under, if the server does not choose one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl RecoveredCreate {
    /// Succeeds if a search found the resource with this object's marker.
    pub(super) fn by_search(facts: &Facts, found: &Found) -> Option<Self> {
        let is_new = facts.is_our_marker(&found.marker) && !facts.is_found_replaced(found);
        is_new.then(|| Self { name: found.name.clone(), attempt: found.marker.attempt })
    }

    /// Succeeds if the observed resource carries the marker of `attempt`.
    pub(super) fn by_marker(facts: &Facts, name: &str, present: &Present, attempt: Time) -> Option<Self> {
        let marker = present.marker.as_ref().filter(|marker| facts.is_our_marker(marker))?;
        (marker.attempt == attempt).then(|| Self { name: name.into(), attempt })
    }

    /// For a connector that chooses names. Succeeds if the resource shows that this object made it, or if the name was
    /// free just before `attempt` and neither the connector nor another object disputes it.
    pub(super) fn by_name(facts: &Facts, name: &str, present: &Present, attempt: Time) -> Option<Self> {
        facts.spec_info.chosen_name.as_ref()?;
        let was_free = match facts.seal_on(name) {
            Some(seal) if seal.kind == SealKind::Reserved || facts.record.deleted() == Some(name) => true,
            _ => facts.predates_seals() && facts.has_verified(name) && facts.object.pending_create() == Some(attempt),
        };
        let is_disputed = present.creator == Creator::SomeoneElse
            || present.misplaced.is_some()
            || present.marker.is_some()
            || facts.other_owner(name, Some(present)).is_some();
        (facts.shows_our_create(name, present) || (was_free && !is_disputed))
            .then(|| Self { name: name.into(), attempt })
    }

    /// The external name.
    pub fn name(&self) -> &ExternalName {
        &self.name
    }

    /// The attempt that made it.
    pub fn attempt(&self) -> Time {
        self.attempt
    }
}

impl Duplicate {
    pub(super) fn prove(facts: &Facts, found: &Found) -> Option<Self> {
        let is_in_use = facts.name() == Some(&found.name) || facts.is_found_replaced(found);
        (facts.is_our_marker(&found.marker) && !is_in_use).then(|| Self { name: found.name.clone() })
    }

    /// The external name.
    pub fn name(&self) -> &ExternalName {
        &self.name
    }
}
