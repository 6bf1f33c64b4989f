//! GitLab's general rate limit: a fixed window per user.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use crate::wire::{Reply, http_date};
use crate::world::after;

pub(crate) struct Throttle {
    limit: u32,
    period: Duration,
    /// Requests without a user share one window, as they would share an address.
    windows: HashMap<Option<u64>, Window>,
}

/// A window starts with its first request instead of on the minute, so that a test never spans two by chance.
#[derive(Clone, Copy)]
struct Window {
    opened: Instant,
    observed: u32,
}

impl Throttle {
    pub(crate) fn new(limit: u32, period: Duration) -> Self {
        Self { limit, period, windows: HashMap::new() }
    }

    /// Counts a request, and handles it if the user has any allowance left.
    pub(crate) fn guard(&mut self, user: Option<u64>, now: DateTime<Utc>, handle: impl FnOnce() -> Reply) -> Reply {
        let window = self.count(user);
        let left = self.period.saturating_sub(window.opened.elapsed());
        // Rounded up, so that a client that waits as told finds the window open.
        let reset = after(now, left.saturating_add(Duration::from_millis(999))).unwrap_or(now + TimeDelta::days(1));
        let reply = if window.observed <= self.limit {
            handle()
        } else {
            Reply::text(429, "Retry later\n")
                .header("retry-after", left.as_secs_f64().ceil().max(1.0))
                .header("ratelimit-resettime", http_date(reset))
        };
        reply
            .header("ratelimit-name", user.map_or("throttle_unauthenticated_api", |_| "throttle_authenticated_api"))
            .header("ratelimit-limit", self.per_minute())
            .header("ratelimit-observed", window.observed)
            .header("ratelimit-remaining", self.limit.saturating_sub(window.observed))
            .header("ratelimit-reset", reset.timestamp())
    }

    fn count(&mut self, user: Option<u64>) -> Window {
        let fresh = Window { opened: Instant::now(), observed: 0 };
        let window = self.windows.entry(user).or_insert(fresh);
        if window.opened.elapsed() >= self.period {
            *window = fresh;
        }
        window.observed = window.observed.saturating_add(1);
        *window
    }

    /// GitLab states the limit per minute whatever the period is.
    fn per_minute(&self) -> u128 {
        (u128::from(self.limit) * 60_000).div_ceil(self.period.as_millis().max(1))
    }
}
