//! How a step of a reconcile fails, and how a write that must not be lost is retried.

use std::time::Duration;

use longeron_core::{
    ErrorClass,
    plan::{Problem, Stage, backoff},
};
use longeron_kube::internal::cluster::ApiError;
use tracing::warn;

/// Why a step did not finish.
pub(super) enum StepError {
    Problem(Problem),
    /// An object changed during the reconcile, or another object has a lock that it needs. The reconcile starts again.
    Conflict,
    /// The provider is stopping.
    Stopped,
    /// The step needs caches that have not synced yet.
    NotSynced,
    /// An overlapping share serves the object, and this share leaves it alone for this long.
    ServedElsewhere(Duration),
}

impl StepError {
    pub(super) fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self::Problem(Problem::new(stage, ErrorClass::Rejected, message))
    }

    /// The error of a write to an object that was just read.
    pub(super) fn of_write(stage: Stage, error: ApiError) -> Self {
        if error.is_conflict() { Self::Conflict } else { Self::new(stage, error.message) }
    }
}

pub(super) type StepResult<T = ()> = Result<T, StepError>;

/// Paces the retries of a write that records what cannot be learned again.
///
/// It never gives up on an API server that is away, since only this process knows what is to be written.
pub(super) struct WriteRetry {
    first: Duration,
    failures: u32,
    /// How many more refusals are retried, or `None` for all.
    refusals: Option<u32>,
}

impl WriteRetry {
    /// Gives up after three refusals. Use it for a write that a later reconcile can make up for, as by a token reset.
    pub(super) fn new(retry: Duration) -> Self {
        Self { first: retry.min(Duration::from_secs(1)) / 10, failures: 0, refusals: Some(2) }
    }

    /// Never gives up. Use it for a write that nothing could make up for.
    pub(super) fn endless(retry: Duration) -> Self {
        Self { refusals: None, ..Self::new(retry) }
    }

    /// Waits for the next try, or gives the error back if there is to be none.
    pub(super) async fn after(&mut self, error: ApiError) -> Result<(), ApiError> {
        if let Some(left) = self.refusals.as_mut().filter(|_| error.is_refusal()) {
            *left = left.checked_sub(1).ok_or_else(|| error.clone())?;
        }
        if self.failures >= 4 && self.failures.is_power_of_two() {
            warn!(%error, "Cannot store what the server returned; keeping it in memory and trying again");
        }
        if !error.is_conflict() || self.failures >= 4 {
            tokio::time::sleep(backoff(self.first, self.failures)).await;
        }
        self.failures = self.failures.saturating_add(1);
        Ok(())
    }
}
