//! Decides whether and when a failed request is sent again. No I/O.
//!
//! The statuses, the number of retries and the backoff are those of GitHub's own client, `actions/scaleset`. That client
//! repeats every request, whereas this one never repeats a create that may have been carried out.

use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use longeron_core::{Time, plan::backoff};

const MAX_RETRIES: u32 = 4;
/// No retry starts later than this after a request's first failure.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// The longest pause that a reply can ask for.
const MAX_PAUSE: TimeDelta = TimeDelta::hours(1);

/// When a request may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    /// Only if it surely had no effect, because it creates something.
    IfRefused,
    /// Carrying it out twice does no harm.
    Safe,
    /// It is safe, and has a new token, which GitHub may refuse until all its servers know of it.
    WithNewToken,
}

/// How an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// A rate limit refused the request.
    Throttled,
    /// No connection could be made.
    Unreachable,
    /// The connection broke before the reply was complete.
    Disconnected,
    Status(u16),
    /// Another attempt would end in the same way, or would take as long, as after a bad certificate or a timeout.
    Lasting,
}

impl Repeat {
    pub(super) fn allows(self, failure: Failure) -> bool {
        match failure {
            Failure::Throttled | Failure::Unreachable => true,
            Failure::Status(401 | 403) => self == Self::WithNewToken,
            Failure::Disconnected | Failure::Status(500 | 502..) => self != Self::IfRefused,
            Failure::Status(_) | Failure::Lasting => false,
        }
    }
}

/// The wait before the next attempt, if there is to be one. `pause` is what GitHub asks for, and `spent` is the time
/// since the first failure.
pub(super) fn delay(first: Duration, retries: u32, pause: Duration, spent: Duration) -> Option<Duration> {
    let wait = backoff(first, retries).max(pause);
    (retries < MAX_RETRIES && spent.saturating_add(wait) <= MAX_WAIT).then_some(wait)
}

/// Until when a reply asks for no more requests.
pub(super) fn paused_until<'a>(
    status: u16,
    header: impl Fn(&'static str) -> Option<&'a str>,
    now: Time,
) -> Option<Time> {
    let number = |name| header(name)?.parse::<i64>().ok();
    let date = || Some(DateTime::parse_from_rfc2822(header("retry-after")?).ok()?.timestamp());
    let reset_at = || number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let seconds = number("retry-after").or_else(|| Some(date().or_else(reset_at)?.saturating_sub(now.timestamp())))?;
    matches!(status, 403 | 429 | 503).then(|| now + TimeDelta::seconds(seconds.clamp(0, MAX_PAUSE.num_seconds())))
}

#[cfg(test)]
mod tests {
    use super::{Failure::*, *};

    #[test]
    fn a_create_is_repeated_only_if_it_surely_had_no_effect() {
        for (failures, allowed) in [
            (&[Throttled, Unreachable][..], [true, true, true]),
            (&[Disconnected, Status(500), Status(502), Status(503), Status(504)], [false, true, true]),
            (&[Status(401), Status(403)], [false, false, true]),
            (&[Lasting, Status(302), Status(400), Status(404), Status(409), Status(501)], [false, false, false]),
        ] {
            for failure in failures {
                let found = [Repeat::IfRefused, Repeat::Safe, Repeat::WithNewToken].map(|it| it.allows(*failure));
                assert_eq!(found, allowed, "{failure:?}");
            }
        }
    }

    #[test]
    fn the_waiting_is_bounded() {
        let seconds = Duration::from_secs;
        for (rule, retries, pause, spent, wait) in [
            ("the first wait is short", 0, 0, 0, Some(1)),
            ("it doubles", 3, 0, 7, Some(8)),
            ("there are four retries", 4, 0, 15, None),
            ("GitHub may ask for more", 0, 20, 0, Some(20)),
            ("a long pause is not waited for", 0, 60, 0, None),
            ("nor are several short ones", 1, 20, 20, None),
        ] {
            assert_eq!(delay(seconds(1), retries, seconds(pause), seconds(spent)), wait.map(seconds), "{rule}");
        }
    }

    #[test]
    fn a_pause_is_read_from_each_form_that_a_reply_can_have() {
        let reset = |remaining| vec![("x-ratelimit-reset", "90"), ("x-ratelimit-remaining", remaining)];
        for (status, headers, until) in [
            (429, vec![("retry-after", "7")], Some(7)),
            (503, vec![("retry-after", "Thu, 01 Jan 1970 00:00:09 GMT")], Some(9)),
            (429, vec![("retry-after", "9223372036854775807")], Some(3600)),
            (429, vec![("retry-after", "-1")], Some(0)),
            (429, vec![("retry-after", "soon")], None),
            (403, reset("0"), Some(90)),
            (403, reset("1"), None),
            (200, reset("0"), None),
        ] {
            let header = |name| headers.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
            assert_eq!(paused_until(status, header, Time::UNIX_EPOCH).map(|at| at.timestamp()), until, "{headers:?}");
        }
    }
}
