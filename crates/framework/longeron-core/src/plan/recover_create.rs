//! Recovers from creates whose result was never recorded: adopts what they made, deletes duplicates, or marks them as
//! failed.

use std::ops::ControlFlow::{Break, Continue};

use chrono::{SubsecRound, TimeDelta};

use super::{
    evidence::{Duplicate, RecoveredCreate},
    facts::Facts,
    observation::{Found, Present, SearchResult},
    phase::{Phase, once, patch_metadata, read_secret_live, refuse, set_record, wait},
    problem::Stage,
    shares::await_other_creator,
    step::{MetadataPatch, Outcome, Query, Step},
    verb::Verb,
};
use crate::{
    ErrorClass, Time,
    time::after,
    wire::{Record, UnconfirmedCreate, keys, seconds},
};

pub(super) fn recover(facts: &Facts, now: Time) -> Phase {
    if let Some(attempt) = facts.object.pending_create() {
        await_other_creator(facts, attempt, now)?;
        adopt_without_search(facts, attempt)?;
        set_record(facts, facts.with_unconfirmed_create(attempt, facts.object.target_of(attempt).as_ref(), now))?;
    }
    adopt_late_arrival(facts)?;
    let queries = queries(facts);
    if queries.is_empty() {
        return Continue(());
    }
    // A successor whose token is in the Secret is kept, and any other is deleted.
    if facts.has_successors() {
        read_secret_live(facts)?;
    }
    // A create that failed in this very reconcile is searched for in the next, after a pause.
    if !facts.has_tried(Verb::Create) {
        once(facts, Step::Search(queries))?;
    }
    match &facts.search {
        Some(SearchResult::Complete(at, found)) => act_on_search(facts, *at, found),
        Some(SearchResult::Impossible(why)) => stop_searching(facts, why),
        None if facts.is_absent() && !facts.has_tried(Verb::Create) => Break(Step::Finish(Outcome::Idle)),
        None => Continue(()),
    }
}

/// Adopts the result of the pending create with no search, if the observed resource or the connection Secret identifies
/// it.
fn adopt_without_search(facts: &Facts, attempt: Time) -> Phase {
    if let Some((name, present)) = facts.name().zip(facts.present()) {
        let made = RecoveredCreate::by_marker(facts, name, present, attempt)
            .or_else(|| RecoveredCreate::by_name(facts, name, present, attempt));
        return made.map_or(Continue(()), |made| Break(Step::Adopt(made)));
    }
    read_secret_live(facts)?;
    match facts.own_token_info() {
        // Tenants can write Secrets, so this only says which name to observe. That resource must still pass the import
        // checks.
        Some(token_info)
            if token_info.attempt == Some(attempt) && facts.object.external_name() != Some(&token_info.name) =>
        {
            patch_metadata(facts, facts.created_annotations(&token_info.name, token_info.issued_at))
        }
        _ => Continue(()),
    }
}

/// Adopts a resource with the chosen name that appeared after its create was marked as failed. That can happen even
/// after a later resource of that name was created and deleted.
fn adopt_late_arrival(facts: &Facts) -> Phase {
    let attempt = facts.record.unsettled.iter().rfind(|it| !it.presumed).map(|it| it.attempt);
    let is_unclaimed = |(name, present): &(&str, &Present)| {
        !facts.has_created(name) || (facts.record.deleted() == Some(name) && facts.is_other_resource(name, present))
    };
    let unclaimed = facts.name().zip(facts.present()).filter(is_unclaimed);
    let made =
        unclaimed.zip(attempt).and_then(|((name, present), at)| RecoveredCreate::by_name(facts, name, present, at));
    made.map_or(Continue(()), |made| Break(Step::Adopt(made)))
}

fn queries(facts: &Facts) -> Vec<Query> {
    let mut queries: Vec<Query> = Vec::new();
    let presumed = presumed_attempt(facts);
    for unsettled in facts.record.unsettled.iter().chain(&presumed) {
        let placement = unsettled.placement.as_ref().unwrap_or(&facts.spec_info.placement);
        let (marked, since, server_since) = (unsettled.placement.is_some(), unsettled.attempt, unsettled.server_time);
        match queries.iter_mut().find(|query| query.placement == *placement && query.marked == marked) {
            // `None` sorts first, so if any attempt lacks the server's time, the query lacks it too.
            Some(query) => {
                (query.since, query.server_since) = (query.since.min(since), query.server_since.min(server_since))
            }
            None => queries.push(Query { placement: placement.clone(), since, server_since, marked }),
        }
    }
    queries
}

