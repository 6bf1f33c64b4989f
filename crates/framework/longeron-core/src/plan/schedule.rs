//! When to look at an object again.

use std::time::Duration;

use super::{ErrorClass, Facts, Observation, Outcome, RotationReason, after, report::is_token_reported, token::Token};
use crate::Time;

/// However near the expiry, a failing renewal is not retried faster than this.
const FASTEST_RETRY: Duration = Duration::from_millis(200);

/// The delays that apply to one object now, with any jitter already in them.
#[derive(Clone, Copy, Debug)]
pub struct Intervals {
    /// Until the next routine look.
    pub poll: Duration,
    /// Until the next try, should this pass have failed.
    pub retry: Duration,
    /// Until the next look at an object that only a change can help.
    pub sync: Duration,
}

/// The next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requeue {
    /// When.
    pub at: Time,
    /// Whether it has a deadline to meet, and so goes ahead of routine polls.
    pub urgent: bool,
}

/// `first`, doubled for each earlier failure, up to sixty times as much.
pub fn backoff(first: Duration, failures: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures).min(60))
}

/// When the next pass is due, unless something changes first.
pub fn requeue(facts: &Facts, verdict: &Outcome, pace: Intervals, now: Time) -> Requeue {
    let routine = |wait| Requeue { at: after(now, wait), urgent: false };
    let mut wake = match (verdict, facts.problem(verdict).map(|problem| problem.class)) {
        (Outcome::Paused(_) | Outcome::Gone, _) => return routine(pace.sync),
        (_, Some(ErrorClass::Throttled(until))) => Requeue { at: until.max(after(now, FASTEST_RETRY)), urgent: false },
        (_, Some(ErrorClass::Invalid)) if facts.present().is_none() => routine(pace.sync),
        (_, Some(ErrorClass::Rejected | ErrorClass::Unknown | ErrorClass::Hidden)) | (Outcome::Waiting(_), _) => {
            routine(pace.retry)
        }
        _ if facts.is_unready() => routine(pace.retry.min(pace.poll)),
        _ => routine(pace.poll.min(pace.sync)),
    };
    // After a failure the backoff rules, or a create that keeps failing would be sent at the pace of the search.
    let in_doubt = facts.record.reset_unanswered_at.is_some() && facts.allowed().update && facts.wants_secret();
    let searching = (in_doubt || !facts.record.unsettled.is_empty()) && facts.problem(verdict).is_none();
    let search = searching.then(|| after(now, facts.timeouts.patience()));
    let asked = facts.present().and_then(|present| present.again_at).map(|at| at.max(after(now, FASTEST_RETRY)));
    let missed = is_overtaken(facts, verdict, now).then(|| after(now, FASTEST_RETRY));
    let expiry = facts.unpublished_expiry(now).filter(|at| now < *at);
    let deadlines = [end_of_lag(facts), token_deadline(facts, now), expiry, facts.awaits_secret_until()];
    for at in [search, asked, missed].into_iter().chain(deadlines).flatten() {
        if at < wake.at {
            wake = Requeue { at, urgent: true };
        }
    }
    wake
}

/// When a read that could not be believed, of a missing resource or of a changed token, can be repeated and believed.
fn end_of_lag(facts: &Facts) -> Option<Time> {
    match facts.observations.get(facts.name()?)? {
        Observation::Lagging(until) => Some(*until),
        Observation::Present(present) if present.token_is_current == Some(false) => facts.token_lag(),
        _ => None,
    }
}

/// Whether the token fell due or expired after the pass had judged it, so that no deadline is left to wake for.
fn is_overtaken(facts: &Facts, verdict: &Outcome, now: Time) -> bool {
    // Any other pass is repeated after its backoff, and may not get as far as the token.
    let undisturbed = match verdict {
        Outcome::Refused(problem) => problem.class == ErrorClass::Invalid,
        verdict => *verdict == Outcome::Idle,
    };
    let looked_after =
        facts.present().is_some() && facts.foreign_secret().is_none() && !facts.object.meta.is_deleting();
    let renewable = facts.allowed().update && facts.reissue_reason(now) == Some(RotationReason::Due);
    undisturbed && facts.problems.is_empty() && looked_after && (renewable || !is_token_reported(facts, now))
}

/// The renewal; past that, tries that draw closer together; then the expiry, to report it.
fn token_deadline(facts: &Facts, now: Time) -> Option<Time> {
    let Token::Held { token_info, .. } = facts.token(now) else { return None };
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
