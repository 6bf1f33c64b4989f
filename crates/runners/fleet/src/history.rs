//! What earlier reconciles saw of a fleet's replicas. It is kept in memory only: losing it costs a little time.

use std::collections::HashMap;

use chrono::TimeDelta;
use longeron_core::Time;

use crate::{Agents, Demand, PodTemplate, evidence::Released, plan::Stage, pod_state::PodState, replica::Replica};

/// A failure this long after the last starts the backoff afresh.
const BACKOFF_RESET: TimeDelta = TimeDelta::minutes(10);

/// The history of all of a fleet's replicas.
#[derive(Default)]
pub(crate) struct History {
    /// The latest list of agents, and when it was taken.
    pub(crate) agents: Option<(Time, Agents)>,
    by_registration: HashMap<String, ReplicaHistory>,
    /// The agents that have finished a job which the latest demand may still count, and when that was seen.
    ended: HashMap<String, Time>,
    /// By revision.
    backoffs: HashMap<String, Backoff>,
}

#[derive(Default)]
pub(crate) struct ReplicaHistory {
    /// When the CI server last refused to release the replica.
    pub(crate) refused_at: Option<Time>,
    pub(crate) released: Option<Released>,
    /// How often draining the replica has failed.
    pub(crate) drain_failures: u32,
    /// Set if the last request to release it failed.
    pub(crate) release_failure: Option<crate::failure::Failure>,
    /// Whether the last list of agents that could have shown this one did not.
    is_unseen: bool,
    had_job: bool,
    pub(crate) had_pod: bool,
    /// When it was first seen to be available.
    pub(crate) available_at: Option<Time>,
    is_done: bool,
    retry_at: Option<Time>,
}

/// Consecutive failures of one revision's pods.
struct Backoff {
    failures: u32,
    failed_at: Time,
}

/// What a replica's stage depends on, besides the replica and its history.
pub(crate) struct Rules<'a> {
    pub(crate) template: Option<&'a PodTemplate>,
    /// If an agent must be listed to be available, the digest of the identity whose agents are listed.
    pub(crate) listed: Option<&'a str>,
    pub(crate) backoff: TimeDelta,
    pub(crate) now: Time,
}

impl History {
    pub(crate) fn of(&mut self, replica: &Replica) -> &mut ReplicaHistory {
        self.by_registration.entry(replica.registration.clone()).or_default()
    }

    pub(crate) fn forget_all_but(&mut self, replicas: &[Replica]) {
        let mut all = std::mem::take(&mut self.by_registration);
        self.by_registration = replicas.iter().filter_map(|it| all.remove_entry(&it.registration)).collect();
    }

    pub(crate) fn record_agents(&mut self, taken_at: Time, agents: &Agents) {
        if self.agents.as_ref().is_none_or(|(known, _)| *known <= taken_at) {
            self.agents = Some((taken_at, agents.clone()));
        }
    }

    /// The stage of the replica that the CI server calls `agent`, and whether it has a job.
    pub(crate) fn stage(&mut self, replica: &Replica, agent: &str, rules: &Rules<'_>) -> (Stage, bool) {
        let agents = self.agents.as_ref().map(|(_, it)| [&it.listed, &it.busy, &it.done].map(|it| it.contains(agent)));
        let [is_listed, is_busy, is_done] = agents.unwrap_or_default();
        let known = self.by_registration.entry(replica.registration.clone()).or_default();
        known.had_pod |= replica.pod.is_some();
        known.had_job |= is_busy || is_done || known.refused_at.is_some();
        if rules.listed.is_none_or(|identity| identity == replica.hash.identity) {
            known.is_unseen = rules.listed.is_some() && !is_listed;
        }
        if replica.is_retained() {
            return (Stage::Finished, false);
        }
        let Some(template) = rules.template else {
            // With no template no pod is started, so this only has to show which pods can be removed.
            return match replica.pod_state {
                PodState::Absent => (Stage::NoPod, false),
                PodState::Exited { .. } | PodState::Lost(_) => (Stage::Finished, false),
                PodState::NotReady(_) => (Stage::Starting, is_busy),
                PodState::Ready => (Stage::Available, is_busy || known.refused_at.is_some()),
            };
        };
        let is_busy = is_busy || (template.reports_jobs && known.had_job);
        // A released agent has no job, even if the listener missed the job's end.
        let is_busy = is_busy && !(template.reports_jobs && known.released.is_some());
        let has_worked = |at_once: bool| template.one_job && (known.had_job || !(at_once || template.reports_jobs));
        let may_have_run = template.one_job && (known.had_pod || replica.is_restored());
        let is_fatal = |code| !template.follows_releases && template.fatal_exit.is_some_and(|(fatal, _)| fatal == code);
        let stage = match replica.pod_state {
            _ if is_done || known.is_done => Stage::Finished,
            // A one-job registration may have been used by a pod that has gone.
            PodState::Absent => return (if may_have_run { Stage::Finished } else { Stage::NoPod }, false),
            PodState::Ready if !known.is_unseen => return (Stage::Available, is_busy),
            PodState::Ready | PodState::NotReady(_) => return (Stage::Starting, is_busy),
            // The pod was drained, so its exit says nothing about the revision or about demand.
            _ if replica.is_terminating() && !known.had_job => return (Stage::Finished, false),
            PodState::Exited { code: 0, at_once } if has_worked(at_once) => {
                self.ended.insert(agent.into(), rules.now);
                Stage::Finished
            }
            PodState::Exited { code, .. } if is_fatal(code) => Stage::Failed { retry_at: None },
            PodState::Exited { .. } | PodState::Lost(_) => {
                known.retry_at.get_or_insert_with(|| record_failure(&mut self.backoffs, replica, rules));
                Stage::Failed { retry_at: known.retry_at }
            }
        };
        if stage == Stage::Finished && !std::mem::replace(&mut known.is_done, true) {
            self.backoffs.remove(&replica.hash.revision());
        }
        (stage, false)
    }

