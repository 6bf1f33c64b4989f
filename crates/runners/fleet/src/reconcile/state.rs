//! A fleet's connection to the CI server, and what else is kept in memory between its reconciles.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Error, Result, anyhow};
use longeron_core::wire::Uid;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{cleanup::Cleanup, cordons::Cordons, pod_security::PodSecurityCheck, requests::Background};
use crate::{
    Agents, Fleet, Pool, Removal,
    failure::Failure,
    history::History,
    listener::{ListenerStatus, RunningListener},
    plan::Size,
    replica::Replica,
};

/// How often a deletion tries to remove the agents that a restore left behind, before it goes on without.
const MAX_TEARDOWN_FAILURES: u32 = 5;
/// How long a drain waits to learn which agents are busy. That only improves the choice of pods, and saves no job.
const LIST_DEADLINE: Duration = Duration::from_secs(3);
/// How often a reconcile that waits for the list of agents checks whether the fleet has been edited.
const EDIT_POLL: Duration = Duration::from_millis(250);

pub(super) struct FleetState {
    pub(super) uid: Uid,
    pub(super) pool: Box<dyn Pool>,
    pub(super) listener: Option<RunningListener>,
    pub(super) history: History,
    pub(super) cleanup: Cleanup,
    pub(super) pod_security: PodSecurityCheck,
    pub(super) cordons: Cordons,
    /// Removes the agents that the last list showed to have no replica.
    sweep: Option<AbortOnDropHandle<()>>,
    /// Removes the agents that a restore left behind.
    restore_sweep: Option<Background<()>>,
    restore_failure: Option<Failure>,
    /// Whether the agents that a restore left behind have been removed.
    leftovers_removed: bool,
    teardown_failures: u32,
}

impl FleetState {
    pub(super) fn new(uid: Uid, pool: Box<dyn Pool>) -> Self {
        let (listener, history, cleanup, pod_security, cordons, sweep, restore_sweep) = Default::default();
        Self {
            uid,
            pool,
            listener,
            history,
            cleanup,
            pod_security,
            cordons,
            sweep,
            restore_sweep,
            restore_failure: None,
            leftovers_removed: false,
            teardown_failures: 0,
        }
    }

    /// Whether a second controller has the fleet's session, which can happen only without leader election.
    pub(super) fn session_held_elsewhere(&self, fleet: &Fleet<'_>) -> bool {
        let recorded = fleet.status.listener.as_ref().and_then(|it| it.session_id.as_ref());
        let own = self.listener.as_ref().map(RunningListener::status).filter(|_| !fleet.meta().is_deleting());
        own.is_some_and(|own| own.session_held_elsewhere && recorded.is_some() && recorded != own.session.as_ref())
    }

