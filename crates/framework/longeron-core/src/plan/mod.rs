//! Decides what a reconcile does next.
//!
//! The reconciler calls [`next`], performs the [`Step`], adds what it learned to the [`Facts`] and calls again, until
//! the step is [`Step::Finish`]. Then [`report()`] gives the status and [`requeue()`] the time of the next reconcile.
//! The process may be killed after any step, so each phase works only from what is stored in Kubernetes or visible in
//! the external system.
//!
//! A step that cannot be undone carries its evidence: [`OwnedResource`], [`CreatePermit`], [`RecoveredCreate`],
//! [`Duplicate`] or [`ReplacedToken`].

mod absence;
mod access;
mod claim;
mod create;
mod delete;
mod dry_run;
mod effects;
mod evidence;
mod external_name;
mod facts;
mod implicit_name;
mod irreplaceable;
mod name_reuse;
mod observation;
mod operation;
mod ownership;
mod phase;
mod problem;
mod recover_create;
mod requeue;
mod restore;
mod shares;
mod signed;
mod status;
mod step;
mod successor;
mod token;
mod update;
mod verb;

use std::ops::ControlFlow::{Break, Continue};

pub use claim::{ExternalNameClaim, OtherOwner, Sealer};
pub use dry_run::{DryRun, dry_run};
pub use evidence::{CreatePermit, Duplicate, OwnedResource, RecoveredCreate, ReplacedToken};
pub use facts::{Facts, Predecessor, Secret, SpecInfo, Timeouts};
pub use observation::{Deleted, Deletion, Found, Observation, Present, SearchResult};
use phase::{Phase, once, read_secret_live, refuse};
pub use problem::{Problem, Stage};
pub use requeue::{Intervals, Requeue, backoff, requeue};
pub use shares::{ListNeed, ListedClaim};
pub use status::{Event, report};
pub use step::{MetadataPatch, Outcome, Query, RotationReason, SecretWrite, Step};
pub use verb::Verb;

use crate::{ErrorClass, Time, wire::keys};

/// The next step for this object.
pub fn next(facts: &Facts, now: Time) -> Step {
    phases(facts, now).break_value().unwrap_or(Step::Finish(Outcome::Idle))
}

fn phases(facts: &Facts, now: Time) -> Phase {
    check_preconditions(facts)?;
    restore::hand_over(facts)?;
    delete::finalize_without_connecting(facts)?;
    external_name::restore_metadata(facts)?;
    restore::take_over(facts)?;
    connect(facts)?;
    external_name::check_server(facts)?;
    operation::await_operation(facts, now)?;
    implicit_name::assign(facts)?;
    access::check_import(facts)?;
    access::check_chosen_name(facts)?;
    shares::store_intent(facts)?;
    external_name::observe(facts)?;
    shares::withdraw_intent(facts)?;
    delete::save_confirmation(facts)?;
    absence::require_evidence(facts)?;
    recover_create::recover(facts, now)?;
    if facts.object.meta.is_deleting() {
        return delete::delete(facts, now);
    }
    implicit_name::follow_spec(facts)?;
    match facts.present() {
        Some(present) => update::update(facts, present, now),
        None => create::create(facts, now),
    }
}

fn check_preconditions(facts: &Facts) -> Phase {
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

fn connect(facts: &Facts) -> Phase {
    if !facts.object.meta.is_deleting() {
        once(facts, Step::ResolveReferences)?;
    }
    if let Some(why) = &facts.spec_info.undecodable {
        return refuse(Stage::Initialize, ErrorClass::Invalid, why);
    }
    if !facts.spec_info.sources.is_empty() && !facts.object.meta.is_deleting() {
        once(facts, Step::ReadSources)?;
    }
    once(facts, Step::Connect)?;
    if facts.secret.is_none() {
        read_secret_live(facts)?;
    }
    Continue(())
}
