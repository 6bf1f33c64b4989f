//! How many requests a credential may still make. There is no limit until GitLab states one.

use chrono::TimeDelta;
use http::HeaderMap;
use longeron_core::Time;

use crate::{
    cap::Lane,
    clock::{Skew, http_date},
};

const SHORTEST_PAUSE: TimeDelta = TimeDelta::seconds(1);
/// For a 429 that does not say how long to wait.
const UNSTATED_PAUSE: TimeDelta = TimeDelta::seconds(10);
/// No limit of GitLab's has a longer period, so anything beyond it is a garbled header.
const LONGEST_PAUSE: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Default)]
pub(crate) struct Budget {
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
    /// What remained when it was first heard of.
    size: u64,
}

impl Budget {
    /// Counts a request that is about to go, or says how long it must wait.
    pub(crate) fn admit(&mut self, lane: Lane, now: Time) -> Result<(), Time> {
        match self.blocked_until(lane, now) {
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

    /// A window can be an hour long, so polls must leave some of it for the renewals and changes that are yet to come.
    pub(crate) fn blocked_until(&self, lane: Lane, now: Time) -> Option<Time> {
        let reserve = |window: &Window| match lane {
            Lane::Optional => window.size / 2,
            Lane::Poll => window.size / 5,
            Lane::Work | Lane::Renewal => 0,
        };
        let spent =
            self.window.filter(|it| it.remaining <= self.in_flight.saturating_add(reserve(it))).map(|it| it.end);
        self.paused_until.max(spent).filter(|until| *until > now)
    }

    /// Follows the `RateLimit-*` headers of a reply. Replies may arrive out of order.
    pub(crate) fn learn(&mut self, headers: &HeaderMap, skew: Skew, now: Time) {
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
    let remaining = text(headers, "ratelimit-remaining")?.parse().ok()?;
    let stated_end = text(headers, "ratelimit-reset")?.parse().ok()?;
    let end = skew.to_local(Time::from_timestamp(stated_end, 0)?);
    (end - now <= LONGEST_PAUSE).then_some(Window { stated_end, end, remaining, size: remaining })
}

fn retry_after(headers: &HeaderMap, skew: Skew, now: Time) -> Option<TimeDelta> {
    let value = text(headers, "retry-after")?;
    match value.parse() {
        Ok(seconds) => TimeDelta::try_seconds(seconds),
        Err(_) => Some(skew.to_local(http_date(value)?) - now),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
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

    fn learn(budget: &mut Budget, remaining: &str, reset: &str, now: i64) {
        let stated = headers(&[("ratelimit-remaining", remaining), ("ratelimit-reset", reset)]);
        budget.learn(&stated, Skew::default(), at(now));
    }

    #[test]
    fn there_is_no_limit_until_one_is_stated() {
        let mut budget = Budget::default();
        learn(&mut budget, "0", "99999999999", 0);
        assert!((0..10_000).all(|_| budget.admit(Lane::Work, at(0)).is_ok()));
    }

    #[test]
    fn requests_in_flight_count_until_the_window_ends() {
        let mut budget = Budget::default();
        learn(&mut budget, "2", "60", 0);
        assert_eq!([(); 3].map(|()| budget.admit(Lane::Work, at(1))), [Ok(()), Ok(()), Err(at(60))]);
        budget.release();
        assert_eq!([(); 2].map(|()| budget.admit(Lane::Work, at(1))), [Ok(()), Err(at(60))]);
        assert_eq!(budget.admit(Lane::Work, at(60)), Ok(()));
    }

    #[test]
    fn a_late_reply_gives_nothing_back() {
        let mut budget = Budget::default();
        learn(&mut budget, "0", "120", 61);
        learn(&mut budget, "5", "120", 61);
        learn(&mut budget, "5", "60", 61);
        assert_eq!(budget.admit(Lane::Work, at(62)), Err(at(120)));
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
            let mut budget = Budget::default();
            assert_eq!(budget.pause(&headers(stated), Skew::default(), at(0)), at(until), "{stated:?}");
            assert_eq!(
                (budget.admit(Lane::Work, at(until - 1)), budget.admit(Lane::Work, at(until))),
                (Err(at(until)), Ok(()))
            );
        }
    }

    #[test]
    fn polls_leave_a_reserve_for_renewals() {
        let mut budget = Budget::default();
        learn(&mut budget, "100", "3600", 0);
        let mut admitted = |lane| std::iter::from_fn(|| budget.admit(lane, at(1)).ok()).count();
        assert_eq!([Lane::Optional, Lane::Poll, Lane::Renewal].map(&mut admitted), [50, 30, 20]);
    }
}
