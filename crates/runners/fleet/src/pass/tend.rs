//! The heart of a pass: gather the facts, ask the plan, and carry it out.

use anyhow::{Context, Result};
use longeron_core::Time;
use longeron_kube::internal::controller::Next;

use super::{access, carry::carry_out, leftovers, muster, revision::Revision};
use crate::{
    Fleet, Reading,
    controller::span,
    listener::{Heard, Listening},
    member::{Life, Member},
    memory::Memory,
    plan::{Goal, Plan, Size, Stage, Standing, Why, plan},
    report::{Counts, Outcome},
};

/// Only an error that leaves the members unknown is returned. Others are the fleet's trouble, and the rest goes on.
pub(super) async fn tend(fleet: &mut Fleet<'_>, memory: &mut Memory) -> Result<(Outcome, Next)> {
    let revision = prepare(fleet, memory).await;
    let revision = fleet.bear(revision).flatten();
    let heard = listen(fleet, memory, revision.is_some()).await;
    let reading = heard.as_ref().and_then(|it| it.reading.as_ref());

    let members = muster::members(fleet).await?;
    memory.knowledge.keep_to(&members);
    reading.into_iter().for_each(|(taken_at, reading)| memory.knowledge.learn(*taken_at, &reading.census));
    let (mut standings, mut plan) = decide(fleet, memory, revision.as_ref(), reading, &members);
    let is_unlisted =
        |(member, it): (&Member, &Standing)| member.life == Life::Ready && it.stage == Stage::Starting && !it.leaving;
    let is_choosing = plan.retire.iter().any(|(_, why)| *why != Why::Spent);
    if revision.is_some()
        && (is_choosing || memory.knowledge.census.is_none() || members.iter().zip(&standings).any(is_unlisted))
    {
        take_census(fleet, memory, &members).await;
        (standings, plan) = decide(fleet, memory, revision.as_ref(), reading, &members);
    }
    let unlisted = members.iter().zip(&standings).filter(|it| is_unlisted(*it)).map(|(member, _)| member.born).max();
    let refused_until =
        carry_out(fleet, memory, revision.as_ref(), &members, &standings, &plan, reading.map(|it| &it.1)).await;

    let members = muster::members(fleet).await?;
    if revision.is_some() {
        let cleared = leftovers::clear_after_restore(fleet, memory, &members).await;
        fleet.bear(cleared);
    }
    let standings = muster::standings(fleet, memory, revision.as_ref(), &members);
    if revision.is_some() && access::is_user_s(fleet) && standings.iter().all(|it| !it.outdated) {
        let revoked = access::revoke(fleet).await;
        fleet.bear(revoked);
    }
    let is_live = revision.as_ref().is_some_and(|it| it.blueprint.reports_jobs);
    let running = reading.filter(|_| is_live).map_or(0, |(_, it)| it.jobs.saturating_sub(it.queued));
    let demand = heard.map(|it| match (it.reading, it.trouble) {
        (Some((_, reading)), _) => Ok(reading.queued),
        (_, trouble) => Err(trouble.unwrap_or_else(|| "the listener has not started yet".into())),
    });
    let outcome = Outcome {
        counts: Counts::of(&standings, running),
        members: members.len(),
        wanted: plan.wanted,
        can_start: revision.is_some(),
        hindrance: revision.as_ref().and_then(|it| it.blueprint.hindrance),
        failing_pod: revision.and_then(|revision| muster::failing_pod(&revision, &members, &standings, fleet.now())),
        demand,
        ..Outcome::default()
    };
    // Nothing tells of an agent's first contact, so it is asked after: often at first, and then ever less.
    let (now, retry) = (fleet.now(), span(fleet.retry()));
    let ask_at = unlisted.map(|born| now + ((now - born) / 10).clamp(retry / 2, retry * 30));
    let write_off_at = members.iter().filter_map(Member::written_off_at).filter(|at| *at > now).min();
    let again_at = [plan.again_at, refused_until, ask_at, write_off_at].into_iter().flatten().min();
    Ok((outcome, again_at.map_or(Next::Sync, |at| Next::After((at - now).to_std().unwrap_or_default()))))
}

