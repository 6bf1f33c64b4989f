//! Works out when a node may have joined without the provider seeing it.
//!
//! Only a certificate request ties a node to a token, and Kubernetes deletes the request an hour after approving it. So
//! a Node that has no request, and was created while the provider was not running, may have used the token.

use bootstrap_api_types::State;
use chrono::TimeDelta;
use longeron::Time;

/// How long Kubernetes keeps an approved certificate request: `approvedExpiration` in its CSR cleaner.
const CSR_RETENTION: TimeDelta = TimeDelta::hours(1);
/// How far the target cluster's clock may be behind ours.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(1);
/// The age at which `joinsCheckedAt` is updated. Checks are at most 20 minutes apart, so it never gets an hour old.
const RECORD_INTERVAL: TimeDelta = TimeDelta::minutes(15);

/// The range of creation times of Nodes whose joins the provider may have missed. The default covers all time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Downtime {
    from: Option<Time>,
    until: Option<Time>,
}

impl Downtime {
    /// Returns `None` if no join can have been missed: since the last check, the token has not expired and no new
    /// certificate request can have been deleted.
    pub(crate) fn before(now: Time, state: &State, ttl: TimeDelta) -> Option<Self> {
        let Some(expiry) = state.expires_at else { return Some(Self { from: state.issued_at, until: None }) };
        // A token is extended only straight after a check, so its expiry tells when a check last ran.
        let checked_at = state.joins_checked_at.unwrap_or(expiry - ttl).min(now);
        let was_down = checked_at < expiry && (expiry <= now || now - checked_at > CSR_RETENTION);
        // A kubelet registers with its own certificate, so it can do so after the token has expired.
        let until = Some(expiry + CSR_RETENTION);
        was_down.then(|| Self { from: state.issued_at.max(Some(checked_at - CLOCK_SKEW)), until })
    }

    pub(crate) fn contains(&self, created_at: Time) -> bool {
        self.from.is_none_or(|from| from <= created_at) && self.until.is_none_or(|until| created_at <= until)
    }
}

/// Whether `joinsCheckedAt` is old enough to justify a status write when nothing else has changed.
pub(crate) fn is_worth_recording(last: Option<Time>, now: Time) -> bool {
    last.is_none_or(|last| (now - last).abs() >= RECORD_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::minutes(minutes)
    }

    /// The downtime for a token that was issued at minute 0.
    fn downtime(ttl: i64, checked_at: Option<i64>, expires_at: Option<i64>, now: i64) -> Option<Downtime> {
        let mut state = State::default();
        (state.issued_at, state.joins_checked_at, state.expires_at) =
            (Some(at(0)), checked_at.map(at), expires_at.map(at));
        Downtime::before(at(now), &state, TimeDelta::minutes(ttl))
    }

    #[test]
    fn there_is_downtime_only_where_checks_were_missed() {
        let between = |from, until: Option<i64>| Some(Downtime { from: Some(at(from)), until: until.map(at) });
        for (rule, found, expected) in [
            ("checks are on time", downtime(15, Some(100), Some(115), 105), None),
            ("checks are on time for a long TTL", downtime(1440, Some(100), Some(1440), 135), None),
            ("the token expired between checks", downtime(15, Some(100), Some(115), 300), between(99, Some(175))),
            (
                "a long-lived token is unchecked for an hour",
                downtime(1440, Some(100), Some(1440), 161),
                between(99, Some(1500)),
            ),
            ("no node is older than its token", downtime(15, Some(0), Some(15), 300), between(0, Some(75))),
            ("a check ran after the expiry", downtime(15, Some(120), Some(115), 300), None),
            ("with no status, the last refresh counts", downtime(15, None, Some(115), 300), between(99, Some(175))),
            ("with no Secret either, the issue time counts", downtime(15, None, None, 300), between(0, None)),
        ] {
            assert_eq!(found, expected, "{rule}");
        }
    }

    #[test]
    fn a_node_from_before_or_long_after_is_not_a_possible_join() {
        let downtime = downtime(15, Some(100), Some(115), 300).unwrap();
        assert_eq!([98, 100, 116, 176].map(|minute| downtime.contains(at(minute))), [false, true, true, false]);
    }
}
