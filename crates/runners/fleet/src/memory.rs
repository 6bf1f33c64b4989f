//! What is known of a fleet between passes. Losing it costs a little time, and nothing else.

use longeron_core::wire::Uid;
use std::collections::HashMap;

use chrono::TimeDelta;
use longeron_core::Time;

use crate::{
    Blueprint, Census, Pool, Reading,
    evidence::Released,
    listener::Listening,
    member::{Life, Member},
    plan::Stage,
};

/// A failure this long after the last starts the backoff afresh.
const FORGIVEN_AFTER: TimeDelta = TimeDelta::minutes(10);

pub(crate) struct Memory {
    pub(crate) uid: Uid,
    pub(crate) pool: Box<dyn Pool>,
    pub(crate) listening: Option<Listening>,
    pub(crate) knowledge: Knowledge,
    /// Whether the CI server has been cleared of what a restore left behind, and how often that has failed.
    pub(crate) is_cleared: bool,
    pub(crate) failures_to_clear: u32,
}

/// What has been learned about the members.
#[derive(Default)]
pub(crate) struct Knowledge {
    /// The latest, and when it was taken.
    pub(crate) census: Option<(Time, Census)>,
    /// By seat.
    notes: HashMap<String, Note>,
    /// Agents that have finished a job which the latest reading may still count, and when that was seen.
    ended: HashMap<String, Time>,
    /// By revision.
    streaks: HashMap<String, Streak>,
}

#[derive(Default)]
pub(crate) struct Note {
    /// When the CI server last refused to let it go.
    pub(crate) refused_at: Option<Time>,
    pub(crate) released: Option<Released>,
    pub(crate) failures_to_forget: u32,
    /// Whether the CI server had yet to see it when it last could have said so.
    is_unseen: bool,
    had_job: bool,
    pub(crate) had_pod: bool,
    /// When it was first seen to be available.
    pub(crate) available_at: Option<Time>,
    is_done: bool,
    retry_at: Option<Time>,
}

/// Pods of one revision that failed one after another.
struct Streak {
    length: u32,
    failed_at: Time,
}

/// What the members' stages depend on besides themselves.
pub(crate) struct Circumstances<'a> {
    pub(crate) blueprint: Option<&'a Blueprint>,
    /// The identity whose agents a census lists, if they must be listed to be available.
    pub(crate) listed: Option<&'a str>,
    pub(crate) backoff: TimeDelta,
    pub(crate) now: Time,
}

impl Knowledge {
    pub(crate) fn note(&mut self, member: &Member) -> &mut Note {
        self.notes.entry(member.seat.clone()).or_default()
    }

    pub(crate) fn keep_to(&mut self, members: &[Member]) {
        let mut notes = std::mem::take(&mut self.notes);
        self.notes = members.iter().filter_map(|it| notes.remove_entry(&it.seat)).collect();
    }

    pub(crate) fn learn(&mut self, taken_at: Time, census: &Census) {
        if self.census.as_ref().is_none_or(|(known, _)| *known <= taken_at) {
            self.census = Some((taken_at, census.clone()));
        }
    }

    /// How far the member, which the CI server calls `agent`, has come, and whether it has a job.
    pub(crate) fn judge(&mut self, member: &Member, agent: &str, given: &Circumstances<'_>) -> (Stage, bool) {
        let census = self.census.as_ref().map(|(_, it)| [&it.listed, &it.busy, &it.done].map(|it| it.contains(agent)));
        let [is_listed, is_busy, is_done] = census.unwrap_or_default();
        let note = self.notes.entry(member.seat.clone()).or_default();
        note.had_pod |= member.pod.is_some();
        note.had_job |= is_busy || is_done || note.refused_at.is_some();
        if given.listed.is_none_or(|identity| identity == member.origin.identity) {
            note.is_unseen = given.listed.is_some() && !is_listed;
        }
        if member.is_shelved() {
            return (Stage::Finished, false);
        }
        let Some(blueprint) = given.blueprint else {
            // Only a pod's removal is at stake, so a rough judgement will do.
            return match member.life {
                Life::Absent => (Stage::Unborn, false),
                Life::Exited { .. } | Life::Lost(_) => (Stage::Finished, false),
                Life::Unready(_) => (Stage::Starting, is_busy),
                Life::Ready => (Stage::Available, is_busy || note.refused_at.is_some()),
            };
        };
        let is_busy = is_busy || (blueprint.reports_jobs && note.had_job);
        // The CI server has let it go, so its job is over, whether or not that was heard of.
        let is_busy = is_busy && !(blueprint.reports_jobs && note.released.is_some());
        let has_worked = |at_once: bool| blueprint.one_job && (note.had_job || !(at_once || blueprint.reports_jobs));
        let stage = match member.life {
            _ if is_done || note.is_done => Stage::Finished,
            // Its registration may have been used.
            Life::Absent if blueprint.one_job && (note.had_pod || member.is_restored()) => {
                return (Stage::Finished, false);
            }
            Life::Absent => return (Stage::Unborn, false),
            Life::Unready(_) => return (Stage::Starting, is_busy),
            Life::Ready if note.is_unseen => return (Stage::Starting, is_busy),
            Life::Ready => return (Stage::Available, is_busy),
            // It was told to go, so its exit says nothing of the revision or of demand.
            _ if member.is_leaving() && !note.had_job => return (Stage::Finished, false),
            Life::Exited { code: 0, at_once } if has_worked(at_once) => {
                self.ended.insert(agent.into(), given.now);
                Stage::Finished
            }
            Life::Exited { code, .. } if blueprint.fatal_exit.is_some_and(|(fatal, _)| fatal == code) => {
                return (Stage::Failed { retry_at: None }, false);
            }
            Life::Exited { .. } | Life::Lost(_) => {
                let retry_at = *note.retry_at.get_or_insert_with(|| fail(&mut self.streaks, member, given));
                return (Stage::Failed { retry_at: Some(retry_at) }, false);
            }
        };
        if !std::mem::replace(&mut note.is_done, true) {
            self.streaks.remove(&member.origin.revision());
        }
        (stage, false)
    }

