//! Applies a shared provider config's [access rules](crate::access).
//!
//! The rules stop creates, imports and updates. They never stop a token's renewal or a deletion, so a tightened rule
//! breaks nothing that runs.

use std::ops::ControlFlow::Continue;

use serde_json::Value;

use super::{
    claim::OtherOwner,
    facts::Facts,
    observation::Present,
    phase::{Phase, once, refuse},
    problem::Stage,
    step::Step,
};
use crate::{
    ErrorClass, Prerequisite,
    access::{Access, Place, Request, Verdict},
    wire::{SealKind, SealSubject},
};

impl Facts {
    fn verdict(&self, request: Request, present: Option<&Present>) -> Verdict {
        let Access::Shared(grant) = &self.access else { return Verdict::Allowed };
        match present.and_then(|present| present.path.clone()) {
            _ if self.spec_info.is_instance_wide => grant.check(request, &Place::Instance),
            Some(path) => grant.check(request, &Place::At(path)),
            None => grant.check(request, &self.place),
        }
    }

    /// Notes which objects claim `prerequisite`. `sealed_as` is their kind, as their seals name it.
    ///
    /// A seal counts only if it would let its own object use this config, so not after an import through a tenant's own
    /// credential or through a tenant's proxy.
    pub fn note_prerequisite_owners(&mut self, prerequisite: Prerequisite, sealed_as: &str, owners: &[OtherOwner]) {
        let Some(sealer) = &self.sealer else { return };
        let is_proven = |owner: &OtherOwner| {
            let holder = SealSubject { kind: sealed_as, name: &owner.name, ..self.holder(sealer) };
            let seal = owner.claim.seal_for(&sealer.key, holder);
            seal.is_some_and(|seal| seal.kind == SealKind::Managed && self.is_usable(seal))
        };
        if owners.iter().filter(|owner| owner.namespace == self.object.meta.namespace).any(is_proven) {
            self.own_prerequisites.push(prerequisite);
        }
    }

    /// Whether using the existing resource `name` would be an import through a shared config.
    pub(super) fn is_import(&self, name: &str) -> bool {
        matches!(self.access, Access::Shared(_))
            && !self.has_verified(name)
            && self.seal_on(name).is_none()
            && !self.has_inherited_seal(name)
            && !self.was_in_use_before_upgrade(name)
    }

    /// Whether the object used `name` before there were access rules, and has no record because another provider managed
    /// it or because it only observes.
    fn was_in_use_before_upgrade(&self, name: &str) -> bool {
        let status = &self.object.status;
        let has_no_record = status.external.server.is_none() || !self.allowed().manages();
        let has_seen_it = match status.at_provider.as_ref().and_then(|state| state.get("id")) {
            Some(Value::Number(id)) => id.to_string() == name,
            Some(id) => id == name,
            // The kind's status does not say which resource it describes.
            None => status.conditions.is_true("Ready"),
        };
        self.predates_seals() && has_no_record && has_seen_it
    }

    /// Why the rules keep the object from `present`, which it did not create.
    pub(super) fn import_refusal(&self, name: &str, present: &Present) -> Option<String> {
        if !self.is_import(name) {
            return None;
        }
        // The spec's own place is judged, so that the answer says nothing of where someone else's resource is.
        match self.verdict(Request::Import, None) {
            Verdict::Refused(why) => Some(why),
            Verdict::NeedsPath => Some(NO_PATH.into()),
            Verdict::Allowed if present.misplaced.is_some() => {
                Some(format!("{name} is not of the kind, or not in the place, that the spec names"))
            }
            Verdict::Allowed => match self.verdict(Request::Import, Some(present)) {
                Verdict::Refused(why) => Some(why),
                _ => None,
            },
        }
    }
}

const NO_PATH: &str = "spec.access of the provider config cannot be checked, because the server did not give the path";

/// Refuses an import before the resource is read, so that the refusal shows nothing of it.
pub(super) fn check_import(facts: &Facts) -> Phase {
    let Some(name) = facts.object.external_name().filter(|name| facts.is_import(name)) else { return Continue(()) };
    // In the other cases, only an observation shows whether the object is about to create the resource, or has.
    let is_sure = facts.spec_info.chosen_name.is_none() && has_no_history(facts) && !facts.has_created(name);
    match facts.verdict(Request::Import, None) {
        Verdict::NeedsPath => once(facts, Step::Locate),
        Verdict::Refused(why) if is_sure => refuse(Stage::Authorize, ErrorClass::Rejected, why),
        _ => Continue(()),
    }
}

/// Refuses a chosen name that the object may neither create nor import before it is looked up, so that the refusal does
/// not show whether the name is taken.
pub(super) fn check_chosen_name(facts: &Facts) -> Phase {
    let is_barred = |name| facts.is_import(name) && matches!(facts.verdict(Request::Import, None), Verdict::Refused(_));
    let is_for_create = facts.spec_info.chosen_name.is_some() && facts.allowed().create && has_no_history(facts);
    if is_for_create && facts.name().is_none_or(is_barred) { check_create(facts) } else { Continue(()) }
}

fn has_no_history(facts: &Facts) -> bool {
    let is_creating = !facts.record.unsettled.is_empty() || facts.object.pending_create().is_some();
    facts.record.name.is_none() && !is_creating && !facts.object.meta.is_deleting()
}

pub(super) fn check_create(facts: &Facts) -> Phase {
    let request = if facts.record.name.is_some() { Request::Keep } else { Request::Create };
    // The place may come to exist, or move, with no edit of the spec. So this is retried.
    require(facts, facts.verdict(request, None), ErrorClass::Rejected)?;
    check_prerequisites(facts, |_| true)
}

pub(super) fn check_update(facts: &Facts, present: &Present) -> Phase {
    require(facts, facts.verdict(Request::Keep, Some(present)), ErrorClass::Invalid)?;
    check_prerequisites(facts, |it| it.applies_to_updates && facts.allowed().update && !present.diff.is_empty())
}

fn check_prerequisites(facts: &Facts, applies: impl Fn(&Prerequisite) -> bool) -> Phase {
    let Access::Shared(grant) = &facts.access else { return Continue(()) };
    let is_foreign = |it: &&Prerequisite| grant.has_no_rules() && applies(it) && !facts.own_prerequisites.contains(it);
    match facts.spec_info.prerequisites.iter().find(is_foreign) {
        Some(foreign) => refuse(Stage::Authorize, ErrorClass::Rejected, grant.refuse_prerequisite(foreign)),
        None => Continue(()),
    }
}

fn require(facts: &Facts, verdict: Verdict, class: ErrorClass) -> Phase {
    match verdict {
        Verdict::Allowed => Continue(()),
        Verdict::Refused(why) => refuse(Stage::Authorize, class, why),
        Verdict::NeedsPath => {
            once(facts, Step::Locate)?;
            refuse(Stage::Observe, ErrorClass::Rejected, NO_PATH)
        }
    }
}
