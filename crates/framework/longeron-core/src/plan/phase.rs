//! The building blocks of the planner's phases.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{
    facts::Facts,
    problem::{Problem, Stage},
    step::{MetadataPatch, Outcome, Step},
};
use crate::{ErrorClass, wire::Record};

/// `Break` gives the next step. `Continue` lets the following phase decide.
pub(super) type Phase = ControlFlow<Step>;

/// Takes `step`, unless this reconcile has already tried a step with the same verb.
pub(super) fn once(facts: &Facts, step: Step) -> Phase {
    if facts.has_tried(step.verb()) { Continue(()) } else { Break(step) }
}

/// Reads the connection Secret from the API server. The cache may lag, so a create or a rotation must not rely on it.
pub(super) fn read_secret_live(facts: &Facts) -> Phase {
    if facts.wants_secret() { once(facts, Step::ReadSecret) } else { Continue(()) }
}

/// Patches the metadata, unless the patch would change nothing.
pub(super) fn patch_metadata(facts: &Facts, patch: MetadataPatch) -> Phase {
    if patch.changes(&facts.object.meta) { Break(Step::PatchMetadata(patch)) } else { Continue(()) }
}

pub(super) fn set_record(facts: &Facts, record: Record) -> Phase {
    if record == facts.record { Continue(()) } else { Break(Step::SetRecord(record)) }
}

pub(super) fn refuse(stage: Stage, class: ErrorClass, message: impl Into<String>) -> Phase {
    Break(Step::Finish(Outcome::Refused(Problem::new(stage, class, message))))
}

pub(super) fn wait(why: impl Into<String>) -> Phase {
    Break(Step::Finish(Outcome::Waiting(why.into())))
}
