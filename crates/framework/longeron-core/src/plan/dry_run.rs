//! Tells whether a pass is needed, without running one.

use super::{Facts, Outcome, Step, next, report};
use crate::{Time, wire::ExternalName};

/// How far a pass gets before it has to do something.
#[derive(Clone, Debug, PartialEq)]
pub enum DryRun {
    /// It needs a look at this external resource. Note the observation, and dry_run again.
    Observe(ExternalName),
    /// It would end well, having written nothing.
    Idle,
    /// It would read, write or complain.
    Acts,
}

/// Follows the plan for an object whose references stand, and whose provider config is already in the facts.
pub fn dry_run(facts: &mut Facts, now: Time) -> DryRun {
    // More than the steps that need no I/O can come to.
    for _ in 0..8 {
        match next(facts, now) {
            step @ (Step::ResolveReferences | Step::Connect) => facts.note_tried(&step),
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
