//! Finds the time in which a join may have gone unseen. No I/O, no clock.
//!
//! Only a certificate request ties a node to a token, and Kubernetes deletes that an hour after approving it. What
//! lasts is the Node's creation time. So a Node that registered while the token worked and the provider was away, and
//! whose request is gone, may have used the token.

use bootstrap_api_types::State;
use chrono::TimeDelta;
use longeron::Time;

/// How long Kubernetes keeps an approved certificate request: `approvedExpiration` in its CSR cleaner.
const REQUEST_LASTS: TimeDelta = TimeDelta::hours(1);
/// How far the target cluster's clock may be behind ours.
const SKEW: TimeDelta = TimeDelta::minutes(1);
/// How old `joinsCheckedAt` gets before it is worth a write. Checks come at most 20 minutes apart, so it stays well
/// within the hour.
const RECORD_EVERY: TimeDelta = TimeDelta::minutes(15);

/// When a Node that used the token unseen would have been created. The default is any time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Gap {
    from: Option<Time>,
    until: Option<Time>,
}

impl Gap {
    /// `None` if the provider has kept up with its checks: the token has not expired since the last, and no
    /// certificate request made since then can have been deleted.
    pub(crate) fn before(now: Time, state: &State, ttl: TimeDelta) -> Option<Self> {
        let Some(expiry) = state.expires_at else { return Some(Self { from: state.issued_at, until: None }) };
        // A token is extended only straight after a check.
        let checked_at = state.joins_checked_at.unwrap_or(expiry - ttl).min(now);
        let was_away = checked_at < expiry && (expiry <= now || now - checked_at > REQUEST_LASTS);
        // A kubelet registers with its own certificate, so it can do so after the token has expired.
        was_away
            .then(|| Self { from: state.issued_at.max(Some(checked_at - SKEW)), until: Some(expiry + REQUEST_LASTS) })
    }

    pub(crate) fn contains(&self, created_at: Time) -> bool {
        self.from.is_none_or(|from| from <= created_at) && self.until.is_none_or(|until| created_at <= until)
    }
}

/// Whether a check at `now` is worth a write of its own.
pub(crate) fn is_worth_recording(last: Option<Time>, now: Time) -> bool {
    last.is_none_or(|last| (now - last).abs() >= RECORD_EVERY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::minutes(minutes)
    }

    /// For a token that was issued at minute 0.
    fn gap(ttl: i64, checked_at: Option<i64>, expires_at: Option<i64>, now: i64) -> Option<Gap> {
        let mut state = State::default();
        (state.issued_at, state.joins_checked_at, state.expires_at) =
            (Some(at(0)), checked_at.map(at), expires_at.map(at));
        Gap::before(at(now), &state, TimeDelta::minutes(ttl))
    }

    #[test]
    fn there_is_a_gap_only_where_checks_were_missed() {
        let between = |from, until: Option<i64>| Some(Gap { from: Some(at(from)), until: until.map(at) });
        for (rule, found, expected) in [
            ("checks are on time", gap(15, Some(100), Some(115), 105), None),
            ("they are for a long TTL too", gap(1440, Some(100), Some(1440), 135), None),
            ("the token expired unseen", gap(15, Some(100), Some(115), 300), between(99, Some(175))),
            ("a long one is unseen for an hour", gap(1440, Some(100), Some(1440), 161), between(99, Some(1500))),
            ("no node is older than its token", gap(15, Some(0), Some(15), 300), between(0, Some(75))),
            ("it was seen after it expired", gap(15, Some(120), Some(115), 300), None),
            ("with no status, the last refresh counts", gap(15, None, Some(115), 300), between(99, Some(175))),
            ("with no Secret either, its issue does", gap(15, None, None, 300), between(0, None)),
        ] {
            assert_eq!(found, expected, "{rule}");
        }
    }

    #[test]
    fn a_node_from_before_or_long_after_is_no_suspect() {
        let gap = gap(15, Some(100), Some(115), 300).unwrap();
        assert_eq!([98, 100, 116, 176].map(|minute| gap.contains(at(minute))), [false, true, true, false]);
    }
}
