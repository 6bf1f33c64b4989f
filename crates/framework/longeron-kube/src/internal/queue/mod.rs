//! The work queue, which decides which object is reconciled next.
//!
//! kube-runtime's scheduler orders by time alone, so a change would wait behind thousands of polls. It also cannot hand
//! out many due keys as one batch, or take the worker back from a reconcile whose server hangs.

mod due;

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use longeron_core::plan::backoff;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};

pub use self::due::Due;
use self::due::Priority;

/// How long a reconcile may run before it gives up its worker.
pub const SLOW_AFTER: Duration = Duration::from_secs(2);

/// How many of `workers`, which is at least 1, may run routine reconciles. The rest are kept for urgent ones.
pub fn routine_workers(workers: usize) -> usize {
    workers - workers.div_ceil(5).min(workers - 1)
}

/// How a reconcile ended.
#[derive(Clone, Copy, Debug)]
pub enum Done {
    Settled(Due),
    /// The next backoff is longer.
    Unsettled(Due),
    /// The reconcile did not run, so the backoff stays as it is.
    Postponed(Due),
    /// The object is gone.
    Forget,
}

/// A key that has been taken from the queue. No other reconcile of it starts until this one is done.
pub struct WorkItem<K> {
    pub key: K,
    /// Unsettled reconciles in a row before this one.
    pub failures: u32,
    /// When the last settled reconcile ended.
    pub settled_at: Option<Instant>,
    pub urgent: bool,
}

impl<K> WorkItem<K> {
    /// When to retry: after `first`, or longer the more often the key has failed in a row.
    pub fn backoff(&self, first: Duration, urgent: bool) -> Due {
        Due::after(backoff(first, self.failures), urgent)
    }
}

/// A key that a batch has taken. If the key is pushed meanwhile, it is reconciled and the answer of the batch is
/// ignored.
pub struct Poll<K> {
    pub key: K,
    due: Due,
    pushes: u32,
}

/// What a batch learned about one key.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// A reconcile would do nothing. The next poll is due at this time.
    Unchanged(Due),
    /// A reconcile is needed.
    Changed,
    /// The batch learned nothing, so the key is reconciled by itself when it is due.
    None,
}

/// Runs one reconcile at a time per key. Urgent reconciles go first, and routine ones never take the last workers.
pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    batch_changed: Notify,
    workers: usize,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    /// Waiting keys, indexed by [`Priority`].
    waiting: [BTreeSet<(Instant, K)>; 3],
    /// Running reconciles, indexed by urgency.
    running: [usize; 2],
}

#[derive(Default)]
struct Entry {
    due: Option<Due>,
    /// How often the key has been scheduled. A batch compares this to see whether its answer is out of date.
    pushes: u32,
    running: bool,
    /// Whether its reconcile has given up its worker.
    is_slow: bool,
    failures: u32,
    settled_at: Option<Instant>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(workers: usize) -> Arc<Self> {
        let state = State { entries: HashMap::new(), waiting: Default::default(), running: [0; 2] };
        let (changed, batch_changed) = (Notify::new(), Notify::new());
        Arc::new(Self { state: Mutex::new(state), changed, batch_changed, workers: workers.max(1) })
    }

    /// Asks for a reconcile that begins after this call.
    pub fn push(&self, key: &K, due: Due) {
        self.schedule(&mut self.state.lock(), key, due);
    }

    /// Asks for a reconcile, unless one is running. A running reconcile must check at its end for changes that it
    /// missed.
    pub fn enqueue_if_idle(&self, key: &K, due: Due) {
        let mut state = self.state.lock();
        if !state.entries.get(key).is_some_and(|entry| entry.running) {
            self.schedule(&mut state, key, due);
        }
    }

    fn schedule(&self, state: &mut State<K>, key: &K, due: Due) {
        match state.schedule(key, due) {
            Priority::Batch => self.batch_changed.notify_one(),
            Priority::Routine | Priority::Urgent => self.changed.notify_one(),
        }
    }

    pub fn is_failing(&self, key: &K) -> bool {
        self.state.lock().entries.get(key).is_some_and(|entry| entry.failures > 0)
    }

    /// Starts the backoff afresh.
    pub fn reset_backoff(&self, key: &K) {
        if let Some(entry) = self.state.lock().entries.get_mut(key) {
            entry.failures = 0;
        }
    }

    /// Waits for a reconcile that is due and a worker to run it. There must be one caller.
    pub(super) async fn next(&self) -> WorkItem<K> {
        self.wait_for(&self.changed, |state| state.take(self.workers)).await
    }

    /// Runs the reconcile of `item`. After [`SLOW_AFTER`] it gives up its worker and continues, so that a server that
    /// hangs delays other keys only briefly. The caller must limit how many reconciles use one server.
    pub(super) async fn run(&self, item: &WorkItem<K>, reconcile: impl Future<Output = Done>) -> Done {
        let mut reconcile = pin!(reconcile);
        let done = match timeout(SLOW_AFTER, &mut reconcile).await {
            Ok(done) => done,
            Err(_) => {
                self.release_worker(item);
                reconcile.await
            }
        };
        self.finish(item, done);
        done
    }

    /// Waits until a poll is due, and takes it with all polls that are nearly due. Only one task may call this, and it
    /// must call [`finish_poll`](Self::finish_poll) for each.
    pub async fn next_batch(&self) -> Vec<Poll<K>> {
        self.wait_for(&self.batch_changed, State::take_batch).await
    }

