//! Removes the CI server's records of pods that have gone.
//!
//! The requests run in the background, one round at a time, so that no pod waits for them to start or to stop. A
//! replica's Secret stays until its record is removed, so a restart forgets no record.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use longeron_core::{Time, plan::backoff};
use longeron_kube::internal::text::describe;

use super::requests::{Background, try_each};
use crate::{Fleet, Removal, caches::span, replica::Replica};

/// With the default backoff, a server that refuses is asked for two minutes.
const MAX_FAILURES: u32 = 8;

/// The result for each registration in a round. It is `None` if the round ended first.
type Round = Vec<(String, Option<Result<()>>)>;

/// The clean-up after one fleet's pods.
#[derive(Default)]
pub(super) struct Cleanup {
    /// By registration.
    records: BTreeMap<String, Record>,
    /// The requests of the next round.
    due: Vec<(String, Removal)>,
    round: Option<Background<Round>>,
    /// Whether a record may have been left in the CI server.
    pub(super) has_given_up: bool,
}

#[derive(Default)]
struct Record {
    stage: Stage,
    failures: u32,
    error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Due,
    /// It is in the running round, or in the next.
    Requested,
    RetryAt(Time),
    /// It has been removed, or given up.
    Finished,
}

impl Cleanup {
    /// Whether the clean-up for `registration` is over. If an attempt is due, adds `removal` to the next round.
    pub(super) fn request(&mut self, registration: &str, now: Time, removal: impl FnOnce() -> Option<Removal>) -> bool {
        let record = self.records.entry(registration.into()).or_default();
        if record.stage == Stage::Due || matches!(record.stage, Stage::RetryAt(at) if at <= now) {
            let removal = removal();
            record.stage = if removal.is_some() { Stage::Requested } else { Stage::Finished };
            self.due.extend(removal.map(|removal| (registration.into(), removal)));
        }
        record.stage == Stage::Finished
    }

    /// Takes in the results of a round that has ended, and forgets the replicas that have gone.
    pub(super) fn update(&mut self, fleet: &Fleet<'_>, replicas: &[Replica]) {
        match Background::take_result(&mut self.round) {
            Some(Ok(round)) => self.record(round, fleet.now(), fleet.retry()),
            // The round panicked, so every clean-up starts afresh.
            Some(Err(_)) => self.records.clear(),
            None => {}
        }
        let (mut all, registrations) =
            (std::mem::take(&mut self.records), replicas.iter().flat_map(Replica::registrations));
        self.records = registrations.filter_map(|it| all.remove_entry(it)).collect();
    }

    fn record(&mut self, round: Round, now: Time, retry: Duration) {
        let is_server_up = round.iter().any(|(_, result)| matches!(result, Some(Ok(()))));
        for (registration, result) in round {
            let record = self.records.entry(registration).or_default();
            match result {
                Some(Ok(())) => *record = Record { stage: Stage::Finished, ..Record::default() },
                None if is_server_up => record.stage = Stage::Due,
                // A request that was not made counts as a failure too, or a large fleet would wait for hours.
                failure => {
                    let error = failure.and_then(Result::err).map(|error| describe(&error, None));
                    record.error = error.or(record.error.take());
                    record.stage = Stage::RetryAt(now + span(backoff(retry, record.failures)));
                    record.failures += 1;
                }
            }
            if record.failures >= MAX_FAILURES {
                (record.stage, self.has_given_up) = (Stage::Finished, true);
            }
        }
    }

    /// Starts the next round, unless one is running.
    pub(super) fn start_round(&mut self, fleet: &Fleet<'_>) {
        if self.round.is_some() || self.due.is_empty() {
            return;
        }
        // The records that have never failed come first.
        self.due.sort_by_key(|(registration, _)| self.records.get(registration).is_some_and(|it| it.error.is_some()));
        let (registrations, removals): (Vec<_>, Vec<_>) = self.due.drain(..).unzip();
        let round = async move { Ok(registrations.into_iter().zip(try_each(removals).await).collect()) };
        self.round = Some(Background::start(fleet, round));
    }

    pub(super) fn is_running(&self) -> bool {
        self.round.is_some()
    }

    /// When the first retry after `now` is due.
    pub(super) fn retry_at(&self, now: Time) -> Option<Time> {
        let retry_at = |record: &Record| if let Stage::RetryAt(at) = record.stage { Some(at) } else { None };
        self.records.values().filter_map(retry_at).filter(|at| *at > now).min()
    }

    /// Why a record is still there.
    pub(super) fn error(&self) -> Option<String> {
        self.records.values().filter(|it| it.stage != Stage::Finished).find_map(|it| it.error.clone())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    const RETRY: Duration = Duration::from_secs(1);

    fn removal() -> Option<Removal> {
        Some(Box::pin(async { Ok(()) }))
    }

    #[test]
    fn a_refused_removal_is_retried_with_backoff_and_given_up_in_the_end() {
        let (mut cleanup, mut now, mut waits) = (Cleanup::default(), Time::UNIX_EPOCH, Vec::new());
        while !cleanup.request("a", now, removal) {
            assert!(!cleanup.request("a", now, removal) && cleanup.due.drain(..).count() == 1);
            cleanup.record(vec![("a".into(), Some(Err(anyhow!("refused"))))], now, RETRY);
            if let Some(at) = cleanup.retry_at(now) {
                assert!(!cleanup.request("a", now, removal) && cleanup.due.is_empty());
                assert_eq!(cleanup.error().as_deref(), Some("refused"));
                waits.push((at - std::mem::replace(&mut now, at)).num_seconds());
            }
        }
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60]);
        assert!(cleanup.has_given_up && cleanup.error().is_none());
    }

    #[test]
    fn a_request_that_was_not_made_has_failed_only_if_no_other_succeeded() {
        for (other, failures) in [(Ok(()), 0), (Err(anyhow!("no answer")), 1)] {
            let mut cleanup = Cleanup::default();
            cleanup.record(vec![("a".into(), Some(other)), ("b".into(), None)], Time::UNIX_EPOCH, RETRY);
            assert_eq!(cleanup.records["b"].failures, failures);
        }
    }
}
