//! The steps of [`plan`](super::plan).

use longeron_core::Time;

use super::types::{Desired, DrainReason, Plan, ReplicaState, Size, Stage};

pub(super) struct Planner<'a> {
    desired: &'a Desired,
    all: &'a [ReplicaState],
    now: Time,
    /// The replicas that are not being drained, with their indices. The cheapest to lose come first.
    active: Vec<(usize, &'a ReplicaState)>,
    /// Whether a pod of the current revision has failed in a way that any other would.
    is_blocked: bool,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub(super) fn new(desired: &'a Desired, all: &'a [ReplicaState], now: Time) -> Self {
        let active = all.iter().enumerate().filter(|(_, it)| !it.terminating).collect();
        Self { desired, all, now, active, is_blocked: false, plan: Plan::default() }
    }

    /// One-job pods run out, so a revision that never starts would soon leave none. One old replica is therefore kept
    /// to be copied from, even after its pod has gone. A revision that serves is preferred, and then a retained replica.
    pub(super) fn choose_fallback(&mut self) {
        let Self { all, now, .. } = *self;
        if !matches!(self.desired.size, Size::Fixed(1..)) || all.iter().any(|it| it.is_current() && it.is_stable(now)) {
            return;
        }
        let serves = |revision| all.iter().any(|it| it.revision_index == revision && it.is_stable(now));
        let is_candidate = |it: &ReplicaState| it.can_be_copied && it.stage != Stage::Failed { retry_at: None };
        let best = all.iter().enumerate().filter(|(_, it)| is_candidate(it)).min_by_key(|(_, it)| {
            (!serves(it.revision_index), it.stage != Stage::Finished, it.stage != Stage::Available, it.created_at)
        });
        let Some((index, fallback)) = best else { return };
        self.plan.fallback = Some(index);
        self.plan.retain = (fallback.terminating || fallback.is_unusable(Some(fallback), now)).then_some(index);
        self.active.retain(|(index, _)| Some(*index) != self.plan.retain);
    }

    /// Drains the replicas that cannot serve, and sorts the rest. A failed replica stays until its backoff ends.
    pub(super) fn drain_unusable(&mut self) {
        let (fallback, all, now) = (self.plan.fallback, self.all, self.now);
        self.drain(DrainReason::Unusable, |it| it.is_unusable(fallback.map(|index| &all[index]), now));
        self.active.sort_by_key(|(index, it)| (it.busy, it.stage, Some(*index) == fallback, it.created_at));
        self.is_blocked = self.count(ReplicaState::blocks_revision) > 0;
        let retry_at = |it: &ReplicaState| if let Stage::Failed { retry_at } = it.stage { retry_at } else { None };
        self.requeue(self.active.iter().filter_map(|(_, it)| retry_at(it)).min());
    }

    pub(super) fn scale_current_revision(&mut self, wanted: usize) {
        (self.plan.wanted, self.plan.start) = (wanted, wanted.saturating_sub(self.count(|it| !it.outdated)));
        self.drain_surplus(|it| !it.outdated);
    }

    /// With no template, there is no telling that the replicas that look current are.
    pub(super) fn is_rollout_complete(&self) -> bool {
        (self.desired.can_start || self.plan.wanted == 0)
            && self.count(|it| !it.outdated && it.is_stable(self.now)) == self.plan.wanted
    }

    pub(super) fn keep_old_replicas_serving(&mut self) {
        if self.plan.fallback.is_some() || self.count(|it| it.outdated) > 0 {
            self.requeue(self.current().filter_map(|it| it.stable_at).filter(|at| *at > self.now).min());
        }
        self.drain_surplus(|it| it.outdated);
        let revoked = self.active.iter().filter(|(_, it)| it.outdated && it.token_revoked);
        self.plan.update_token = revoked.map(|(index, _)| *index).collect();
    }

    /// Starts copies of the fallback once a new replica has failed or has missed the progress deadline.
    pub(super) fn replace_finished_from_fallback(&mut self) {
        let missing = self.plan.wanted - self.count(|it| it.outdated);
        let overdue_at = |it: &ReplicaState| match it.stage {
            Stage::Failed { .. } => self.now,
            _ => it.created_at + self.desired.progress_deadline,
        };
        match self.current().map(overdue_at).min().filter(|_| self.plan.fallback.is_some() && missing > 0) {
            Some(at) if at <= self.now => self.plan.copy = missing,
            at => self.requeue(at),
        }
    }

    /// Wants `min` spare replicas and one for each job. While demand is unknown, the size stays as it is.
    pub(super) fn follow_demand(&mut self, min: usize, max: usize) {
        self.plan.wanted = self.desired.jobs.map_or(self.serving(), |jobs| min.saturating_add(jobs)).max(min).min(max);
    }

    /// Terminating pods count against `max`, so nothing starts until there is room for it.
    pub(super) fn scale_up(&mut self, max: usize) {
        let room = max.saturating_sub(self.all.iter().filter(|it| it.takes_room()).count());
        self.plan.start = self.plan.wanted.saturating_sub(self.serving()).min(room);
    }

    /// Drains surplus idle replicas. A pod is spared for the scale-down delay, unless the fleet is above `max`.
    pub(super) fn scale_down(&mut self, max: usize) {
        let (now, serving, delay) = (self.now, self.serving(), self.desired.scale_down_delay);
        let due_at = |it: &ReplicaState| if it.stage == Stage::NoPod { now } else { (it.created_at + delay).max(now) };
        let mut idle: Vec<_> =
            self.active.iter().copied().filter(|(_, it)| !it.busy && !it.blocks_revision()).collect();
        idle.sort_by_key(|(_, it)| due_at(it));
        for (count, (index, replica)) in idle.into_iter().take(serving.saturating_sub(self.plan.wanted)).enumerate() {
            if due_at(replica) > now && serving - count <= max {
                self.requeue(Some(due_at(replica)));
            } else if !self.desired.jobs_are_stale {
                self.plan.drain.push((index, DrainReason::Surplus));
            }
        }
    }

    /// Cancels the starts that cannot succeed.
    pub(super) fn finish(self) -> Plan {
        let start = if self.desired.can_start && !self.is_blocked { self.plan.start } else { 0 };
        Plan { start, copy: if self.desired.can_start { self.plan.copy } else { 0 }, ..self.plan }
    }

    pub(super) fn drain(&mut self, reason: DrainReason, test: impl Fn(&ReplicaState) -> bool) {
        self.plan.drain.extend(self.active.extract_if(.., |(_, it)| test(it)).map(|(index, _)| (index, reason)));
    }

    /// Of the replicas that match, drains the cheapest until no more than the wanted number are left.
    fn drain_surplus(&mut self, test: impl Fn(&ReplicaState) -> bool) {
        let surplus = self.count(&test).saturating_sub(self.plan.wanted);
        let drained = self.active.extract_if(.., |(_, it)| test(it)).take(surplus);
        self.plan.drain.extend(drained.map(|(index, _)| (index, DrainReason::Surplus)));
    }

    fn current(&self) -> impl Iterator<Item = &ReplicaState> {
        self.active.iter().map(|(_, it)| *it).filter(|it| !it.outdated)
    }

    fn count(&self, test: impl Fn(&ReplicaState) -> bool) -> usize {
        self.active.iter().filter(|(_, it)| test(it)).count()
    }

    /// The active replicas, and the terminating ones that still run a job.
    fn serving(&self) -> usize {
        self.active.len() + self.all.iter().filter(|it| it.terminating && it.busy).count()
    }

    fn requeue(&mut self, at: Option<Time>) {
        self.plan.requeue_at = self.plan.requeue_at.into_iter().chain(at).min();
    }
}
