//! Tracks GitLab's own rate limit from the `RateLimit-*` and `Retry-After` headers of its replies.
//!
//! There is no limit until GitLab states one. `governor` and `tower::limit::RateLimit` enforce a rate that is fixed
//! when they are built, and cannot be told how many requests remain or when the server's window ends.

use chrono::TimeDelta;
use http::HeaderMap;
use longeron_core::Time;

use crate::{
    clock::{Skew, header_text, http_date},
    limiter::Priority,
};

const SHORTEST_PAUSE: TimeDelta = TimeDelta::seconds(1);
/// For a 429 that does not say how long to wait.
const UNSTATED_PAUSE: TimeDelta = TimeDelta::seconds(10);
/// No limit of GitLab's has a longer period, so anything beyond it is a garbled header.
const LONGEST_PAUSE: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Default)]
pub(crate) struct Quota {
    paused_until: Option<Time>,
    window: Option<Window>,
    /// Requests that `window` may not count yet.
    in_flight: u64,
}

/// One period of GitLab's rate limit.
#[derive(Clone, Copy, Debug)]
struct Window {
    /// The end as GitLab states it, which tells one window from the next.
    stated_end: i64,
    end: Time,
    remaining: u64,
    /// The value of `remaining` in the first reply of this window.
    size: u64,
}

impl Quota {
    /// Counts a request that is about to go, or says how long it must wait.
    pub(crate) fn admit(&mut self, priority: Priority, now: Time) -> Result<(), Time> {
        match self.blocked_until(priority, now) {
            Some(until) => Err(until),
            None => {
                self.in_flight += 1;
                Ok(())
            }
        }
    }

    /// Ends a request that was admitted.
    pub(crate) fn release(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    /// When a request of this priority may be sent, if not now. A window can be an hour long, so polls leave part of it
    /// for later token renewals and writes.
    pub(crate) fn blocked_until(&self, priority: Priority, now: Time) -> Option<Time> {
        let reserve = |window: &Window| match priority {
            Priority::Optional => window.size / 2,
            Priority::Poll => window.size / 5,
            Priority::Work | Priority::Renewal => 0,
        };
        let spent =
            self.window.filter(|it| it.remaining <= self.in_flight.saturating_add(reserve(it))).map(|it| it.end);
        self.paused_until.max(spent).filter(|until| *until > now)
    }

    /// Follows the `RateLimit-*` headers of a reply. Replies may arrive out of order.
    pub(crate) fn update(&mut self, headers: &HeaderMap, skew: Skew, now: Time) {
        let Some(stated) = window(headers, skew, now) else { return };
        match &mut self.window {
            Some(known) if known.stated_end == stated.stated_end => {
                known.remaining = known.remaining.min(stated.remaining);
            }
            Some(known) if known.stated_end > stated.stated_end && stated.end <= now => {}
            _ => self.window = Some(stated),
        }
    }

    /// Stops all requests for as long as a 429 says, and returns the time at which they may go on.
    pub(crate) fn pause(&mut self, headers: &HeaderMap, skew: Skew, now: Time) -> Time {
        let told = retry_after(headers, skew, now).or_else(|| Some(window(headers, skew, now)?.end - now));
        let until = now + told.unwrap_or(UNSTATED_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let until = self.paused_until.map_or(until, |earlier| earlier.max(until));
        self.paused_until = Some(until);
        until
    }
}

fn window(headers: &HeaderMap, skew: Skew, now: Time) -> Option<Window> {
    let remaining = header_text(headers, "ratelimit-remaining")?.parse().ok()?;
    let stated_end = header_text(headers, "ratelimit-reset")?.parse().ok()?;
    let end = skew.to_local(Time::from_timestamp(stated_end, 0)?);
    (end - now <= LONGEST_PAUSE).then_some(Window { stated_end, end, remaining, size: remaining })
}

fn retry_after(headers: &HeaderMap, skew: Skew, now: Time) -> Option<TimeDelta> {
    let value = header_text(headers, "retry-after")?;
    match value.parse() {
        Ok(seconds) => TimeDelta::try_seconds(seconds),
        Err(_) => Some(skew.to_local(http_date(value)?) - now),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(seconds, 0).unwrap()
    }

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn update(quota: &mut Quota, remaining: &str, reset: &str, now: i64) {
        let stated = headers(&[("ratelimit-remaining", remaining), ("ratelimit-reset", reset)]);
        quota.update(&stated, Skew::default(), at(now));
    }

    #[test]
    fn there_is_no_limit_until_one_is_stated() {
        let mut quota = Quota::default();
        update(&mut quota, "0", "99999999999", 0);
        assert!((0..10_000).all(|_| quota.admit(Priority::Work, at(0)).is_ok()));
    }

    #[test]
    fn requests_in_flight_count_until_the_window_ends() {
        let mut quota = Quota::default();
        update(&mut quota, "2", "60", 0);
        assert_eq!([(); 3].map(|()| quota.admit(Priority::Work, at(1))), [Ok(()), Ok(()), Err(at(60))]);
        quota.release();
        assert_eq!([(); 2].map(|()| quota.admit(Priority::Work, at(1))), [Ok(()), Err(at(60))]);
        assert_eq!(quota.admit(Priority::Work, at(60)), Ok(()));
    }

    #[test]
    fn a_late_reply_gives_nothing_back() {
        let mut quota = Quota::default();
        update(&mut quota, "0", "120", 61);
        update(&mut quota, "5", "120", 61);
        update(&mut quota, "5", "60", 61);
        assert_eq!(quota.admit(Priority::Work, at(62)), Err(at(120)));
    }

    #[test]
    fn a_pause_lasts_as_told_within_reason() {
        for (stated, until) in [
            (&[("retry-after", "30")][..], 30),
            (&[("retry-after", "Thu, 01 Jan 1970 00:02:00 GMT")], 120),
            (&[("ratelimit-remaining", "0"), ("ratelimit-reset", "45")], 45),
            (&[("retry-after", "-5")], 1),
            (&[("retry-after", "99999999999")], 86_400),
            (&[("retry-after", "soon")], 10),
        ] {
            let mut quota = Quota::default();
            assert_eq!(quota.pause(&headers(stated), Skew::default(), at(0)), at(until), "{stated:?}");
            assert_eq!(
                (quota.admit(Priority::Work, at(until - 1)), quota.admit(Priority::Work, at(until))),
                (Err(at(until)), Ok(()))
            );
        }
    }

    #[test]
    fn polls_leave_a_reserve_for_renewals() {
        let mut quota = Quota::default();
        update(&mut quota, "100", "3600", 0);
        let mut admitted = |priority| std::iter::from_fn(|| quota.admit(priority, at(1)).ok()).count();
        assert_eq!([Priority::Optional, Priority::Poll, Priority::Renewal].map(&mut admitted), [50, 30, 20]);
    }
}