    /// Repeats `take` until it succeeds: after each change, and at the time that its error gives.
    async fn wait_for<T>(&self, changed: &Notify, take: impl Fn(&mut State<K>) -> Result<T, Option<Instant>>) -> T {
        loop {
            let taken = take(&mut self.state.lock());
            match taken {
                Ok(taken) => return taken,
                Err(None) => changed.notified().await,
                Err(Some(at)) => _ = timeout_at(at, changed.notified()).await,
            }
        }
    }

    pub fn finish_poll(&self, Poll { key, due, pushes }: &Poll<K>, answer: Answer) {
        let mut state = self.state.lock();
        let is_current = |entry: &&mut Entry| entry.due == Some(*due) && entry.pushes == *pushes;
        let Some(entry) = state.entries.get_mut(key).filter(is_current) else { return };
        let next = match answer {
            Answer::Unchanged(next) => {
                entry.settled_at = Some(Instant::now());
                next
            }
            Answer::Changed => Due::now(false),
            Answer::None => Due { priority: Priority::Routine, ..*due },
        };
        entry.due = None;
        self.schedule(&mut state, key, next);
    }

    fn release_worker(&self, item: &WorkItem<K>) {
        let mut state = self.state.lock();
        state.running[usize::from(item.urgent)] -= 1;
        state.entries.entry(item.key.clone()).or_default().is_slow = true;
        self.changed.notify_one();
    }

    fn finish(&self, item: &WorkItem<K>, done: Done) {
        let mut state = self.state.lock();
        let mut entry = state.entries.remove(&item.key).unwrap_or_default();
        state.running[usize::from(item.urgent)] -= usize::from(!entry.is_slow);
        let pushed = entry.due.take();
        let (next, failures, settled_at) = match done {
            Done::Settled(due) => (Some(Due { is_out_of_step: true, ..due }), 0, Some(Instant::now())),
            Done::Unsettled(due) => (Some(due), entry.failures.saturating_add(1), entry.settled_at),
            Done::Postponed(due) => (Some(due), entry.failures, entry.settled_at),
            Done::Forget => (None, 0, None),
        };
        if let Some(due) = [pushed, next].into_iter().flatten().min_by_key(|due| due.at) {
            state.entries.insert(item.key.clone(), Entry { failures, settled_at, ..Entry::default() });
            self.schedule(&mut state, &item.key, due);
        }
        self.changed.notify_one();
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn schedule(&mut self, key: &K, mut due: Due) -> Priority {
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some(old) = entry.due {
            self.waiting[old.priority as usize].remove(&(old.at, key.clone()));
            due = due.and(old);
        }
        (entry.due, entry.pushes) = (Some(due), entry.pushes.wrapping_add(1));
        if !entry.running {
            self.waiting[due.priority as usize].insert((due.at, key.clone()));
        }
        due.priority
    }

    /// Takes a key that is due and has a free worker. Otherwise the error says when to look again, if there is such a
    /// time.
    fn take(&mut self, workers: usize) -> Result<WorkItem<K>, Option<Instant>> {
        let (now, mut soonest) = (Instant::now(), None::<Instant>);
        let free = self.running[0] + self.running[1] < workers;
        for (priority, open) in
            [(Priority::Urgent, free), (Priority::Routine, free && self.running[0] < routine_workers(workers))]
        {
            let (urgent, waiting) = (priority == Priority::Urgent, &mut self.waiting[priority as usize]);
            let Some(&(at, _)) = waiting.first().filter(|_| open) else { continue };
            if at > now {
                soonest = Some(soonest.map_or(at, |soonest| soonest.min(at)));
            } else if let Some((_, key)) = waiting.pop_first() {
                let entry = self.entries.entry(key.clone()).or_default();
                (entry.due, entry.running) = (None, true);
                self.running[usize::from(urgent)] += 1;
                return Ok(WorkItem { key, failures: entry.failures, settled_at: entry.settled_at, urgent });
            }
        }
        Err(soonest)
    }

    fn take_batch(&mut self) -> Result<Vec<Poll<K>>, Option<Instant>> {
        let (now, waiting) = (Instant::now(), &mut self.waiting[Priority::Batch as usize]);
        let (at, first) = waiting.first().ok_or(None)?;
        if *at > now {
            return Err(Some(*at));
        }
        let poll = |key: &K| {
            let entry = self.entries.get(key)?;
            Some(Poll { key: key.clone(), due: entry.due?, pushes: entry.pushes })
        };
        // Only the first key's slack counts, so that an object with a short interval does not make all the others
        // early.
        let slack = poll(first).map(|poll| poll.due.slack).unwrap_or_default();
        // A key that is out of step joins from a whole interval away. If it waited, it would start the next round early
        // for all the others.
        let near = waiting.iter().take_while(|(at, _)| *at <= now + slack * 3 / 2).filter_map(|(_, key)| poll(key));
        let joins = |Poll { due, .. }: &Poll<K>| due.is_out_of_step || due.at <= now + due.slack.min(slack);
        let polls: Vec<_> = near.filter(joins).collect();
        for poll in &polls {
            waiting.remove(&(poll.due.at, poll.key.clone()));
        }
        Ok(polls)
    }
}

#[cfg(test)]
mod tests;
