//! Decides what a pass does next.
//!
//! The shell calls [`next`], performs the [`Step`], adds what it learned to the [`Facts`] and asks again, until it is
//! told to finish. Then `report` gives the status and [`requeue`] the time of the next pass. A pass may be cut off
//! after any step, so each phase works only from what is stored in Kubernetes or visible outside.
//!
//! A step that cannot be undone carries its evidence: [`OwnedResource`], [`CreatePermit`], [`RecoveredCreate`] or [`Duplicate`].

mod absence;
mod creation;
mod deletion;
mod dry_run;
mod effects;
mod evidence;
mod facts;
mod identity;
mod ownership;
mod report;
mod restoration;
mod reuse;
mod schedule;
mod settlement;
mod step;
mod token;
mod upkeep;

use std::ops::ControlFlow::{self, Break, Continue};

pub use dry_run::{DryRun, dry_run};
pub use evidence::{CreatePermit, Duplicate, OwnedResource, RecoveredCreate};
pub use facts::{Deleted, Facts, Found, Observation, Present, SearchResult, Secret, SpecInfo, Timeouts};
pub use ownership::{ExternalNameClaim, OtherOwner, Sealer};
pub use report::{Event, report};
pub use restoration::Predecessor;
pub use schedule::{Intervals, Requeue, backoff, requeue};
pub use step::{MetadataPatch, Outcome, Problem, Query, RotationReason, SecretWrite, Stage, Step, Verb};

use crate::{ErrorClass, Time, wire::keys};

/// How far this machine's clock may be from another's, where the difference is not measured.
pub(crate) const CLOCK_MARGIN: chrono::TimeDelta = chrono::TimeDelta::minutes(5);

/// A phase either names the next step or lets the following phase decide.
type Phase = ControlFlow<Step>;

/// The next step for this object.
pub fn next(facts: &Facts, now: Time) -> Step {
    phases(facts, now).break_value().unwrap_or(Step::Finish(Outcome::Idle))
}

fn phases(facts: &Facts, now: Time) -> Phase {
    admit(facts)?;
    restoration::outlast_collection(facts)?;
    deletion::without_connecting(facts)?;
    identity::restore(facts)?;
    restoration::inherit(facts)?;
    prepare(facts)?;
    identity::check_server(facts)?;
    identity::observe(facts)?;
    deletion::save_proof(facts)?;
    absence::require_evidence(facts)?;
    settlement::settle(facts, now)?;
    if facts.object.meta.is_deleting() {
        return deletion::delete(facts);
    }
    match facts.present() {
        Some(present) => upkeep::maintain(facts, present, now),
        None => creation::create(facts, now),
    }
}

fn admit(facts: &Facts) -> Phase {
    let meta = &facts.object.meta;
    if meta.is_deleting() && !facts.object.has_finalizer() {
        return Break(Step::Finish(Outcome::Gone));
    }
    if meta.annotation(keys::PAUSED) == Some("true") {
        return Break(Step::Finish(Outcome::Paused("the annotation crossplane.io/paused is \"true\"")));
    }
    if let Some(why) = &facts.spec_info.unreadable {
        return refuse(Stage::Initialize, ErrorClass::Invalid, why);
    }
    match &facts.policies {
        Err(why) => refuse(Stage::Policy, ErrorClass::Invalid, why),
        Ok(may) if !may.observe => Break(Step::Finish(Outcome::Paused("spec.managementPolicies is empty"))),
        Ok(_) => Continue(()),
    }
}

fn prepare(facts: &Facts) -> Phase {
    if !facts.object.meta.is_deleting() {
        once(facts, Step::ResolveReferences)?;
    }
    if let Some(why) = &facts.spec_info.undecodable {
        return refuse(Stage::Initialize, ErrorClass::Invalid, why);
    }
    once(facts, Step::Connect)?;
    if facts.secret.is_none() {
        confirm_secret(facts)?;
    }
    Continue(())
}

/// Takes `step` unless this pass has already tried its like.
fn once(facts: &Facts, step: Step) -> Phase {
    if facts.has_tried(step.verb()) { Continue(()) } else { Break(step) }
}

/// The cache may lag, so anything drastic waits for a live read of the connection Secret.
fn confirm_secret(facts: &Facts) -> Phase {
    if facts.wants_secret() { once(facts, Step::ReadSecret) } else { Continue(()) }
}

/// Writes the edit unless the object already says the same.
fn edit(facts: &Facts, edit: MetadataPatch) -> Phase {
    if edit.changes(&facts.object.meta) { Break(Step::PatchMetadata(edit)) } else { Continue(()) }
}

fn remember(facts: &Facts, record: crate::wire::Record) -> Phase {
    if record == facts.record { Continue(()) } else { Break(Step::SetRecord(record)) }
}

fn refuse(stage: Stage, class: ErrorClass, message: impl Into<String>) -> Phase {
    Break(Step::Finish(Outcome::Refused(Problem::new(stage, class, message))))
}

fn wait(why: impl Into<String>) -> Phase {
    Break(Step::Finish(Outcome::Waiting(why.into())))
}

fn after(time: Time, wait: std::time::Duration) -> Time {
    chrono::TimeDelta::from_std(wait).ok().and_then(|wait| time.checked_add_signed(wait)).unwrap_or(Time::MAX_UTC)
}