    /// The reading's jobs, less those that have ended since. Replacing a pod on their account would overshoot.
    pub(crate) fn jobs(&mut self, taken_at: Time, reading: &Reading) -> usize {
        self.ended.retain(|agent, at| *at >= taken_at && !reading.census.done.contains(agent));
        reading.jobs.saturating_sub(self.ended.len())
    }

    /// Whether [`jobs`](Self::jobs) would make more of a later reading that said the same.
    pub(crate) fn is_discounting(&self) -> bool {
        !self.ended.is_empty()
    }
}

/// Notes a failure, and says when to try again. Pods that failed side by side count once.
fn fail(streaks: &mut HashMap<String, Streak>, member: &Member, given: &Circumstances<'_>) -> Time {
    let (revision, now) = (member.origin.revision(), given.now);
    streaks.retain(|_, it| now - it.failed_at < FORGIVEN_AFTER);
    let earlier = streaks.get(&revision);
    let length = earlier.map_or(0, |it| it.length + u32::from(now >= it.failed_at + wait(given.backoff, it.length)));
    streaks.insert(revision, Streak { length, failed_at: now });
    now + wait(given.backoff, length)
}

fn wait(first: TimeDelta, length: u32) -> TimeDelta {
    first * (1 << length.min(4))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::member::Origin;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(seconds, 0).unwrap()
    }

    fn judge(knowledge: &mut Knowledge, seat: &str, code: i64, now: i64) -> Stage {
        let blueprint = Blueprint {
            settings: String::new(),
            pod: Box::new(|_| Value::Null),
            rules: None,
            one_job: true,
            reports_jobs: false,
            fatal_exit: None,
            hindrance: None,
        };
        let (life, secret) = (Life::Exited { code, at_once: false }, Some(Default::default()));
        let member = Member {
            name: seat.into(),
            seat: seat.into(),
            other_seat: None,
            origin: Origin::default(),
            born: at(0),
            secret,
            pod: None,
            life,
        };
        let given =
            Circumstances { blueprint: Some(&blueprint), listed: None, backoff: TimeDelta::seconds(5), now: at(now) };
        knowledge.judge(&member, seat, &given).0
    }

    #[test]
    fn the_backoff_doubles_with_each_round_of_failures() {
        let (mut knowledge, mut now) = (Knowledge::default(), 0);
        for wait in [5, 10, 20, 40, 80, 80] {
            for pod in ["a", "b"] {
                let stage = judge(&mut knowledge, &format!("{pod}{now}"), 1, now);
                assert_eq!(stage, Stage::Failed { retry_at: Some(at(now + wait)) });
            }
            now += wait + 1;
        }
        assert_eq!(judge(&mut knowledge, "good", 0, now), Stage::Finished);
        assert_eq!(judge(&mut knowledge, "bad", 1, now), Stage::Failed { retry_at: Some(at(now + 5)) });
    }

    #[test]
    fn a_job_that_ended_after_the_reading_is_not_demand() {
        let (mut knowledge, reading) = (Knowledge::default(), Reading { jobs: 3, ..Reading::default() });
        judge(&mut knowledge, "a", 0, 10);
        judge(&mut knowledge, "a", 0, 20);
        assert_eq!([9, 11].map(|taken_at| knowledge.jobs(at(taken_at), &reading)), [2, 3]);
    }
}
