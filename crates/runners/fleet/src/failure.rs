//! Remembers a failed request to the CI server, so that reconciles report it without repeating it each time.

use std::time::Duration;

use anyhow::{Error, anyhow};
use longeron_core::{Time, plan::backoff};
use longeron_kube::internal::text::describe;

use crate::caches::span;

/// The last of a run of failures.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    message: String,
    retry_at: Time,
    count: u32,
}

impl Failure {
    /// The failure that follows `earlier`, if there was one. The pause starts at `first`, and grows.
    pub(crate) fn after(earlier: Option<&Self>, error: &Error, now: Time, first: Duration) -> Self {
        let count = earlier.map_or(0, |it| it.count);
        let retry_at = now + span(backoff(first, count));
        Self { message: describe(error, None), retry_at, count: count.saturating_add(1) }
    }

    pub(crate) fn may_retry(&self, now: Time) -> bool {
        self.retry_at <= now
    }

    pub(crate) fn error(&self) -> Error {
        anyhow!("{}", self.message)
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn the_pause_doubles_with_each_failure() {
        let (now, error, first) = (Time::UNIX_EPOCH, anyhow!("refused"), Duration::from_secs(5));
        let second = Failure::after(Some(&Failure::after(None, &error, now, first)), &error, now, first);
        assert_eq!([9, 10].map(|seconds| second.may_retry(now + TimeDelta::seconds(seconds))), [false, true]);
        assert_eq!(second.error().to_string(), "refused");
    }
}
