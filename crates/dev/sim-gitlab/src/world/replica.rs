//! A database replica that lags.
//!
//! Runners, their managers, jobs and variables are in GitLab's `ci` database. A request with a user's token follows that user's
//! writes only in the `main` database (`current_user` in `lib/api/helpers.rb`), so until its own first write it may
//! read `ci` from any replica (`lib/gitlab/database/load_balancing/`). That includes the lookup of the runner in an
//! update, a reset or a deletion. Groups, projects, roles and users' tokens are in `main`, and never lag here.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Which copy of the data requests read, on a profile with replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplicaReads {
    /// About half of the requests are stale, in an irregular order that is the same in every run.
    #[default]
    Mixed,
    /// Every request is as stale as the lag allows.
    Stale,
    /// No request is stale.
    Fresh,
}

/// Decides which requests go to the replica.
pub(crate) struct LoadBalancer {
    pub(crate) reads: ReplicaReads,
    random: fastrand::Rng,
}

impl Default for LoadBalancer {
    fn default() -> Self {
        Self { reads: ReplicaReads::default(), random: fastrand::Rng::with_seed(1) }
    }
}

impl LoadBalancer {
    /// Whether the next request reads from the replica.
    pub(super) fn next_is_stale(&mut self) -> bool {
        match self.reads {
            ReplicaReads::Mixed => self.random.bool(),
            ReplicaReads::Stale => true,
            ReplicaReads::Fresh => false,
        }
    }
}

/// Data that can be rebuilt by applying the same changes in the same order.
pub(crate) trait Table: Default {
    type Change: Clone;

    fn apply(&mut self, change: Self::Change);
}

/// A table, and perhaps a copy of it that gets each change late.
pub(crate) struct Replicated<T: Table> {
    primary: T,
    replica: Option<Replica<T>>,
    reads_replica: bool,
}

struct Replica<T: Table> {
    table: T,
    lag: Duration,
    /// Oldest first. Every write drops those older than the lag, which bounds the memory.
    pending: VecDeque<(Instant, T::Change)>,
}

impl<T: Table> Replicated<T> {
    pub(super) fn new(lag: Option<Duration>) -> Self {
        let replica = lag.map(|lag| Replica { table: T::default(), lag, pending: VecDeque::new() });
        Self { primary: T::default(), replica, reads_replica: false }
    }

    /// The copy that the current request reads.
    pub(crate) fn read(&self) -> &T {
        self.replica.as_ref().filter(|_| self.reads_replica).map_or(&self.primary, |replica| &replica.table)
    }

    pub(super) fn primary(&self) -> &T {
        &self.primary
    }

    /// For values that GitLab keeps in a cache beside the database. The replica is not told of such a change.
    pub(super) fn primary_mut(&mut self) -> &mut T {
        &mut self.primary
    }

    pub(super) fn write(&mut self, change: T::Change) {
        if let Some(replica) = &mut self.replica {
            replica.catch_up();
            replica.pending.push_back((Instant::now(), change.clone()));
        }
        self.primary.apply(change);
    }

    pub(super) fn read_from_replica(&mut self, enabled: bool) {
        self.reads_replica = enabled;
        self.replica.iter_mut().for_each(Replica::catch_up);
    }
}

impl<T: Table> Replica<T> {
    fn catch_up(&mut self) {
        let due = self.pending.partition_point(|(written, _)| written.elapsed() >= self.lag);
        self.pending.drain(..due).for_each(|(_, change)| self.table.apply(change));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Table for u32 {
        type Change = u32;

        fn apply(&mut self, change: u32) {
            *self = change;
        }
    }

    #[test]
    fn changes_older_than_the_lag_are_dropped_even_if_nothing_reads() {
        let mut table = Replicated::<u32>::new(Some(Duration::ZERO));
        (1..=1000).for_each(|value| table.write(value));
        let replica = table.replica.unwrap();
        assert_eq!((replica.table, replica.pending.len()), (999, 1));
    }
}
