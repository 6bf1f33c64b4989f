//! Waiting for a condition, in place of sleeping on a guess.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Calls `check` about every 100 ms until it succeeds, and returns its value.
///
/// After 60 seconds it fails with `what` and the last error.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(DEFAULT_TIMEOUT, what, check).await
}

/// Like [`eventually`], with a time limit of your choice. A check still running at the limit is cancelled.
pub async fn eventually_within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut wait = Wait::within(limit, what);
    loop {
        if let Some(value) = wait.attempt(check()).await? {
            return Ok(value);
        }
    }
}

/// Calls `check` about every 100 ms for `period`, once more at its end, and returns the last value.
///
/// It fails with `what` as soon as one call fails or takes more than 60 seconds.
pub async fn consistently<T>(period: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        match timeout(DEFAULT_TIMEOUT, check()).await.unwrap_or_else(|_| Err(anyhow!("the check never finished"))) {
            Ok(value) if elapsed >= period => return Ok(value),
            Ok(_) => sleep(INTERVAL).await,
            Err(error) => bail!("stopped holding after {elapsed:.1?}: {what}\nerror: {error:#}"),
        }
    }
}

/// Turns a condition into the result of a check. The error says where it was tested.
#[track_caller]
pub fn that(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(anyhow!("the condition at {} is false", std::panic::Location::caller())) }
}

/// One wait for a condition.
///
/// This crate's own waits use it directly: the compiler cannot prove that a future holding a borrowing async closure
/// is `Send`, so going through [`eventually`] would stop callers from spawning this crate's futures.
pub(crate) struct Wait {
    what: String,
    limit: Duration,
    deadline: Instant,
    last: anyhow::Error,
}

impl Wait {
    pub(crate) fn until(what: &str) -> Self {
        Self::within(DEFAULT_TIMEOUT, what)
    }

    fn within(limit: Duration, what: &str) -> Self {
        Self {
            what: what.to_owned(),
            limit,
            deadline: Instant::now() + limit,
            last: anyhow!("the check never finished"),
        }
    }

    /// Runs one check. Returns `None` when it is time for another, and fails once time is up.
    pub(crate) async fn attempt<T>(&mut self, check: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        match timeout_at(self.deadline, check).await {
            Ok(Ok(value)) => return Ok(Some(value)),
            Ok(Err(error)) => self.last = error,
            Err(_) => {}
        }
        if Instant::now() >= self.deadline {
            bail!("gave up after {:?} waiting for: {}\nlast error: {:#}", self.limit, self.what, self.last);
        }
        sleep(INTERVAL).await;
        Ok(None)
    }
}