    /// Starts, restarts or stops the listener, and returns its status. If connecting failed, keeps the running one.
    pub(super) async fn sync_listener(&mut self, fleet: &mut Fleet<'_>, connected: bool) -> Option<ListenerStatus> {
        let (Size::Fixed(capacity) | Size::Autoscaled { max: capacity, .. }) = fleet.size;
        let (wanted, error) = match connected.then(|| self.pool.listener(fleet)).transpose() {
            Ok(wanted) => (wanted.flatten(), None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let is_wanted = |it: &RunningListener| wanted.as_ref().is_some_and(|new| it.is_same_as(&**new));
        let must_stop = fleet.meta().is_deleting() || self.pool.is_gone();
        if let Some(old) = self.listener.take_if(|it| must_stop || (connected && !is_wanted(it))) {
            old.stop().await;
        }
        if let Some(new) = wanted.filter(|_| self.listener.is_none()) {
            self.listener = Some(RunningListener::start(new, fleet, capacity));
        }
        let Some(listener) = &self.listener else {
            let is_missing = !fleet.meta().is_deleting() && (fleet.is_autoscaled() || fleet.status.listener.is_some());
            return is_missing.then(|| ListenerStatus { error, ..ListenerStatus::default() });
        };
        listener.set_capacity(capacity);
        let (status, shown) = (listener.status(), fleet.status.listener.get_or_insert_default());
        shown.started_at = shown.started_at.max(Some(listener.started_at));
        shown.session_id = status.session.clone().or(shown.session_id.take());
        Some(status)
    }

    /// Lists the fleet's agents, and starts to remove those that have no replica.
    pub(super) async fn refresh_agents(&mut self, fleet: &mut Fleet<'_>, replicas: &[Replica], is_draining: bool) {
        let (now, agents) = (fleet.now(), list_agents(&*self.pool, fleet, is_draining).await);
        let Some(agents) = fleet.or_record(agents).flatten() else { return };
        self.history.record_agents(now, &agents);
        // The next list tries again, and a rollout must not wait for that.
        let failed = |error: Error| tracing::debug!(error = format!("{error:#}"), "Cannot remove a leftover agent");
        if self.sweep.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            match leftover_removals(&*self.pool, fleet, &agents.listed, replicas).await {
                Ok(removals) if removals.is_empty() => {}
                Ok(removals) => {
                    let sweep = async move { remove_all(removals).await.unwrap_or_else(failed) };
                    self.sweep = Some(AbortOnDropHandle::new(tokio::spawn(sweep)));
                }
                Err(error) => failed(error),
            }
        }
    }

    /// Goes on removing the agents of the replicas that a backup lacked, until that has been done.
    pub(super) async fn remove_leftovers_after_restore(&mut self, fleet: &Fleet<'_>, cached: &[Replica]) -> Result<()> {
        match Background::take_result(&mut self.restore_sweep) {
            Some(Ok(())) => self.leftovers_removed = true,
            Some(Err(error)) => {
                self.restore_failure =
                    Some(Failure::after(self.restore_failure.as_ref(), &error, fleet.now(), fleet.retry()));
            }
            None => {}
        }
        let may_retry = self.restore_failure.as_ref().is_none_or(|it| it.may_retry(fleet.now()));
        if !self.leftovers_removed && self.restore_sweep.is_none() && may_retry {
            let listed = tokio::select! {
                biased;
                listed = self.pool.agents_after_restore(fleet) => listed?,
                () = edited(fleet) => return Ok(()),
            };
            let removals = leftover_removals(&*self.pool, fleet, &listed, cached).await?;
            self.leftovers_removed = removals.is_empty();
            self.restore_sweep = (!removals.is_empty()).then(|| Background::start(fleet, remove_all(removals)));
        }
        // The error is reported until a sweep succeeds, so that the status does not change with each attempt.
        self.restore_failure.as_ref().filter(|_| !self.leftovers_removed).map_or(Ok(()), |it| Err(it.error()))
    }

    /// Looks for leftover agents once more. It gives up in the end, since the CI server may be out of reach for good.
    pub(super) async fn remove_leftovers_before_teardown(&mut self, fleet: &Fleet<'_>) -> Result<()> {
        let has_given_up = std::mem::take(&mut self.cleanup.has_given_up);
        let removed = async {
            let mut listed = self.pool.agents_after_restore(fleet).await?;
            if has_given_up {
                listed.extend(self.pool.agents().await?.into_iter().flat_map(|agents| agents.listed));
            }
            remove_all(leftover_removals(&*self.pool, fleet, &listed, &[]).await?).await
        };
        let Err(error) = removed.await else { return Ok(()) };
        self.teardown_failures += 1;
        if fleet.is_restored() && self.teardown_failures < MAX_TEARDOWN_FAILURES {
            return Err(error);
        }
        tracing::warn!(object = %fleet.object.key(), error = format!("{error:#}"), "Cannot remove leftover agents");
        Ok(())
    }
}

/// Does not wait for a slow CI server if pods are to be drained, or once an edit may have asked for that.
async fn list_agents(pool: &dyn Pool, fleet: &Fleet<'_>, is_draining: bool) -> Result<Option<Agents>> {
    tokio::select! {
        biased;
        agents = pool.agents() => agents,
        () = sleep(LIST_DEADLINE), if is_draining => {
            Err(anyhow!("the CI server did not say within {LIST_DEADLINE:?} which agents are busy"))
        }
        () = edited(fleet), if !is_draining => Ok(None),
    }
}

/// A request for each of the `listed` agents that has no replica.
async fn leftover_removals(
    pool: &dyn Pool,
    fleet: &Fleet<'_>,
    listed: &BTreeSet<String>,
    cached: &[Replica],
) -> Result<Vec<Removal>> {
    let leftovers = fleet.leftovers(listed, cached, |name| pool.agent(name)).await?;
    leftovers.iter().map(|leftover| pool.remove(leftover)).collect()
}

async fn remove_all(removals: Vec<Removal>) -> Result<()> {
    for removal in removals {
        removal.await?;
    }
    Ok(())
}

/// Waits until the fleet's spec has changed or its deletion has begun. Either has queued another reconcile.
async fn edited(fleet: &Fleet<'_>) {
    let (store, key) = (&fleet.caches.store, fleet.object.key());
    while store.get(&key).is_some_and(|cached| cached.meta.generation == fleet.meta().generation) {
        sleep(EDIT_POLL).await;
    }
}