/// The create that may have been sent, if the object has a ProviderConfigUsage but no finalizer and no trace of a
/// create. `kubectl replace` during a create leaves an object in that state.
pub(super) fn presumed_attempt(facts: &Facts) -> Option<UnconfirmedCreate> {
    let lost_trace = facts.had_usage
        && !facts.object.has_finalizer()
        && !facts.may_have_resource()
        && facts.spec_info.invalid.is_none();
    lost_trace.then(|| UnconfirmedCreate {
        // The object's creation time is by the API server's clock, which may be far from ours.
        attempt: facts.object.meta.creation_timestamp - TimeDelta::days(1),
        server_time: None,
        since: facts.began.trunc_subsecs(3),
        placement: Some(facts.spec_info.placement.clone()),
        presumed: true,
        ended: false,
    })
}

fn act_on_search(facts: &Facts, searched_at: Time, found: &[Found]) -> Phase {
    let is_candidate = |it: &&Found| it.placement == facts.spec_info.placement && !facts.is_found_replaced(it);
    if facts.is_absent()
        && !facts.object.meta.is_deleting()
        && let Some(candidate) = found.iter().find(is_candidate)
        && !facts.observations.contains_key(&candidate.name)
        && let Some(made) = RecoveredCreate::by_search(facts, candidate)
    {
        save_unconfirmed(facts)?;
        return Break(Step::Adopt(made));
    }
    // Its token is in the Secret, so consumers may have begun to use it.
    let is_published = |it: &&Found| facts.own_token_info().is_some_and(|token_info| token_info.name == it.name);
    if facts.has_successors()
        && !facts.object.meta.is_deleting()
        && facts.name().is_some_and(|name| facts.has_verified(name))
        && let Some(successor) = found.iter().filter(|it| facts.name() != Some(&it.name)).find(is_published)
        && !facts.observations.contains_key(&successor.name)
        && let Some(made) = RecoveredCreate::by_search(facts, successor)
    {
        save_unconfirmed(facts)?;
        return Break(Step::Adopt(made));
    }
    let duplicate = found.iter().find_map(|found| Duplicate::prove(facts, found));
    if let Some(duplicate) = duplicate.filter(|_| facts.allowed().create || facts.allowed().delete) {
        return match facts.has_failed(Stage::Delete) {
            None => Break(Step::DeleteDuplicate(duplicate)),
            Some(_) if facts.is_absent() => Break(Step::Finish(Outcome::Idle)),
            Some(_) => Continue(()),
        };
    }
    if let Some(attempt) = facts.object.pending_create() {
        mark_failed(facts, attempt, searched_at)?;
    }
    let mut record = facts.record.clone();
    record.unsettled.retain(|it| {
        searched_at < after(it.since, facts.timeouts.of(it).search())
            && !found.iter().any(|kept| kept.marker.attempt == it.attempt)
    });
    set_record(facts, record)
}

/// Gives the pending create time to take effect and to show in reads, then marks it as failed. It stays in status, so
/// the search continues.
fn mark_failed(facts: &Facts, attempt: Time, searched_at: Time) -> Phase {
    let unsettled = facts.record.unsettled.iter().find(|it| it.attempt == attempt);
    if facts.is_absent()
        && unsettled.is_some_and(|it| searched_at < after(it.since, facts.timeouts.of(it).before_retry()))
    {
        return wait("checking whether an interrupted create took effect");
    }
    save_unconfirmed(facts)?;
    patch_metadata(
        facts,
        MetadataPatch::default().set(keys::CREATE_FAILED, seconds(facts.object.outcome_time(searched_at))),
    )
}

/// Stores the unconfirmed creates in status. This must come before a patch that ends the pending create in the
/// annotations.
pub(super) fn save_unconfirmed(facts: &Facts) -> Phase {
    let saved = facts.record.unsettled == facts.object.status.external.unsettled;
    if saved { Continue(()) } else { once(facts, Step::SaveRecord) }
}

fn stop_searching(facts: &Facts, why: &str) -> Phase {
    if facts.object.pending_create().is_none() {
        return set_record(facts, Record { unsettled: Vec::new(), ..facts.record.clone() });
    }
    refuse(
        Stage::Initialize,
        ErrorClass::Rejected,
        format!(
            "cannot determine creation result: {why}. Check whether the external resource exists. If it does, put its \
             ID in the annotation {}. Either way, then remove the annotation {}",
            keys::EXTERNAL_NAME,
            keys::CREATE_PENDING
        ),
    )
}
