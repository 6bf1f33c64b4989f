//! Says when a process may work: from winning the election, if there is one, until it is told to stop or loses.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

/// The state of a running process, or of one of its controllers.
#[derive(Clone, Default)]
pub struct Lifecycle {
    /// Whether the process still leads.
    pub leader: LeaderGuard,
    /// Cancelled when no new work may begin.
    pub stopping: CancellationToken,
    /// Whether the process has started. `/readyz` also asks that no cache is stale.
    pub(crate) ready: Arc<AtomicBool>,
}

impl Lifecycle {
    /// A lifecycle that stops with this one, and can also be stopped by itself.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { stopping: self.stopping.child_token(), ..self.clone() }
    }

    /// Reports, in `/readyz` and in the log, that the caches have synced.
    pub(crate) fn mark_started(&self) {
        self.ready.store(true, Relaxed);
        info!("Reconciling");
    }
}

/// Says whether this process may act. Without leader election, it always may.
#[derive(Clone, Default)]
pub struct LeaderGuard(Arc<Mutex<Option<Instant>>>);

impl LeaderGuard {
    /// Check this before each step, so that a process that was frozen does not act before it notices its lost Lease.
    pub fn is_valid(&self) -> bool {
        self.deadline().is_none_or(|until| Instant::now() < until)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        *self.0.lock()
    }

    /// Moves the deadline, unless it has passed. Work may have been dropped since then, so a late renewal is ignored.
    pub(crate) fn extend(&self, to: Instant) {
        let mut until = self.0.lock();
        if until.is_none_or(|until| Instant::now() < until) {
            *until = Some(to);
        }
    }

    pub(crate) fn expire(&self) {
        *self.0.lock() = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_renewal_does_not_revive_expired_leadership() {
        let (leader, duration) = (LeaderGuard::default(), Duration::from_secs(10));
        for (pause, valid) in [(0, true), (9, true), (9, true), (10, false)] {
            sleep(Duration::from_secs(pause)).await;
            leader.extend(Instant::now() + duration);
            assert_eq!(leader.is_valid(), valid);
        }
    }
}
