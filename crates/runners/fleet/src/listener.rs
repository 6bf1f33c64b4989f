//! The task that reads a fleet's demand, and what passes between it and the reconciler.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::SubsecRound;
use longeron_core::Time;
use longeron_kube::internal::{
    cluster::Key,
    queue::{Due, Queue},
    text::describe,
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::Census;

/// How long a listener gets to close its session.
const GOODBYE: Duration = Duration::from_secs(5);

/// Reads one fleet's demand. It runs only in the leader.
#[async_trait]
pub trait Listener: Send + Sync {
    /// A digest of all that it was made from. It is restarted when that changes, and for nothing else.
    fn depends_on(&self) -> String;

    /// Reports to `feed`, through any number of failures, until [`Feed::stop`] is cancelled.
    async fn run(self: Box<Self>, feed: Feed);
}

/// Demand at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// How many jobs wait for one of the fleet's pods, or run on one.
    pub jobs: usize,
    /// How many of those wait.
    pub queued: usize,
    /// Since when some or all of them do.
    pub queued_at: Vec<Time>,
    /// The fleet's agents.
    pub census: Census,
}

/// The listener's latest word.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heard {
    /// The reading, and a time before which every job that ended is accounted for in it. `None` after a failure.
    pub(crate) reading: Option<(Time, Reading)>,
    pub(crate) trouble: Option<String>,
    /// The last session that it opened or closed.
    pub(crate) session: Option<String>,
    /// Whether someone else holds the session.
    pub(crate) is_shut_out: bool,
    /// Whether the reconciler wants to hear of the next reading even if it is the same.
    wants_next: bool,
}

impl Heard {
    /// The word of a listener that is not running.
    pub(crate) fn down(trouble: Option<String>) -> Self {
        Self { trouble, ..Self::default() }
    }
}

/// A listener's line to the reconciler.
pub struct Feed {
    /// Cancelled when the listener is to end.
    pub stop: CancellationToken,
    /// The most jobs that the fleet can run at once.
    pub capacity: watch::Receiver<usize>,
    heard: Arc<Mutex<Heard>>,
    queue: Arc<Queue<Key>>,
    fleet: Key,
}

impl Feed {
    /// Gives a reading that was true at some moment since `taken_at`.
    pub fn report(&self, taken_at: Time, reading: Reading) {
        let essence = |it: &Reading| (it.jobs, it.queued, it.census.clone());
        self.tell(|heard| {
            let is_news = heard.reading.as_ref().is_none_or(|(_, old)| essence(old) != essence(&reading));
            (heard.reading, heard.trouble, heard.is_shut_out) = (Some((taken_at, reading)), None, false);
            std::mem::take(&mut heard.wants_next) || is_news
        });
    }

    /// Says that demand is unknown, and why. `is_shut_out` if that is because someone else holds the session.
    pub fn fail(&self, error: &anyhow::Error, is_shut_out: bool) {
        let trouble = Some(describe(error, None));
        self.tell(|heard| {
            let is_news = heard.trouble != trouble;
            (heard.reading, heard.trouble, heard.is_shut_out) = (None, trouble, is_shut_out);
            // Whoever holds it may have changed.
            is_news || is_shut_out
        });
    }

    /// Names the session that it has opened, or has closed for a predecessor.
    pub fn session(&self, id: &str) {
        self.tell(|heard| heard.session.replace(id.into()).as_deref() != Some(id));
    }

    /// Has the fleet looked at.
    pub fn wake(&self) {
        self.queue.push(&self.fleet, Due::now(true));
    }

    fn tell(&self, update: impl FnOnce(&mut Heard) -> bool) {
        if update(&mut self.heard.lock()) {
            self.wake();
        }
    }
}

/// A running listener.
pub(crate) struct Listening {
    pub(crate) started_at: Time,
    depends_on: String,
    heard: Arc<Mutex<Heard>>,
    capacity: watch::Sender<usize>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Listening {
    pub(crate) fn start(
        listener: Box<dyn Listener>,
        queue: &Arc<Queue<Key>>,
        fleet: Key,
        capacity: usize,
        now: Time,
    ) -> Self {
        let (heard, stop, capacity) =
            (Arc::<Mutex<_>>::default(), CancellationToken::new(), watch::Sender::new(capacity));
        let feed = Feed {
            stop: stop.clone(),
            capacity: capacity.subscribe(),
            heard: heard.clone(),
            queue: queue.clone(),
            fleet,
        };
        let (started_at, depends_on) = (now.trunc_subsecs(3), listener.depends_on());
        Self {
            started_at,
            depends_on,
            heard,
            capacity,
            stop,
            task: AbortOnDropHandle::new(tokio::spawn(listener.run(feed))),
        }
    }

    /// Whether it is running, and is what `listener` would be.
    pub(crate) fn stands_for(&self, listener: &dyn Listener) -> bool {
        self.depends_on == listener.depends_on() && !self.task.is_finished()
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        self.capacity.send_if_modified(|known| std::mem::replace(known, capacity) != capacity);
    }

    pub(crate) fn heard(&self) -> Heard {
        self.heard.lock().clone()
    }

    /// Has the next reading wake the fleet, whatever it says.
    pub(crate) fn want_next(&self) {
        self.heard.lock().wants_next = true;
    }

    pub(crate) async fn stop(self) {
        self.stop.cancel();
        // A session that stays open is in status, for the next listener to close.
        _ = timeout(GOODBYE, self.task).await;
    }
}
