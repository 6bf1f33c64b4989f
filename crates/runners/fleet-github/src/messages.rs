//! Works out demand from a session's messages. No I/O, no clock.
//!
//! A message may be delivered twice, so recording it again changes nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use fleet::{Agents, Demand};
use longeron_core::{Time, wire::parse_time};
use serde::Deserialize;

use crate::client::{Message, Statistics};

/// How long a finished runner is remembered: far longer than its pod takes to be deleted.
const DONE_FOR: TimeDelta = TimeDelta::minutes(10);

#[derive(Default)]
pub(crate) struct JobTracker {
    /// Counting items would give wrong totals, since a message holds only some.
    pub(crate) statistics: Statistics,
    /// When each job that waits was queued, by job ID. GitHub gives most items the request ID 0.
    waiting: BTreeMap<String, Time>,
    /// By runner name: when its job ended, if it has.
    runners: BTreeMap<String, Option<Time>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    message_type: String,
    runner_request_id: i64,
    runner_name: Option<String>,
    job_id: Option<String>,
    queue_time: Option<String>,
    scale_set_assign_time: Option<String>,
}

impl JobTracker {
    /// Returns the jobs that are to be acquired.
    pub(crate) fn record(&mut self, message: &Message, now: Time) -> Result<Vec<i64>> {
        ensure!(message.message_type == "RunnerScaleSetJobMessages", "GitHub sent a kind of message that is not known");
        let body = message.body.as_deref().filter(|body| !body.trim().is_empty()).unwrap_or("[]");
        let items: Vec<serde_json::Value> =
            serde_json::from_str(body).ok().context("GitHub sent a message that cannot be read")?;
        self.statistics = message.statistics.unwrap_or(self.statistics);
        self.runners.retain(|_, ended| ended.is_none_or(|at| now - at < DONE_FOR));
        let mut available = Vec::new();
        for item in items.into_iter().filter_map(|item| Item::deserialize(item).ok()) {
            let job = item.job_id.unwrap_or_else(|| item.runner_request_id.to_string());
            let runner = item.runner_name.filter(|name| !name.is_empty());
            match item.message_type.as_str() {
                "JobAvailable" => available.push(item.runner_request_id),
                "JobAssigned" => {
                    // An unset time is the year 1.
                    let times = [item.queue_time, item.scale_set_assign_time].into_iter().flatten();
                    let queued_at = times.filter_map(|it| parse_time(&it)).find(|at| at.timestamp() > 0);
                    self.waiting.entry(job).or_insert(queued_at.unwrap_or(now));
                }
                "JobStarted" => {
                    self.waiting.remove(&job);
                    runner.into_iter().for_each(|name| _ = self.runners.entry(name).or_default());
                }
                "JobCompleted" => {
                    self.waiting.remove(&job);
                    self.runners.extend(runner.map(|name| (name, Some(now))));
                }
                _ => {}
            }
        }
        // This drops the jobs whose end was missed between two sessions.
        if self.statistics.total_assigned_jobs == 0 {
            self.waiting.clear();
            self.runners.retain(|_, ended| ended.is_some());
        }
        Ok(available)
    }

    pub(crate) fn demand(&self) -> Demand {
        let Statistics { total_assigned_jobs: jobs, total_running_jobs: running } = self.statistics;
        let named = |is_done| {
            self.runners.iter().filter(move |(_, ended)| ended.is_some() == is_done).map(|(name, _)| name.clone())
        };
        let agents = Agents { busy: named(false).collect(), done: named(true).collect(), ..Agents::default() };
        let queued_at = self.waiting.values().copied().collect();
        Demand { jobs, queued: jobs.saturating_sub(running), queued_at, agents }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn message(assigned: usize, items: Value) -> Message {
        let statistics = Some(Statistics { total_assigned_jobs: assigned, total_running_jobs: 1 });
        Message {
            message_id: 1,
            message_type: "RunnerScaleSetJobMessages".into(),
            statistics,
            body: Some(items.to_string()),
        }
    }

    #[test]
    fn demand_is_the_statistics_and_a_repeat_changes_nothing() {
        let item = |type_: &str, job: i64, runner: &str| {
            json!({
                "messageType": type_,
                "runnerRequestId": job,
                "runnerName": runner,
            })
        };
        let items = [
            item("JobAvailable", 1 << 40, ""),
            item("JobAssigned", 2, ""),
            item("JobStarted", 3, "a"),
            item("JobStarted", 4, "b"),
            item("JobCompleted", 4, "b"),
            item("New", 5, "c"),
            json!(7),
        ];
        let (mut tracker, message) = (JobTracker::default(), message(90, json!(items)));
        assert_eq!(tracker.record(&message, Time::UNIX_EPOCH).unwrap(), [1 << 40]);
        let first = tracker.demand();
        tracker.record(&message, Time::UNIX_EPOCH).unwrap();
        assert_eq!(tracker.demand(), first);
        assert_eq!((first.jobs, first.queued, first.queued_at.len()), (90, 89, 1));
        assert_eq!((first.agents.busy, first.agents.done), (["a".into()].into(), ["b".into()].into()));
    }

    #[test]
    fn a_message_with_no_statistics_keeps_the_last() {
        let mut tracker = JobTracker::default();
        tracker.record(&message(3, json!([])), Time::UNIX_EPOCH).unwrap();
        tracker
            .record(&Message { statistics: None, body: Some(String::new()), ..message(0, json!([])) }, Time::UNIX_EPOCH)
            .unwrap();
        assert_eq!(tracker.demand().jobs, 3);
    }
}
