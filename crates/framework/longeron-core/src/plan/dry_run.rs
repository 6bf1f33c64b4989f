//! Tells whether a reconcile would do anything, without running it. Batched polls use this.

use super::{
    facts::Facts,
    next,
    status::report,
    step::{Outcome, Step},
};
use crate::{Time, wire::ExternalName};

/// The first thing that a reconcile would need to do.
#[derive(Clone, Debug, PartialEq)]
pub enum DryRun {
    /// Observe this external resource. Add the observation to the facts, and call [`dry_run`] again.
    Observe(ExternalName),
    /// Nothing: the reconcile would succeed with no write.
    Idle,
    /// Read or write something else, or report a problem.
    Acts,
}

/// Runs the planner until a step needs I/O. The caller has checked that no reference needs resolving, has read
/// the sources, and has called [`Facts::note_connected`].
pub fn dry_run(facts: &mut Facts, now: Time) -> DryRun {
    // No reconcile has this many steps in a row that need no I/O.
    for _ in 0..8 {
        match next(facts, now) {
            step @ (Step::ResolveReferences | Step::ReadSources | Step::Connect) => facts.note_tried(&step),
            Step::SetRecord(record) => facts.record = record,
            Step::Observe(name) => return DryRun::Observe(name),
            Step::Finish(Outcome::Idle) if !facts.is_unready() => {
                let (status, events) = report(facts, &Outcome::Idle, now);
                return if status == facts.object.status && events.is_empty() { DryRun::Idle } else { DryRun::Acts };
            }
            _ => break,
        }
    }
    DryRun::Acts
}
