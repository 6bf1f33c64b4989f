//! Works out the state of each replica, for the planner and for status. No I/O.

use std::collections::HashMap;

use chrono::TimeDelta;
use longeron_core::Time;

use super::{revision::Revision, state::FleetState};
use crate::{
    Fleet,
    caches::span,
    history::Rules,
    plan::{ReplicaState, Stage},
    pod_state::{PodState, has_restarted},
    replica::{Replica, RevisionHash},
};

/// How long an agent may take to contact the CI server, which it does as it starts.
const CONTACT_DEADLINE: TimeDelta = TimeDelta::minutes(2);

/// A fleet's replicas, and the state of each at the same index.
pub(super) struct Observed {
    pub(super) replicas: Vec<Replica>,
    pub(super) states: Vec<ReplicaState>,
}

impl Observed {
    pub(super) fn new(
        fleet: &Fleet<'_>,
        state: &mut FleetState,
        current: Option<&Revision>,
        all: Vec<Replica>,
    ) -> Self {
        let (FleetState { pool, history, cordons, .. }, backoff) = (state, span(fleet.shared.settings.pod_backoff));
        let login = pool.login().map(|login| RevisionHash::of(&login));
        let listed = login.as_ref().filter(|_| pool.lists_agents()).map(|it| it.identity.as_str());
        let rules = Rules { template: current.map(|it| &it.template), listed, backoff, now: fleet.now() };
        let (mut revisions, mut states) = (HashMap::new(), Vec::new());
        for replica in &all {
            let (stage, busy) = history.stage(replica, &pool.agent(&replica.registration), &rules);
            let (own, terminating) = (&replica.hash, replica.is_terminating());
            let token_revoked =
                login.as_ref().is_some_and(|new| own.identity == new.identity && own.credential != new.credential);
            let outdated = match current {
                Some(new) => own.template != new.hash.template,
                // No replacement can be made, so a replica with a revoked token is kept like an old one.
                None => token_revoked || fleet.status.revision != Some(own.revision()),
            };
            // A terminating replica counts against the maximum only while it has a pod.
            let is_gone = replica.pod.is_none() || replica.give_up_at().is_some_and(|at| at <= rules.now);
            let stage = if terminating && is_gone { Stage::NoPod } else { stage };
            let is_due = stage == Stage::Available
                && !busy
                && renew_at(fleet, current, replica).is_some_and(|at| at <= rules.now);
            // Nothing tells the pods of a killed agent's jobs from those of its successor's, until the whole pod has gone.
            let may_have_lost_jobs =
                !fleet.job_pods(replica).is_empty() && replica.pod.as_deref().is_some_and(has_restarted);
            // It goes on serving while no replacement that works could start.
            let must_go =
                current.is_some() && !outdated && (may_have_lost_jobs || cordons.blocks_drain(fleet, replica));
            let stage = if !terminating && (is_due || must_go) { Stage::Finished } else { stage };
            // Such a pod is Ready as soon as it runs, even if the CI server is about to reject the agent.
            let must_settle = stage == Stage::Available && rules.template.is_some_and(|it| it.reports_jobs);
            let is_same_identity = current.is_none_or(|new| own.identity == new.hash.identity);
            let revision_index = *revisions.entry(own).or_insert(states.len());
            states.push(ReplicaState {
                stage,
                created_at: replica.created_at,
                busy,
                stable_at: must_settle
                    .then(|| *history.of(replica).available_at.get_or_insert(rules.now) + backoff * 2),
                outdated,
                token_revoked,
                terminating,
                revision_index,
                can_be_copied: outdated && is_same_identity && replica.pod_spec().is_some(),
            });
        }
        Self { replicas: all, states }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Replica, &ReplicaState)> {
        self.replicas.iter().zip(&self.states)
    }

    /// The creation time of the newest replica whose pod is Ready, but whose agent the CI server does not list yet.
    pub(super) fn newest_unlisted(&self) -> Option<Time> {
        let starting = self.iter().filter(|(_, state)| state.stage == Stage::Starting && !state.terminating);
        starting.filter(|(it, _)| it.pod_state == PodState::Ready).map(|(it, _)| it.created_at).max()
    }

    /// When the next idle pod is replaced for its age.
    pub(super) fn next_renewal(&self, fleet: &Fleet<'_>, current: Option<&Revision>) -> Option<Time> {
        self.replicas.iter().filter_map(|it| renew_at(fleet, current, it)).filter(|at| *at > fleet.now()).min()
    }

    /// What is wrong with the first failing pod of the current revision.
    pub(super) fn failing_pod(&self, revision: &Revision, now: Time) -> Option<String> {
        let (fatal_code, fatal_why) = revision.template.fatal_exit.unzip();
        self.iter().filter(|(_, it)| it.is_current() && !it.terminating).find_map(|(replica, state)| {
            let why = match (&replica.pod_state, state.stage) {
                (PodState::Exited { code, .. }, Stage::Failed { .. }) if Some(*code) == fatal_code => fatal_why?.into(),
                (PodState::Exited { code: 0, .. }, Stage::Failed { .. }) => {
                    "exited without running a job: see its log".into()
                }
                (PodState::Exited { code, .. }, Stage::Failed { .. }) => {
                    format!("exited with code {code}: see its log")
                }
                (PodState::Lost(why), Stage::Failed { .. }) => format!("has failed: {why}"),
                (PodState::NotReady(why), _) => why.clone()?,
                (PodState::Ready, Stage::Starting) if now - replica.created_at > CONTACT_DEADLINE => {
                    "runs, but has not been seen by the CI server: see its log".into()
                }
                _ => return None,
            };
            Some(format!("the pod {} {why}", replica.name))
        })
    }
}

/// When `replica` is replaced if it is still idle, so that a new pod pulls the agent's newest release.
fn renew_at(fleet: &Fleet<'_>, current: Option<&Revision>, replica: &Replica) -> Option<Time> {
    current.filter(|it| it.template.follows_releases && it.hash == replica.hash)?;
    replica.created_at.checked_add_signed(span(fleet.shared.settings.max_idle_age))
}
