//! Applies a plan.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result};
use longeron_core::Time;

use super::{
    observe::Observed,
    replica_client::ReplicaClient,
    requests::{CONCURRENCY, try_each, until_error, worst},
    revision::{Revision, Source},
};
use crate::{
    Demand,
    plan::{DrainReason, Plan, Stage},
    replica::{self, Replica},
};

/// How many replicas one reconcile starts, so that a long burst still follows demand.
const MAX_STARTS: usize = 50;

/// The errors, and when to retry a replica that the CI server has refused to release.
type Applied = (Vec<Error>, Option<Time>);

pub(super) struct Applier<'a> {
    pub(super) client: ReplicaClient<'a>,
    pub(super) observed: &'a Observed,
    pub(super) plan: &'a Plan,
}

impl Applier<'_> {
    pub(super) async fn apply(self, revision: Option<&Revision>, demand: Option<&Demand>) -> Applied {
        let Self { client, plan, observed: Observed { replicas, states } } = &self;
        let drained: BTreeSet<_> = plan.drain.iter().map(|(index, _)| *index).collect();
        let indices = (0..replicas.len()).filter(|index| Some(*index) != plan.retain);
        let (draining, active): (Vec<_>, Vec<_>) =
            indices.partition(|it| states[*it].terminating || drained.contains(it));
        let (no_pod, mut with_pod): (Vec<usize>, Vec<_>) =
            active.iter().partition(|it| states[**it].stage == Stage::NoPod);
        // An agent that starts under the name of a dead one must not find that one's jobs.
        let mut errors = Vec::from_iter(until_error(replicas, |it| client.delete_job_leftovers(it)).await.err());

        // Jobs are waiting, so new pods come first. The oldest jobs go to the idle pods that exist.
        let mut queued_at = demand.map(|it| it.queued_at.clone()).unwrap_or_default();
        queued_at.sort();
        let mut queued_at = queued_at.into_iter().skip(active.iter().filter(|it| !states[**it].busy).count());
        let current = revision.map(|revision| (Source::Current(revision), plan.start));
        let copies = revision.and(plan.fallback).map(|index| (Source::Fallback(&replicas[index]), plan.copy));
        for (source, count) in current.into_iter().chain(copies) {
            let no_pod: Vec<_> =
                no_pod.iter().map(|index| &replicas[*index]).filter(|it| it.hash == *source.hash()).collect();
            errors.extend(self.start(source, count, &no_pod, &mut queued_at).await.err());
        }
        errors.extend(until_error(&plan.update_token, |index| client.update_token(&replicas[*index])).await.err());

        let mut retry_at = Vec::new();
        if let Some(index) = plan.retain {
            let result = client.drain_and_retain(&replicas[index]).await;
            retry_at.extend(result.map_err(|error| errors.push(error)).ok().flatten());
        }
        let results = self.drain(draining).await;
        retry_at.extend(results.iter().flatten().flatten());
        errors.extend(worst(results));

        with_pod.retain(|index| !plan.update_token.contains(index));
        errors.extend(until_error(&with_pod, |index| client.update_metadata(&replicas[*index])).await.err());
        self.record_events().await;
        (errors, retry_at.into_iter().min())
    }

    /// Drains these replicas. Those that have failed least often come first, so that a few cannot hold up the rest.
    async fn drain(&self, indices: Vec<usize>) -> Vec<Result<Option<Time>>> {
        let client = &self.client;
        let mut replicas: Vec<_> = indices.into_iter().map(|index| &self.observed.replicas[index]).collect();
        replicas.sort_by_cached_key(|it| (client.history.lock().of(it).drain_failures, it.pod.is_none()));
        let drains: Vec<_> = replicas.iter().map(|replica| client.drain_and_delete(replica)).collect();
        let results = try_each(drains).await;
        for (replica, result) in replicas.iter().zip(&results) {
            client.history.lock().of(replica).drain_failures += u32::from(matches!(result, Some(Err(_))));
        }
        results.into_iter().flatten().collect()
    }

    /// Creates the pods of the `no_pod` replicas, and then `count` more replicas.
    async fn start(
        &self,
        source: Source<'_>,
        count: usize,
        no_pod: &[&Replica],
        queued_at: &mut impl Iterator<Item = Time>,
    ) -> Result<()> {
        let (client, fleet) = (&self.client, self.client.fleet);
        until_error(no_pod, |replica| client.create_pod(source, replica)).await?;
        let taken: BTreeSet<_> = self.observed.replicas.iter().map(|replica| &replica.name).collect();
        let free = replica::names(&fleet.meta().name, source.hash()).filter(|name| !taken.contains(name));
        for names in free.take(count.min(MAX_STARTS)).collect::<Vec<_>>().chunks(CONCURRENCY) {
            until_error(names, |name| client.create(source, name)).await?;
            let (metrics, kind) = (&fleet.shared.metrics, &fleet.caches.resource().kind);
            queued_at.take(names.len()).for_each(|at| metrics.observe(kind, &fleet.object.key(), fleet.now() - at));
        }
        Ok(())
    }

    /// Records an Event for each revision that this reconcile has started to drain.
    async fn record_events(&self) {
        let (fleet, mut counts) = (self.client.fleet, BTreeMap::<_, usize>::new());
        for (index, reason) in &self.plan.drain {
            let replica = &self.observed.replicas[*index];
            let secret = fleet.caches.secrets.store.get(&fleet.key_for(&replica.name));
            let why = match reason {
                _ if fleet.meta().is_deleting() || secret.is_some_and(|it| !it.meta.is_deleting()) => continue,
                DrainReason::Superseded => "a newer one has taken over",
                DrainReason::TokenRevoked => "the runner has a new token",
                DrainReason::Unusable | DrainReason::Surplus => continue,
            };
            *counts.entry((replica.hash.revision(), why)).or_default() += 1;
        }
        for ((revision, why), count) in counts {
            let message = format!("Draining {count} pods of revision {revision}, since {why}");
            fleet.record_event("RevisionRetired", message).await;
        }
    }
}
