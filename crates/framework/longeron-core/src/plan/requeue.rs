//! Decides when to reconcile an object again.

use std::time::Duration;

use super::{
    facts::Facts,
    observation::Observation,
    status::is_token_reported,
    step::{Outcome, RotationReason},
    token::Token,
};
use crate::{ErrorClass, Time, time::after};

/// However near the expiry, a failing renewal is not retried faster than this.
const FASTEST_RETRY: Duration = Duration::from_millis(200);

/// The delays that apply to one object now, with any jitter already in them.
#[derive(Clone, Copy, Debug)]
pub struct Intervals {
    /// The poll interval.
    pub poll: Duration,
    /// The backoff, which applies if this reconcile failed.
    pub retry: Duration,
    /// The resync interval, for an object that is paused or has an invalid spec.
    pub sync: Duration,
}

/// The next reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requeue {
    /// When it is due.
    pub at: Time,
    /// Whether it has a deadline to meet, and so goes ahead of routine polls.
    pub urgent: bool,
}

/// `first`, doubled for each earlier failure, up to sixty times as much.
pub fn backoff(first: Duration, failures: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures).min(60))
}

/// When the next reconcile is due, unless something changes first.
pub fn requeue(facts: &Facts, outcome: &Outcome, intervals: Intervals, now: Time) -> Requeue {
    let routine = |wait| Requeue { at: after(now, wait), urgent: false };
    let mut next = match (outcome, facts.problem(outcome).map(|problem| problem.class)) {
        (Outcome::Paused(_) | Outcome::Gone, _) => return routine(intervals.sync),
        (_, Some(ErrorClass::Throttled(until))) => Requeue { at: until.max(after(now, FASTEST_RETRY)), urgent: false },
        (_, Some(ErrorClass::Invalid)) if facts.present().is_none() => routine(intervals.sync),
        (_, Some(ErrorClass::Rejected | ErrorClass::Unknown | ErrorClass::Hidden)) | (Outcome::Waiting(_), _) => {
            routine(intervals.retry)
        }
        _ if facts.is_unready() => routine(intervals.retry.min(intervals.poll)),
        _ => routine(intervals.poll.min(intervals.sync)),
    };
    // After a failure only the backoff applies, or a create that keeps failing would be retried at every search
    // interval.
    let has_unconfirmed_reset =
        facts.record.reset_unanswered_at.is_some() && facts.allowed().update && facts.wants_secret();
    let searching = (has_unconfirmed_reset || !facts.record.unsettled.is_empty()) && facts.problem(outcome).is_none();
    let search = searching.then(|| after(now, facts.timeouts.search_interval()));
    let asked = facts.present().and_then(|present| present.again_at).map(|at| at.max(after(now, FASTEST_RETRY)));
    let missed = has_missed_deadline(facts, outcome, now).then(|| after(now, FASTEST_RETRY));
    let expiry = facts.unpublished_expiry(now).filter(|at| now < *at);
    let revocation = facts.next_revocation(now).map(|at| at.max(after(now, FASTEST_RETRY)));
    let deadlines = [end_of_lag(facts), token_deadline(facts, now), expiry, facts.awaits_secret_until(), revocation];
    for at in [search, asked, missed].into_iter().chain(deadlines).flatten() {
        if at < next.at {
            next = Requeue { at, urgent: true };
        }
    }
    next
}

/// When to repeat a read that showed a missing resource or a changed token, and may have lagged.
fn end_of_lag(facts: &Facts) -> Option<Time> {
    match facts.observations.get(facts.name()?)? {
        Observation::Lagging(until) => Some(*until),
        Observation::Present(present) if present.token_is_current == Some(false) => facts.token_lag(),
        _ => None,
    }
}

/// Whether the token fell due or expired during this reconcile, after it was checked. That deadline has passed, so only
/// an immediate requeue meets it.
fn has_missed_deadline(facts: &Facts, outcome: &Outcome, now: Time) -> bool {
    // A reconcile that failed or is waiting is requeued with backoff, and may not get as far as the token.
    let is_complete = match outcome {
        Outcome::Refused(problem) => problem.class == ErrorClass::Invalid,
        outcome => *outcome == Outcome::Idle,
    };
    let is_managed = facts.present().is_some() && facts.foreign_secret().is_none() && !facts.object.meta.is_deleting();
    let renewable = facts.allowed().update && facts.rotation_reason(now) == Some(RotationReason::Due);
    is_complete && facts.problems.is_empty() && is_managed && (renewable || !is_token_reported(facts, now))
}

/// The token's next deadline: its renewal time, then retries that get closer together as the expiry nears, then the
/// expiry itself, which must be reported.
fn token_deadline(facts: &Facts, now: Time) -> Option<Time> {
    let Token::Published { token_info, .. } = facts.token(now) else { return None };
    let (due, expires_at) = (facts.renewal(&token_info)?.at, token_info.expires_at?);
    if now < due {
        return Some(due);
    }
    let left = (expires_at - now).to_std().ok()?;
    Some(if facts.allowed().update { after(now, (left / 4).max(FASTEST_RETRY)) } else { expires_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_to_a_ceiling() {
        let timeouts = [0, 1, 5, 6, u32::MAX].map(|failures| backoff(Duration::from_secs(1), failures).as_secs());
        assert_eq!(timeouts, [1, 2, 32, 60, 60]);
    }
}
