use std::time::Duration;

use tokio::time::Instant;

/// Who runs a pass, and ahead of whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// A poll that a batch may answer.
    Batch,
    Routine,
    Urgent,
}

/// When a pass is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    pub(super) at: Instant,
    pub(super) lane: Lane,
    /// How much sooner a batch may take it.
    pub(super) slack: Duration,
}

impl Due {
    pub fn after(wait: Duration, urgent: bool) -> Self {
        // Far enough to mean "never", and near enough not to overflow.
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        let lane = if urgent { Lane::Urgent } else { Lane::Routine };
        Self { at: Instant::now() + wait.min(YEAR), lane, slack: Duration::ZERO }
    }

    pub fn now(urgent: bool) -> Self {
        Self::after(Duration::ZERO, urgent)
    }

    /// A poll for [`next_batch`](super::Queue::next_batch). It may go early, so that polls fall into step.
    pub fn batched(wait: Duration) -> Self {
        // With only half, jitter keeps two rounds that are half an interval apart from ever joining.
        Self { lane: Lane::Batch, slack: wait - wait / 4, ..Self::after(wait, false) }
    }

    /// What satisfies both.
    pub(super) fn and(self, other: Self) -> Self {
        Self { at: self.at.min(other.at), lane: self.lane.max(other.lane), slack: self.slack.min(other.slack) }
    }
}
