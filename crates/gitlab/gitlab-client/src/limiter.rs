//! Enforces a provider config's `maxRequestsPerMinute` over a sliding window, with priorities.
//!
//! Polls alone could use up any limit, and renewing a token takes a poll and then a reset. So throttled polls wait in a
//! first-in, first-out queue, which gets every runner polled, and they leave capacity for the writes that follow them.
//!
//! Neither `governor` nor `tower::limit::RateLimit` has priorities, keeps a position for a caller that is requeued, or
//! lets the rate change after it is built. Both can also let nearly twice the limit through in one minute: `governor`
//! as a full burst plus its refill, and `tower` across the boundary of its fixed window.

use std::{collections::VecDeque, num::NonZeroU32};

use chrono::TimeDelta;
use longeron_core::Time;

const MINUTE: TimeDelta = TimeDelta::minutes(1);
/// How long a throttled poll keeps its position in the queue after it could have been sent.
const GRACE: TimeDelta = TimeDelta::seconds(30);

/// What a request is for, which decides how much of the limit it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// A request that the caller can do without. It is sent only if no poll is waiting.
    Optional,
    /// The read that starts a periodic reconcile.
    Poll,
    /// A write, or a read that a write needs.
    Work,
    /// A token's reset.
    Renewal,
}

#[derive(Debug, Default)]
pub(crate) struct RateLimiter {
    /// When each recent request stops counting, soonest first.
    counted: VecDeque<(Time, Priority)>,
    /// The key of each throttled poll, in order, and when the poll loses its position.
    waiting: Vec<(String, Time)>,
}

impl RateLimiter {
    /// Counts a request that is about to be sent, or returns when to retry. `key` identifies a poll across retries.
    pub(crate) fn admit(
        &mut self,
        per_minute: NonZeroU32,
        priority: Priority,
        key: &str,
        now: Time,
    ) -> Result<(), Time> {
        while self.counted.pop_front_if(|(until, _)| *until <= now).is_some() {}
        self.waiting.retain(|(_, until)| *until > now);
        let (limit, period) = window(per_minute);
        let capacity = capacity(limit, priority);
        let position = self.waiting.iter().position(|(waiting, _)| priority == Priority::Poll && waiting == key);
        let ready_at = match priority {
            Priority::Optional | Priority::Poll => {
                self.ready_at(capacity, position.unwrap_or(self.waiting.len()), period, now)
            }
            Priority::Work => self.ready_at(capacity, 0, period, now).max(self.yield_to_polls(capacity).unwrap_or(now)),
            Priority::Renewal => self.ready_at(capacity, 0, period, now),
        };
        if ready_at > now {
            match position.and_then(|position| self.waiting.get_mut(position)) {
                Some((_, until)) => *until = ready_at + GRACE,
                None if priority == Priority::Poll => self.waiting.push((key.into(), ready_at + GRACE)),
                None => {}
            }
            return Err(ready_at);
        }
        if let Some(position) = position {
            self.waiting.remove(position);
        }
        self.counted.push_back((now + period, priority));
        Ok(())
    }

    /// Whether any request still counts.
    pub(crate) fn is_in_use(&self, now: Time) -> bool {
        self.counted.back().is_some_and(|(until, _)| *until > now)
    }

    /// When a request can be sent if `ahead` others are queued before it.
    fn ready_at(&self, capacity: usize, ahead: usize, period: TimeDelta, now: Time) -> Time {
        let to_expire = (self.counted.len() + ahead % capacity).checked_sub(capacity);
        let first = to_expire.and_then(|index| self.counted.get(index)).map_or(now, |(until, _)| *until);
        first + period * i32::from(u16::try_from(ahead / capacity).unwrap_or(u16::MAX))
    }

    /// While polls wait, writes get half their capacity, so that creates that keep failing cannot starve the polls.
    fn yield_to_polls(&self, capacity: usize) -> Option<Time> {
        let work = self.counted.iter().rev().filter(|(_, priority)| *priority == Priority::Work);
        work.map(|(until, _)| *until).nth((capacity / 2).saturating_sub(1)).filter(|_| !self.waiting.is_empty())
    }
}

/// Every write follows a read, so a limit of one request a minute is enforced as two requests in two minutes.
fn window(per_minute: NonZeroU32) -> (usize, TimeDelta) {
    match per_minute.get() {
        1 => (2, MINUTE * 2),
        limit => (limit.try_into().unwrap_or(usize::MAX), MINUTE),
    }
}

/// A request of this priority is sent while the window has fewer than this many. At least 1 if `limit` is at least 2.
fn capacity(limit: usize, priority: Priority) -> usize {
    let for_renewals = if limit < 4 { 0 } else { (limit / 8).max(1) };
    match priority {
        Priority::Renewal => limit,
        Priority::Work => limit - for_renewals,
        Priority::Optional | Priority::Poll => limit - for_renewals - for_renewals.max(1),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn at(seconds: i64) -> Time {
        Time::from_timestamp(seconds, 0).unwrap()
    }

    fn ask(
        limiter: &mut RateLimiter,
        limit: u32,
        priority: Priority,
        key: impl ToString,
        now: i64,
    ) -> Result<(), Time> {
        limiter.admit(limit.try_into().unwrap(), priority, &key.to_string(), at(now))
    }

    #[test]
    fn each_priority_leaves_capacity_for_the_next() {
        let mut limiter = RateLimiter::default();
        for (priority, admitted) in
            [(Priority::Poll, 12), (Priority::Optional, 0), (Priority::Work, 2), (Priority::Renewal, 2)]
        {
            assert_eq!(
                (0..20).filter(|n| ask(&mut limiter, 16, priority, n, 0).is_ok()).count(),
                admitted,
                "{priority:?}"
            );
        }
        assert_eq!(ask(&mut limiter, 16, Priority::Renewal, "", 59), Err(at(60)));
        assert_eq!(ask(&mut limiter, 16, Priority::Renewal, "", 60), Ok(()));
    }

    #[test]
    fn a_throttled_poll_keeps_its_position_for_a_grace_period() {
        let mut limiter = RateLimiter::default();
        assert_eq!(["a", "b"].map(|key| ask(&mut limiter, 2, Priority::Poll, key, 0)), [Ok(()), Err(at(60))]);
        assert!(ask(&mut limiter, 2, Priority::Poll, "a", 60).is_err());
        assert_eq!(ask(&mut limiter, 2, Priority::Poll, "a", 90), Ok(()));
    }

    #[test]
    fn under_any_load_the_limit_is_kept_and_every_runner_is_renewed() {
        for limit in [1, 2, 3, 4, 7, 8, 30] {
            let (mut limiter, mut sent, mut renewed) = (RateLimiter::default(), Vec::new(), HashSet::new());
            for now in (0..14_400).step_by(5) {
                let mut send =
                    |priority, key| ask(&mut limiter, limit, priority, key, now).map(|()| sent.push(now)).is_ok();
                // The same runners always ask first, and creates never stop coming where the limit has capacity for any.
                for runner in 0..20 {
                    if send(Priority::Poll, runner) {
                        send(Priority::Optional, runner);
                        if !renewed.contains(&runner) && send(Priority::Renewal, runner) {
                            renewed.insert(runner);
                        }
                    }
                    _ = limit >= 4 && send(Priority::Work, runner);
                }
            }
            assert_eq!(renewed.len(), 20, "cap {limit}");
            let (most, seconds) = if limit == 1 { (2, 120) } else { (limit as usize, 60) };
            assert!(sent.windows(most + 1).all(|run| run[most] - run[0] >= seconds), "cap {limit}");
        }
    }
}
