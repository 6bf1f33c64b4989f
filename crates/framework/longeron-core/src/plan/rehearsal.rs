//! Tells whether a pass is needed, without running one.

use super::{Facts, Step, Verdict, next, report};
use crate::Time;

/// How far a pass gets before it has to do something.
#[derive(Clone, Debug, PartialEq)]
pub enum Rehearsal {
    /// It needs a look at this external resource. Note the sighting, and rehearse again.
    Observe(String),
    /// It would end well, having written nothing.
    Idle,
    /// It would read, write or complain.
    Acts,
}

/// Follows the plan for an object whose references stand, and whose provider config is already in the facts.
pub fn rehearse(facts: &mut Facts, now: Time) -> Rehearsal {
    // More than the steps that need no I/O can come to.
    for _ in 0..8 {
        match next(facts, now) {
            step @ (Step::Resolve | Step::Connect) => facts.trying(&step),
            Step::Remember(record) => facts.record = record,
            Step::Observe(name) => return Rehearsal::Observe(name),
            Step::Finish(Verdict::Idle) if !facts.is_unready() => {
                let (status, notices) = report(facts, &Verdict::Idle, now);
                return if status == facts.object.status && notices.is_empty() {
                    Rehearsal::Idle
                } else {
                    Rehearsal::Acts
                };
            }
            _ => break,
        }
    }
    Rehearsal::Acts
}
