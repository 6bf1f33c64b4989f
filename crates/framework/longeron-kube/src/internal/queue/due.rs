use std::time::Duration;

use tokio::time::Instant;

/// Which reconciles go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// A poll that a batch may answer.
    Batch,
    Routine,
    Urgent,
}

/// When a reconcile is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    pub(super) at: Instant,
    pub(super) priority: Priority,
    /// How much sooner a batch may take it.
    pub(super) slack: Duration,
    /// Whether it follows a reconcile, and so is not yet in step with the rounds of polls.
    pub(super) is_out_of_step: bool,
}

impl Due {
    pub fn after(wait: Duration, urgent: bool) -> Self {
        // Far enough to mean "never", and near enough not to overflow.
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let priority = if urgent { Priority::Urgent } else { Priority::Routine };
        Self { at: Instant::now() + wait.min(YEAR), priority, slack: Duration::ZERO, is_out_of_step: false }
    }

    pub fn now(urgent: bool) -> Self {
        Self::after(Duration::ZERO, urgent)
    }

    /// A poll for [`next_batch`](super::Queue::next_batch). It may go early, so that polls fall into step.
    pub fn batched(wait: Duration) -> Self {
        // A slack of half the interval is too little: with jitter, two batches that are half an interval apart never
        // merge.
        Self { priority: Priority::Batch, slack: wait - wait / 4, ..Self::after(wait, false) }
    }

    /// The earlier time and the higher priority of the two.
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            at: self.at.min(other.at),
            priority: self.priority.max(other.priority),
            slack: self.slack.min(other.slack),
            is_out_of_step: self.is_out_of_step && other.is_out_of_step,
        }
    }
}
