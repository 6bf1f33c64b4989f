//! Decides which object is reconciled next.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout},
};

/// How long a pass may keep others from its worker.
const STALL: Duration = Duration::from_secs(2);

/// When a pass is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    at: Instant,
    urgent: bool,
}

impl Due {
    pub fn after(wait: Duration, urgent: bool) -> Self {
        // Far enough to mean "never", and near enough not to overflow.
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        Self { at: Instant::now() + wait.min(YEAR), urgent }
    }

    pub fn now(urgent: bool) -> Self {
        Self::after(Duration::ZERO, urgent)
    }
}

/// How a pass ended.
#[derive(Clone, Copy, Debug)]
pub enum Done {
    Settled(Due),
    /// It lengthens the next backoff.
    Unsettled(Due),
    /// It did not run.
    Postponed(Due),
    /// The object is gone.
    Forget,
}

/// The right to run one pass.
pub struct Turn<K> {
    pub key: K,
    /// Unsettled passes in a row before this one.
    pub failures: u32,
    /// When the last settled pass ended.
    pub settled_at: Option<Instant>,
    pub urgent: bool,
}

/// Runs one pass at a time per key. Urgent passes go first, and routine ones never take the last workers.
pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    workers: usize,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    /// Waiting keys, indexed by urgency.
    lanes: [BTreeSet<(Instant, K)>; 2],
    /// Running passes, indexed by urgency.
    running: [usize; 2],
}

#[derive(Default)]
struct Entry {
    due: Option<Due>,
    running: bool,
    /// Whether its pass has given up its worker.
    stalled: bool,
    failures: u32,
    settled_at: Option<Instant>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(workers: usize) -> Arc<Self> {
        let state = State { entries: HashMap::new(), lanes: Default::default(), running: [0; 2] };
        Arc::new(Self { state: Mutex::new(state), changed: Notify::new(), workers: workers.max(1) })
    }

    /// Asks for a pass that begins after this call.
    pub fn push(&self, key: &K, due: Due) {
        self.state.lock().schedule(key, due);
        self.changed.notify_one();
    }

    /// Asks for a pass unless one is running, which must itself check at its end for what it missed.
    pub fn nudge(&self, key: &K, due: Due) {
        let mut state = self.state.lock();
        if !state.entries.get(key).is_some_and(|entry| entry.running) {
            state.schedule(key, due);
            self.changed.notify_one();
        }
    }

    pub fn is_failing(&self, key: &K) -> bool {
        self.state.lock().entries.get(key).is_some_and(|entry| entry.failures > 0)
    }

    /// Starts the backoff afresh.
    pub fn forgive(&self, key: &K) {
        if let Some(entry) = self.state.lock().entries.get_mut(key) {
            entry.failures = 0;
        }
    }

    /// Waits for a pass that is due and a worker to run it. There must be one caller.
    pub async fn next(&self) -> Turn<K> {
        loop {
            let taken = self.state.lock().take(self.workers);
            match taken {
                Ok(turn) => return turn,
                Err(None) => self.changed.notified().await,
                Err(Some(at)) => tokio::select! {
                    () = sleep_until(at) => {}
                    () = self.changed.notified() => {}
                },
            }
        }
    }

    /// Runs the turn's pass. One that is slow gives up its worker and goes on, so that a server that hangs delays
    /// others only briefly. The caller must limit how many it sends to one server.
    pub async fn run(&self, turn: &Turn<K>, pass: impl Future<Output = Done>) -> Done {
        let mut pass = pin!(pass);
        let done = match timeout(STALL, &mut pass).await {
            Ok(done) => done,
            Err(_) => {
                self.stall(turn);
                pass.await
            }
        };
        self.finish(turn, done);
        done
    }

    fn stall(&self, turn: &Turn<K>) {
        let mut state = self.state.lock();
        state.running[usize::from(turn.urgent)] -= 1;
        state.entries.entry(turn.key.clone()).or_default().stalled = true;
        self.changed.notify_one();
    }