    /// The jobs in `demand`, less those that have ended since. Replacing their pods would overshoot.
    pub(crate) fn jobs(&mut self, taken_at: Time, demand: &Demand) -> usize {
        self.ended.retain(|agent, at| *at >= taken_at && !demand.agents.done.contains(agent));
        demand.jobs.saturating_sub(self.ended.len())
    }

    /// Whether [`jobs`](Self::jobs) is subtracting ended jobs, so that even an unchanged report would change the plan.
    pub(crate) fn has_ended_jobs(&self) -> bool {
        !self.ended.is_empty()
    }
}

/// Records a failure, and returns when to try again. Pods that fail at the same time count once.
fn record_failure(backoffs: &mut HashMap<String, Backoff>, replica: &Replica, rules: &Rules<'_>) -> Time {
    let (revision, now) = (replica.hash.revision(), rules.now);
    backoffs.retain(|_, it| now - it.failed_at < BACKOFF_RESET);
    let earlier = backoffs.get(&revision);
    let failures =
        earlier.map_or(0, |it| it.failures + u32::from(now >= it.failed_at + delay(rules.backoff, it.failures)));
    backoffs.insert(revision, Backoff { failures, failed_at: now });
    now + delay(rules.backoff, failures)
}

fn delay(first: TimeDelta, failures: u32) -> TimeDelta {
    first * (1 << failures.min(4))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(seconds, 0).unwrap()
    }

    const ONE_JOB: (bool, bool) = (true, false);

    fn stage_of(
        history: &mut History,
        name: &str,
        pod_state: PodState,
        (one_job, reports_jobs): (bool, bool),
        now: i64,
    ) -> (Stage, bool) {
        let template =
            PodTemplate { one_job, reports_jobs, fatal_exit: Some((7, "")), ..PodTemplate::new(|_| Value::Null) };
        let replica = Replica::new("", Some(Default::default()), None).unwrap();
        let replica = Replica { registration: name.into(), pod_state, ..replica };
        let rules = Rules { template: Some(&template), listed: None, backoff: TimeDelta::seconds(5), now: at(now) };
        history.stage(&replica, name, &rules)
    }

    fn stage(history: &mut History, name: &str, code: i64, now: i64) -> Stage {
        stage_of(history, name, PodState::Exited { code, at_once: false }, ONE_JOB, now).0
    }

    #[test]
    fn a_stage_follows_from_the_pod_and_from_whether_it_had_a_job() {
        let (long_lived, reported) = ((false, false), (true, true));
        let (exit, failed) =
            (|code, at_once| PodState::Exited { code, at_once }, Stage::Failed { retry_at: Some(at(5)) });
        for (rule, pod_state, sort, has_job, expected) in [
            ("a new replica needs a pod", PodState::Absent, ONE_JOB, false, (Stage::NoPod, false)),
            ("a pod that is not Ready is starting", PodState::NotReady(None), ONE_JOB, false, (Stage::Starting, false)),
            ("the CI server says which are busy", PodState::Ready, long_lived, true, (Stage::Available, true)),
            ("a clean exit ends the one job", exit(0, false), ONE_JOB, false, (Stage::Finished, false)),
            ("an exit at once ran no job", exit(0, true), ONE_JOB, false, (failed, false)),
            ("where jobs are reported, one must be", exit(0, false), reported, false, (failed, false)),
            ("a reported job may end at once", exit(0, true), reported, true, (Stage::Finished, false)),
            ("a long-lived agent must not exit", exit(0, false), long_lived, true, (failed, false)),
            ("a fatal exit is not retried", exit(7, false), ONE_JOB, false, (Stage::Failed { retry_at: None }, false)),
            ("an evicted pod is retried", PodState::Lost("Evicted".into()), ONE_JOB, true, (failed, false)),
        ] {
            let mut history = History::default();
            history.record_agents(
                at(0),
                &Agents { busy: has_job.then(|| "a".into()).into_iter().collect(), ..Agents::default() },
            );
            assert_eq!(stage_of(&mut history, "a", pod_state, sort, 0), expected, "{rule}");
        }
    }

    #[test]
    fn the_backoff_doubles_with_each_round_of_failures() {
        let (mut history, mut now) = (History::default(), 0);
        for wait in [5, 10, 20, 40, 80, 80] {
            for pod in ["a", "b"] {
                let stage = stage(&mut history, &format!("{pod}{now}"), 1, now);
                assert_eq!(stage, Stage::Failed { retry_at: Some(at(now + wait)) });
            }
            now += wait + 1;
        }
        assert_eq!(stage(&mut history, "good", 0, now), Stage::Finished);
        assert_eq!(stage(&mut history, "bad", 1, now), Stage::Failed { retry_at: Some(at(now + 5)) });
    }

    #[test]
    fn a_job_that_ended_after_the_report_is_not_demand() {
        let (mut history, demand) = (History::default(), Demand { jobs: 3, ..Demand::default() });
        stage(&mut history, "a", 0, 10);
        stage(&mut history, "a", 0, 20);
        assert_eq!([9, 11].map(|taken_at| history.jobs(at(taken_at), &demand)), [2, 3]);
    }
}
