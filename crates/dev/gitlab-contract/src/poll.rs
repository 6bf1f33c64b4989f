//! Waits for a write to become visible.
//!
//! A database replica may return stale data, even after another has returned fresh data. So a check repeats its read
//! until it sees the expected value, or the allowed lag has passed.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Problem;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// With pauses that double up to this, a minute takes about 20 attempts.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Made even if the lag has passed, so that one failed request decides nothing.
const MIN_ATTEMPTS: u32 = 3;

/// Repeats `attempt` until it succeeds or cannot be checked. It gives up after an attempt that began once `lag` had
/// passed, and returns that attempt's problem.
pub(crate) async fn eventually<T, F>(lag: Duration, mut attempt: impl FnMut() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    let (start, mut pause, mut attempts) = (Instant::now(), FIRST_PAUSE, 0);
    loop {
        attempts += 1;
        let is_last = attempts >= MIN_ATTEMPTS && start.elapsed() >= lag;
        match attempt().await {
            Err(Problem::Broken(_) | Problem::Error(_)) if !is_last => {}
            outcome => return outcome,
        }
        sleep(pause.min(lag.saturating_sub(start.elapsed()).max(FIRST_PAUSE))).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
