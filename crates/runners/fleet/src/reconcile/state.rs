//! A fleet's connection to the CI server, and what else is kept in memory between its reconciles.

use std::collections::BTreeSet;

use anyhow::Result;
use longeron_core::wire::Uid;

use crate::{
    Fleet, Pool,
    history::History,
    listener::{ListenerStatus, RunningListener},
    plan::Size,
    replica::Replica,
};

/// How often a deletion tries to remove the agents that a restore left behind, before it goes on without.
const MAX_TEARDOWN_FAILURES: u32 = 5;

pub(super) struct FleetState {
    pub(super) uid: Uid,
    pub(super) pool: Box<dyn Pool>,
    pub(super) listener: Option<RunningListener>,
    pub(super) history: History,
    /// Whether the agents that a restore left behind have been removed.
    leftovers_removed: bool,
    teardown_failures: u32,
}

impl FleetState {
    pub(super) fn new(uid: Uid, pool: Box<dyn Pool>) -> Self {
        Self { uid, pool, listener: None, history: History::default(), leftovers_removed: false, teardown_failures: 0 }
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

    /// Lists the fleet's agents, and removes those that have no replica.
    pub(super) async fn refresh_agents(&mut self, fleet: &mut Fleet<'_>, replicas: &[Replica]) {
        let (now, agents) = (fleet.now(), self.pool.agents().await);
        let Some(agents) = fleet.or_record(agents).flatten() else { return };
        self.history.record_agents(now, &agents);
        // The next list tries again, and a rollout must not wait for that.
        if let Err(error) = self.remove_leftovers(fleet, &agents.listed, replicas).await {
            tracing::debug!(error = format!("{error:#}"), "Cannot remove a leftover agent");
        }
    }

    /// Removes the agents of the replicas that a backup lacked, unless that has been done.
    pub(super) async fn remove_leftovers_after_restore(&mut self, fleet: &Fleet<'_>, cached: &[Replica]) -> Result<()> {
        if !self.leftovers_removed {
            self.remove_leftovers(fleet, &self.pool.agents_after_restore(fleet).await?, cached).await?;
            self.leftovers_removed = true;
        }
        Ok(())
    }

    /// Looks for such agents once more. It gives up in the end, since the CI server may be out of reach for good.
    pub(super) async fn remove_leftovers_before_teardown(&mut self, fleet: &Fleet<'_>) -> Result<()> {
        self.leftovers_removed = false;
        let Err(error) = self.remove_leftovers_after_restore(fleet, &[]).await else { return Ok(()) };
        self.teardown_failures += 1;
        if self.teardown_failures < MAX_TEARDOWN_FAILURES {
            return Err(error);
        }
        tracing::warn!(object = %fleet.object.key(), error = format!("{error:#}"), "Cannot look for leftover agents");
        Ok(())
    }

    async fn remove_leftovers(&self, fleet: &Fleet<'_>, listed: &BTreeSet<String>, cached: &[Replica]) -> Result<()> {
        for leftover in fleet.leftovers(listed, cached, |name| self.pool.agent(name)).await? {
            self.pool.remove(fleet, &leftover).await?;
        }
        Ok(())
    }
}
