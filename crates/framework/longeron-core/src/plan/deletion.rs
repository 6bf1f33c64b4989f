//! Deleting or orphaning the external resource, and letting the object go.

use std::ops::ControlFlow::{Break, Continue};

use super::{ErrorClass, Facts, OwnedResource, Phase, Stage, Step, once, refuse, wait};
use crate::wire::keys;

/// With nothing to delete, a broken reference or a missing credential must not hold the object.
pub(super) fn without_connecting(facts: &Facts) -> Phase {
    if !facts.object.meta.is_deleting() {
        return Continue(());
    }
    if !facts.allowed().delete || !facts.may_have_resource() {
        return Break(Step::Finalize { keep_secret: !facts.allowed().delete });
    }
    Continue(())
}

/// Stores that the server confirmed the deletion. Later reads may not be able to tell "gone" from "hidden".
pub(super) fn save_proof(facts: &Facts) -> Phase {
    let is_unsaved =
        facts.record.deleted().is_some() && facts.object.status.external.deleted() != facts.record.deleted();
    if is_unsaved { once(facts, Step::SaveRecord) } else { Continue(()) }
}

pub(super) fn delete(facts: &Facts) -> Phase {
    let seen = facts.name().zip(facts.present());
    if let Some((name, present)) = seen.filter(|(name, present)| facts.objection(name, present).is_none()) {
        // Others may still need the external resource for their own clean-up.
        if let Some(other) = facts.object.meta.finalizers.iter().find(|held| *held != keys::FINALIZER) {
            return wait(format!("waiting for the finalizer {other} to be removed"));
        }
        match OwnedResource::prove(facts, name, present) {
            Ok(ours) => once(facts, Step::Delete(ours))?,
            Err(why) => return refuse(Stage::Delete, ErrorClass::Rejected, why),
        }
        return wait(format!("waiting for {name} to disappear"));
    }
    if !facts.record.unsettled.is_empty() {
        return wait("watching for an interrupted create that may still land");
    }
    // Something that failed the import checks lives on, and the Secret may hold its only token.
    Break(Step::Finalize { keep_secret: facts.present().is_some() })
}
