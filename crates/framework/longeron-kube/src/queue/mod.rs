//! Decides which object is reconciled next.

mod batch;
mod due;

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

use self::due::Lane;
pub use self::{
    batch::{Answer, Poll},
    due::Due,
};

/// How long a pass may keep others from its worker.
pub const STALL: Duration = Duration::from_secs(2);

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
    batch_changed: Notify,
    workers: usize,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    /// Waiting keys, indexed by [`Lane`].
    lanes: [BTreeSet<(Instant, K)>; 3],
    /// Running passes, indexed by urgency.
    running: [usize; 2],
}

#[derive(Default)]
struct Entry {
    due: Option<Due>,
    /// How often it has been scheduled, by which a batch tells that it was overtaken.
    pushes: u32,
    running: bool,
    /// Whether its pass has given up its worker.
    stalled: bool,
    failures: u32,
    settled_at: Option<Instant>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(workers: usize) -> Arc<Self> {
        let state = State { entries: HashMap::new(), lanes: Default::default(), running: [0; 2] };
        let (changed, batch_changed) = (Notify::new(), Notify::new());
        Arc::new(Self { state: Mutex::new(state), changed, batch_changed, workers: workers.max(1) })
    }

    /// Asks for a pass that begins after this call.
    pub fn push(&self, key: &K, due: Due) {
        self.schedule(&mut self.state.lock(), key, due);
    }

    /// Asks for a pass unless one is running, which must itself check at its end for what it missed.
    pub fn nudge(&self, key: &K, due: Due) {
        let mut state = self.state.lock();
        if !state.entries.get(key).is_some_and(|entry| entry.running) {
            self.schedule(&mut state, key, due);
        }
    }

    fn schedule(&self, state: &mut State<K>, key: &K, due: Due) {
        match state.schedule(key, due) {
            Lane::Batch => self.batch_changed.notify_one(),
            Lane::Routine | Lane::Urgent => self.changed.notify_one(),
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
            self.schedule(&mut state, &turn.key, due);
        }
        self.changed.notify_one();
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn schedule(&mut self, key: &K, mut due: Due) -> Lane {
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some(old) = entry.due {
            self.lanes[old.lane as usize].remove(&(old.at, key.clone()));
            due = due.and(old);
        }
        (entry.due, entry.pushes) = (Some(due), entry.pushes.wrapping_add(1));
        if !entry.running {
            self.lanes[due.lane as usize].insert((due.at, key.clone()));
        }
        due.lane
    }

    /// A pass to run now, or else when there will be one, if a worker is free for it.
    fn take(&mut self, workers: usize) -> Result<Turn<K>, Option<Instant>> {
        let (now, mut soonest) = (Instant::now(), None::<Instant>);
        let free = self.running[0] + self.running[1] < workers;
        let spared = workers.div_ceil(5).min(workers - 1);
        for (lane, open) in [(Lane::Urgent, free), (Lane::Routine, free && self.running[0] < workers - spared)] {
            let (urgent, lane) = (lane == Lane::Urgent, &mut self.lanes[lane as usize]);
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
mod tests;
