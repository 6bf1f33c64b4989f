//! The task that reads a fleet's demand, and what passes between it and the reconciler.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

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

use crate::Fleet;

/// How long a listener gets to close its session.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads one fleet's demand. It runs only in the leader.
#[async_trait]
pub trait Listener: Send + Sync {
    /// A digest of all that it was made from. It is restarted when that changes, and for nothing else.
    fn depends_on(&self) -> String;

    /// Reports demand, through any number of failures, until [`Reporter::stop`] is cancelled.
    async fn run(self: Box<Self>, reporter: Reporter);
}

/// What the CI server says about a fleet's [agents](crate::Pool::agent).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agents {
    /// The agents that have made contact.
    pub listed: BTreeSet<String>,
    /// The agents that have a job.
    pub busy: BTreeSet<String>,
    /// The agents that have lately finished their one job.
    pub done: BTreeSet<String>,
}

/// Demand at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// How many jobs wait for one of the fleet's pods, or run on one.
    pub jobs: usize,
    /// How many of those wait.
    pub queued: usize,
    /// When the waiting jobs were queued, as far as that is known.
    pub queued_at: Vec<Time>,
    /// The fleet's agents.
    pub agents: Agents,
}

/// What the listener last reported.
#[derive(Clone, Debug, Default)]
pub(crate) struct ListenerStatus {
    /// The demand, and a time before which every job that ended is accounted for in it. `None` after a failure.
    pub(crate) demand: Option<(Time, Demand)>,
    pub(crate) error: Option<String>,
    /// The last session that it opened or closed.
    pub(crate) session: Option<String>,
    /// Whether someone else holds the session.
    pub(crate) session_held_elsewhere: bool,
    /// Whether the next report queues the fleet even if nothing has changed.
    pub(crate) notify_on_next: bool,
}

/// How a listener reports to the reconciler.
#[derive(Clone)]
pub struct Reporter {
    /// Cancelled when the listener is to end.
    pub stop: CancellationToken,
    /// The most jobs that the fleet can run at once.
    pub capacity: watch::Receiver<usize>,
    status: Arc<Mutex<ListenerStatus>>,
    queue: Arc<Queue<Key>>,
    fleet: Key,
}

impl Reporter {
    /// Reports demand that was true at some moment since `taken_at`.
    pub fn report(&self, taken_at: Time, demand: Demand) {
        let compared = |it: &Demand| (it.jobs, it.queued, it.agents.clone());
        self.update(|status| {
            let changed = status.demand.as_ref().is_none_or(|(_, old)| compared(old) != compared(&demand));
            (status.demand, status.error, status.session_held_elsewhere) = (Some((taken_at, demand)), None, false);
            std::mem::take(&mut status.notify_on_next) || changed
        });
    }

    /// Reports that demand is unknown, and why.
    pub fn fail(&self, error: &anyhow::Error, session_held_elsewhere: bool) {
        let error = Some(describe(error, None));
        self.update(|status| {
            let changed = status.error != error;
            (status.demand, status.error, status.session_held_elsewhere) = (None, error, session_held_elsewhere);
            // The session's holder may have changed, so the fleet is queued each time.
            changed || session_held_elsewhere
        });
    }

    /// Names the session that it has opened, or has closed for a predecessor.
    pub fn session(&self, id: &str) {
        self.update(|status| status.session.replace(id.into()).as_deref() != Some(id));
    }

    /// Queues the fleet.
    pub fn wake(&self) {
        self.queue.push(&self.fleet, Due::now(true));
    }

    /// Queues the fleet if `update` returns true.
    fn update(&self, update: impl FnOnce(&mut ListenerStatus) -> bool) {
        if update(&mut self.status.lock()) {
            self.wake();
        }
    }
}

/// A running listener.
pub(crate) struct RunningListener {
    pub(crate) started_at: Time,
    depends_on: String,
    reporter: Reporter,
    capacity: watch::Sender<usize>,
    task: AbortOnDropHandle<()>,
}

impl RunningListener {
    pub(crate) fn start(listener: Box<dyn Listener>, fleet: &Fleet<'_>, capacity: usize) -> Self {
        let (started_at, depends_on) = (fleet.now().trunc_subsecs(3), listener.depends_on());
        let ((sender, capacity), (stop, status)) = (watch::channel(capacity), Default::default());
        let reporter =
            Reporter { stop, capacity, status, queue: fleet.caches.queue.clone(), fleet: fleet.object.key() };
        let task = AbortOnDropHandle::new(tokio::spawn(listener.run(reporter.clone())));
        Self { started_at, depends_on, reporter, capacity: sender, task }
    }

    /// Whether this listener still runs, and was made from the same inputs as `listener`.
    pub(crate) fn is_same_as(&self, listener: &dyn Listener) -> bool {
        self.depends_on == listener.depends_on() && !self.task.is_finished()
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        self.capacity.send_if_modified(|known| std::mem::replace(known, capacity) != capacity);
    }

    pub(crate) fn status(&self) -> ListenerStatus {
        self.reporter.status.lock().clone()
    }

    /// Makes the next report queue the fleet, even if nothing has changed.
    pub(crate) fn notify_on_next(&self) {
        self.reporter.status.lock().notify_on_next = true;
    }

    pub(crate) async fn stop(self) {
        self.reporter.stop.cancel();
        // A session that stays open is in status, for the next listener to close.
        _ = timeout(STOP_TIMEOUT, self.task).await;
    }
}
