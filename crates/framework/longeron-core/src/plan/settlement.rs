//! Finds out what became of creates whose outcome was never recorded.

use std::ops::ControlFlow::{Break, Continue};

use chrono::{SubsecRound, TimeDelta};

use super::{
    Duplicate, ErrorClass, Facts, Found, MetadataPatch, Outcome, Phase, Present, Query, RecoveredCreate, SearchResult,
    Stage, Step, Verb, after, confirm_secret, edit, once, refuse, remember, wait,
};
use crate::{
    Time,
    wire::{Record, UnconfirmedCreate, keys, seconds},
};

pub(super) fn settle(facts: &Facts, now: Time) -> Phase {
    if let Some(attempt) = facts.object.pending_create() {
        recognise(facts, attempt)?;
        remember(facts, facts.with_unconfirmed_create(attempt, facts.object.target_of(attempt).as_ref(), now))?;
    }
    recognise_late_arrival(facts)?;
    let queries = queries(facts);
    if queries.is_empty() {
        return Continue(());
    }
    // A create that failed in this very pass is searched for in the next, after a pause.
    if !facts.has_tried(Verb::Create) {
        once(facts, Step::Search(queries))?;
    }
    match &facts.search {
        Some(SearchResult::Complete(at, found)) => conclude(facts, *at, found),
        Some(SearchResult::Impossible(why)) => give_up(facts, why),
        None if facts.is_absent() && !facts.has_tried(Verb::Create) => Break(Step::Finish(Outcome::Idle)),
        None => Continue(()),
    }
}

/// The Secret or the thing in play may already show what the open attempt made, with no search.
fn recognise(facts: &Facts, attempt: Time) -> Phase {
    if let Some((name, present)) = facts.name().zip(facts.present()) {
        let made = RecoveredCreate::by_marker(facts, name, present, attempt)
            .or_else(|| RecoveredCreate::by_name(facts, name, present, attempt));
        return made.map_or(Continue(()), |made| Break(Step::Adopt(made)));
    }
    confirm_secret(facts)?;
    match facts.own_secrets_stamp() {
        // Tenants can write Secrets, so this only says where to look. What is there must still prove to be ours.
        Some(token_info)
            if token_info.attempt == Some(attempt) && facts.object.external_name() != Some(&token_info.name) =>
        {
            edit(facts, facts.claim(&token_info.name, token_info.issued_at))
        }
        _ => Continue(()),
    }
}

/// A create under a chosen name may land after its attempt was closed, even after a later one was made and deleted.
fn recognise_late_arrival(facts: &Facts) -> Phase {
    let attempt = facts.record.unsettled.iter().rfind(|it| !it.presumed).map(|it| it.attempt);
    let is_unclaimed = |(name, present): &(&str, &Present)| {
        !facts.has_created(name) || (facts.record.deleted() == Some(name) && facts.is_successor(name, present))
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
            // `None` is the least, so one attempt with no server's time leaves the query with none.
            Some(query) => {
                (query.since, query.server_since) = (query.since.min(since), query.server_since.min(server_since))
            }
            None => queries.push(Query { placement: placement.clone(), since, server_since, marked }),
        }
    }
    queries
}

/// The create that may have been sent, if an earlier pass got as far as one and the object now shows no trace of it.
/// That is what `kubectl replace` leaves during a create.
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
    })
}

fn conclude(facts: &Facts, searched_at: Time, found: &[Found]) -> Phase {
    if facts.is_absent()
        && !facts.object.meta.is_deleting()
        && let Some(heir) = found.iter().find(|it| it.placement == facts.spec_info.placement)
        && !facts.observations.contains_key(&heir.name)
        && let Some(made) = RecoveredCreate::by_search(facts, heir)
    {
        save_unsettled(facts)?;
        return Break(Step::Adopt(made));
    }
    let surplus = found.iter().find_map(|found| Duplicate::prove(facts, found));
    if let Some(surplus) = surplus.filter(|_| facts.allowed().create || facts.allowed().delete) {
        return match facts.has_failed(Stage::Delete) {
            None => Break(Step::DeleteDuplicate(surplus)),
            Some(_) if facts.is_absent() => Break(Step::Finish(Outcome::Idle)),
            Some(_) => Continue(()),
        };
    }
    if let Some(attempt) = facts.object.pending_create() {
        close(facts, attempt, searched_at)?;
    }
    let mut record = facts.record.clone();
    record.unsettled.retain(|it| {
        searched_at < after(it.since, facts.timeouts.search())
            && !found.iter().any(|kept| kept.marker.attempt == it.attempt)
    });
    remember(facts, record)
}

/// Gives the open attempt time to land and to show in reads, then records it as failed. Status keeps the search going.
fn close(facts: &Facts, attempt: Time, searched_at: Time) -> Phase {
    let unsettled = facts.record.unsettled.iter().find(|it| it.attempt == attempt);
    if facts.is_absent() && unsettled.is_some_and(|it| searched_at < after(it.since, facts.timeouts.before_retry())) {
        return wait("checking whether an interrupted create took effect");
    }
    save_unsettled(facts)?;
    edit(facts, MetadataPatch::default().set(keys::CREATE_FAILED, seconds(facts.object.outcome_time(searched_at))))
}

/// Closing an attempt erases it from the annotations, so status must hold it first.
fn save_unsettled(facts: &Facts) -> Phase {
    let saved = facts.record.unsettled == facts.object.status.external.unsettled;
    if saved { Continue(()) } else { once(facts, Step::SaveRecord) }
}

fn give_up(facts: &Facts, why: &str) -> Phase {
    if facts.object.pending_create().is_none() {
        return remember(facts, Record { unsettled: Vec::new(), ..facts.record.clone() });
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