    fn finish(&self, turn: &Turn<K>, done: Done) {
        let mut state = self.state.lock();
        let mut entry = state.entries.remove(&turn.key).unwrap_or_default();
        state.running[usize::from(turn.urgent)] -= usize::from(!entry.stalled);
        let pushed = entry.due.take();
        let (next, failures, settled_at) = match done {
            Done::Settled(due) => (Some(due), 0, Some(Instant::now())),
            Done::Unsettled(due) => (Some(due), entry.failures.saturating_add(1), entry.settled_at),
            Done::Postponed(due) => (Some(due), entry.failures, entry.settled_at),
            Done::Forget => (None, 0, None),
        };
        if let Some(due) = [pushed, next].into_iter().flatten().min_by_key(|due| due.at) {
            state.entries.insert(turn.key.clone(), Entry { failures, settled_at, ..Entry::default() });
            state.schedule(&turn.key, due);
        }
        self.changed.notify_one();
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn schedule(&mut self, key: &K, mut due: Due) {
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some(old) = entry.due {
            self.lanes[usize::from(old.urgent)].remove(&(old.at, key.clone()));
            due = Due { at: old.at.min(due.at), urgent: old.urgent || due.urgent };
        }
        entry.due = Some(due);
        if !entry.running {
            self.lanes[usize::from(due.urgent)].insert((due.at, key.clone()));
        }
    }

    /// A pass to run now, or else when there will be one, if a worker is free for it.
    fn take(&mut self, workers: usize) -> Result<Turn<K>, Option<Instant>> {
        let (now, mut soonest) = (Instant::now(), None::<Instant>);
        let free = self.running[0] + self.running[1] < workers;
        let spared = workers.div_ceil(5).min(workers - 1);
        for (urgent, open) in [(true, free), (false, free && self.running[0] < workers - spared)] {
            let lane = &mut self.lanes[usize::from(urgent)];
            let Some(&(at, _)) = lane.first().filter(|_| open) else { continue };
            if at > now {
                soonest = Some(soonest.map_or(at, |soonest| soonest.min(at)));
            } else if let Some((_, key)) = lane.pop_first() {
                let entry = self.entries.entry(key.clone()).or_default();
                (entry.due, entry.running) = (None, true);
                self.running[usize::from(urgent)] += 1;
                return Ok(Turn { key, failures: entry.failures, settled_at: entry.settled_at, urgent });
            }
        }
        Err(soonest)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn ready(queue: &Queue<u8>) -> Option<Turn<u8>> {
        queue.next().now_or_never()
    }

    #[tokio::test(start_paused = true)]
    async fn routine_passes_leave_a_worker_for_an_urgent_one() {
        let queue = Queue::new(5);
        (0..9).for_each(|key| queue.push(&key, Due::now(false)));
        assert_eq!(std::iter::from_fn(|| ready(&queue)).count(), 4);
        queue.push(&8, Due::now(true));
        queue.push(&9, Due::now(true));
        assert_eq!(std::iter::from_fn(|| ready(&queue)).map(|turn| turn.key).collect::<Vec<_>>(), [8]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_push_during_a_pass_waits_for_it_and_a_nudge_is_dropped() {
        let queue = Queue::new(5);
        queue.push(&1, Due::now(true));
        let turn = ready(&queue).unwrap();
        queue.push(&1, Due::now(true));
        assert!(ready(&queue).is_none());
        queue.finish(&turn, Done::Unsettled(Due::after(MINUTE, false)));

        let (turn, began) = (ready(&queue).unwrap(), Instant::now());
        queue.nudge(&1, Due::now(true));
        queue.finish(&turn, Done::Unsettled(Due::after(MINUTE, false)));
        assert_eq!((queue.next().await.failures, began.elapsed()), (2, MINUTE));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_pass_gives_up_its_worker() {
        let (queue, began) = (Queue::new(1), Instant::now());
        (0..2).for_each(|key| queue.push(&key, Due::now(true)));
        let slow = ready(&queue).unwrap();
        let pass = queue.run(&slow, tokio::time::sleep(MINUTE).map(|()| Done::Forget));
        assert_eq!(tokio::join!(pass, queue.next().map(|_| began.elapsed())).1, STALL);
        assert_eq!(queue.state.lock().running, [0, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_forgotten_key_leaves_nothing_behind() {
        let queue = Queue::new(1);
        queue.push(&1, Due::now(false));
        queue.finish(&ready(&queue).unwrap(), Done::Forget);
        assert!(queue.state.lock().entries.is_empty());
    }
}
