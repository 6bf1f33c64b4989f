//! Carries out a plan.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use longeron_core::Time;
use longeron_kube::internal::cluster::is_stale;
use parking_lot::Mutex;

use super::{
    revision::{Pattern, Revision},
    roster::{Roster, worst},
};
use crate::{
    Fleet, Reading,
    member::Member,
    memory::Memory,
    plan::{Plan, Stage, Standing, Why},
};

/// How many members are acted on at once.
const AT_ONCE: usize = 10;
/// How many start in one pass, so that a long burst still follows demand.
const PER_PASS: usize = 50;

/// Returns when to ask again about a member that the CI server would not let go.
pub(super) async fn carry_out(
    fleet: &mut Fleet<'_>,
    memory: &mut Memory,
    revision: Option<&Revision>,
    members: &[Member],
    standings: &[Standing],
    plan: &Plan,
    reading: Option<&Reading>,
) -> Option<Time> {
    let roster = Roster { fleet, pool: &*memory.pool, knowledge: Mutex::new(&mut memory.knowledge) };
    let retired: BTreeSet<_> = plan.retire.iter().map(|(place, _)| *place).collect();
    let places = (0..members.len()).filter(|place| Some(*place) != plan.shelve);
    let (leaving, staying): (Vec<_>, Vec<_>) = places.partition(|it| standings[*it].leaving || retired.contains(it));
    let (unborn, born): (Vec<_>, Vec<_>) = staying.iter().partition(|it| standings[**it].stage == Stage::Unborn);
    let mut errors = Vec::new();
    // Jobs are waiting, so new pods come first.
    let current = revision.map(|revision| (Pattern::Current(revision), plan.start));
    let copies = revision.and(plan.model).map(|model| (Pattern::Like(&members[model]), plan.copy));
    let mut waits = waits(reading, staying.iter().filter(|it| !standings[**it].busy).count());
    for (pattern, count) in current.into_iter().chain(copies) {
        let unborn = unborn.iter().map(|place: &usize| &members[*place]).filter(|it| it.origin == *pattern.origin());
        errors.extend(start(&roster, pattern, count, members, &unborn.collect::<Vec<_>>(), &mut waits).await.err());
    }
    errors.extend(until_error(&plan.rekey, |place| roster.rekey(&members[*place])).await.err());
    let mut refused_until = Vec::new();
    if let Some(model) = plan.shelve {
        match roster.shelve(&members[model]).await {
            Ok(again_at) => refused_until.extend(again_at),
            Err(error) => errors.push(error),
        }
    }
    for places in leaving.chunks(AT_ONCE) {
        let results = join_all(places.iter().map(|place| roster.see_off(&members[*place]))).await;
        refused_until.extend(results.iter().flatten().flatten());
        // When a server is down, each of the rest would wait out its own timeout.
        let is_hopeless = results.iter().all(|result| result.as_ref().is_err_and(|error| !is_stale(error)));
        errors.extend(worst(results));
        if is_hopeless {
            break;
        }
    }
    let untouched: Vec<usize> = born.into_iter().filter(|place| !plan.rekey.contains(place)).collect();
    errors.extend(until_error(&untouched, |place| roster.keep_up(&members[*place])).await.err());
    announce(fleet, members, plan).await;
    errors.into_iter().for_each(|error| fleet.complain(error));
    refused_until.into_iter().min()
}

/// Gives the `unborn` their pods, and then starts `count` more members.
async fn start(
    roster: &Roster<'_>,
    pattern: Pattern<'_>,
    count: usize,
    members: &[Member],
    unborn: &[&Member],
    waits: &mut impl Iterator<Item = Time>,
) -> Result<()> {
    until_error(unborn, |member| roster.bring_up(pattern, member)).await?;
    let (fleet, taken) = (roster.fleet, members.iter().map(|member| &member.name).collect::<BTreeSet<_>>());
    let free = pattern.names(&fleet.meta().name).filter(|name| !taken.contains(name));
    for names in free.take(count.min(PER_PASS)).collect::<Vec<_>>().chunks(AT_ONCE) {
        until_error(names, |name| roster.start(pattern, name)).await?;
        let (metrics, kind) = (&fleet.fleets.shared.metrics, &fleet.resource().kind);
        waits.take(names.len()).for_each(|at| metrics.waited(kind, &fleet.object.key(), fleet.now() - at));
    }
    Ok(())
}

/// Since when the jobs have waited that the `spare` pods will not take, longest first.
fn waits(reading: Option<&Reading>, spare: usize) -> impl Iterator<Item = Time> + use<> {
    let mut times = reading.map(|it| it.queued_at.clone()).unwrap_or_default();
    times.sort();
    times.into_iter().skip(spare)
}

/// Acts on a few at a time. What fails for one, such as a quota, would fail for the rest.
async fn until_error<'a, T, F: Future<Output = Result<()>>>(items: &'a [T], act: impl Fn(&'a T) -> F) -> Result<()> {
    for items in items.chunks(AT_ONCE) {
        worst(join_all(items.iter().map(&act)).await).map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// Records an Event for each revision that this pass has put out of service.
async fn announce(fleet: &Fleet<'_>, members: &[Member], plan: &Plan) {
    let mut counts = BTreeMap::<_, usize>::new();
    for (member, why) in plan.retire.iter().map(|(place, why)| (&members[*place], why)) {
        let secret = fleet.fleets.secrets.store.get(&fleet.beside(&member.name));
        let why = match why {
            _ if fleet.meta().is_deleting() || secret.is_some_and(|it| !it.meta.is_deleting()) => continue,
            Why::Superseded => "a newer one has taken over",
            Why::LockedOut => "the runner has a new token",
            Why::Spent | Why::Surplus => continue,
        };
        *counts.entry((member.origin.revision(), why)).or_default() += 1;
    }
    for ((revision, why), count) in counts {
        fleet.notify("RevisionRetired", format!("Draining {count} pods of revision {revision}, since {why}")).await;
    }
}