/// What new pods are made from. `None` for a fleet that is being deleted.
async fn prepare(fleet: &mut Fleet<'_>, memory: &mut Memory) -> Result<Option<Revision>> {
    let connected = memory.pool.connect(fleet).await;
    if fleet.meta().is_deleting() {
        // Whatever turns out to need the connection says why there is none.
        return Ok(None);
    }
    connected?;
    let blueprint = memory.pool.ensure(fleet).await?;
    let account = access::grant(fleet, blueprint.rules.as_ref()).await?;
    let revision = Revision::new(fleet, &memory.pool.keys().context("the back end has no keys")?, blueprint, account);
    fleet.status.revision = Some(revision.origin.revision());
    Ok(Some(revision))
}

/// Keeps the right listener running, and returns its latest word. One that has lost its footing is left as it is.
async fn listen(fleet: &mut Fleet<'_>, memory: &mut Memory, is_prepared: bool) -> Option<Heard> {
    let (Size::Fixed(capacity) | Size::Elastic { max: capacity, .. }) = fleet.size;
    let (wanted, trouble) = match is_prepared.then(|| memory.pool.listener(fleet)).transpose() {
        Ok(wanted) => (wanted.flatten(), None),
        Err(error) => (None, Some(format!("{error:#}"))),
    };
    let is_wrong = |it: &mut Listening| is_prepared && wanted.as_ref().is_none_or(|wanted| !it.stands_for(&**wanted));
    let has_ended = fleet.meta().is_deleting() || memory.pool.is_vacant();
    if let Some(listening) = memory.listening.take_if(|it| has_ended || is_wrong(it)) {
        listening.stop().await;
    }
    if let Some(listener) = wanted.filter(|_| memory.listening.is_none()) {
        memory.listening =
            Some(Listening::start(listener, &fleet.fleets.queue, fleet.object.key(), capacity, fleet.now()));
    }
    let Some(listening) = &memory.listening else {
        let is_missed = !fleet.meta().is_deleting() && (fleet.is_autoscaled() || fleet.status.listener.is_some());
        return is_missed.then(|| Heard::down(trouble));
    };
    listening.set_capacity(capacity);
    let (heard, shown) = (listening.heard(), fleet.status.listener.get_or_insert_default());
    shown.started_at = shown.started_at.max(Some(listening.started_at));
    shown.session_id = heard.session.clone().or(shown.session_id.take());
    Some(heard)
}

fn decide(
    fleet: &Fleet<'_>,
    memory: &mut Memory,
    revision: Option<&Revision>,
    reading: Option<&(Time, Reading)>,
    members: &[Member],
) -> (Vec<Standing>, Plan) {
    let standings = muster::standings(fleet, memory, revision, members);
    let jobs = reading.zip(revision).map(|((taken_at, reading), revision)| {
        // The reading knows nothing of jobs that came through an earlier runner or scale set.
        let earlier = members
            .iter()
            .zip(&standings)
            .filter(|(member, it)| it.busy && member.origin.identity != revision.origin.identity);
        memory.knowledge.jobs(*taken_at, reading).saturating_add(earlier.count())
    });
    memory.listening.iter().filter(|_| memory.knowledge.is_discounting()).for_each(Listening::want_next);
    let size = if fleet.meta().is_deleting() { Size::Fixed(0) } else { fleet.size };
    let settings = &fleet.fleets.shared.settings;
    let [cooldown, patience] = [settings.scale_down_delay, settings.pod_backoff].map(span);
    let mut plan =
        plan(&Goal { size, jobs, can_start: revision.is_some(), cooldown, patience }, &standings, fleet.now());
    // A job that started while the reading was taken may be missing from it. The next reading will differ, and decide.
    let censuses = reading.zip(memory.knowledge.census.as_ref());
    if matches!(size, Size::Elastic { .. })
        && censuses.is_some_and(|((_, then), (_, now))| !now.busy.is_subset(&then.census.busy))
    {
        plan.retire.retain(|(_, why)| *why != Why::Surplus);
        memory.listening.iter().for_each(Listening::want_next);
    }
    (standings, plan)
}

async fn take_census(fleet: &mut Fleet<'_>, memory: &mut Memory, members: &[Member]) {
    let (now, census) = (fleet.now(), memory.pool.census().await);
    let Some(census) = fleet.bear(census).flatten() else { return };
    memory.knowledge.learn(now, &census);
    // The next census tries again, and a rollout must not wait for that.
    if let Err(error) = leftovers::remove(fleet, &*memory.pool, &census.listed, members).await {
        tracing::debug!(error = format!("{error:#}"), "Cannot remove a leftover agent");
    }
}
