//! Deletes or orphans the external resource, and removes the finalizer.

use std::ops::ControlFlow::{Break, Continue};

use super::{
    evidence::OwnedResource,
    facts::Facts,
    observation::Deletion,
    phase::{Phase, once, refuse, wait},
    problem::Stage,
    step::Step,
    successor,
};
use crate::{ErrorClass, Time, wire::keys};

/// Finalizes an object that has nothing to delete. This comes before connecting, so that a broken reference or a
/// missing credential cannot block it.
pub(super) fn finalize_without_connecting(facts: &Facts) -> Phase {
    if !facts.object.meta.is_deleting() {
        return Continue(());
    }
    if !facts.allowed().delete || !facts.may_have_resource() {
        return Break(Step::Finalize { keep_secret: !facts.allowed().delete });
    }
    Continue(())
}

/// Stores that the server confirmed the deletion. Later reads may not be able to tell "gone" from "hidden".
pub(super) fn save_confirmation(facts: &Facts) -> Phase {
    let is_unsaved =
        facts.record.deleted().is_some() && facts.object.status.external.deleted() != facts.record.deleted();
    if is_unsaved { once(facts, Step::SaveRecord) } else { Continue(()) }
}

pub(super) fn delete(facts: &Facts, now: Time) -> Phase {
    successor::revoke(facts, now)?;
    let seen = facts.name().zip(facts.present().filter(|it| !matches!(it.deletion, Deletion::Leave(_))));
    if let Some((name, present)) = seen.filter(|(name, present)| facts.refusal_reason_for(name, present).is_none()) {
        // The controllers of other finalizers may need the external resource for their own clean-up.
        if let Some(other) = facts.object.meta.finalizers.iter().find(|it| *it != keys::FINALIZER) {
            return wait(format!("waiting for the finalizer {other} to be removed"));
        }
        if let Deletion::Wait(why) = &present.deletion {
            return wait(why);
        }
        if facts.has_operation_ended && facts.has_failed(Stage::Delete).is_some() {
            return Continue(());
        }
        match OwnedResource::prove(facts, name, present) {
            Ok(ours) => once(facts, Step::Delete(ours))?,
            Err(why) => return refuse(Stage::Delete, ErrorClass::Rejected, why),
        }
        return wait(format!("waiting for {name} to disappear"));
    }
    if let Some(token) = facts.unrevoked().first() {
        return wait(format!("waiting for the replaced token {} to disappear", token.name));
    }
    if !facts.record.unsettled.is_empty() {
        return wait("watching for an interrupted create that may still land");
    }
    // A resource that failed the import checks is not deleted, and the Secret may have the only copy of its token.
    Break(Step::Finalize { keep_secret: seen.is_some() })
}
