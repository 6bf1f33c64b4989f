//! The loop that takes keys from a work queue and reconciles them. It contains panics, backs off after errors, counts
//! the results and requeues, for every controller.

use std::{fmt::Display, hash::Hash, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::FutureExt;
use kube::core::ApiResource;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio_util::task::TaskTracker;
use tracing::{Instrument, debug, debug_span, warn};

use super::{
    cluster::{gvk, is_stale},
    queue::{Done, Due, Queue, WorkItem},
    text::describe,
};
use crate::leadership::Lifecycle;

/// Reconciles the keys of one queue. Most controllers implement the simpler
/// [`Reconciler`](super::controller::Reconciler).
pub trait Worker: Send + Sync + 'static {
    type Key: Clone + Ord + Hash + Display + Send + Sync;
    /// What [`reconcile`](Self::reconcile) leaves for [`finish`](Self::finish), even if it panics.
    type State: Default + Send;

    /// Whether the retry after an error goes ahead of routine reconciles.
    const RETRIES_ARE_URGENT: bool = false;
    /// Whether `longeron_reconciles_total` counts its reconciles.
    const IS_COUNTED: bool = true;

    fn queue(&self) -> &Queue<Self::Key>;

    fn kind(&self, key: &Self::Key) -> &ApiResource;

    /// Reconciles one object. An error or a panic is logged, and retried with backoff.
    fn reconcile(
        &self,
        item: &WorkItem<Self::Key>,
        state: &mut Self::State,
    ) -> impl Future<Output = Result<Reconciled>> + Send;

    /// Runs after the key has gone back to the queue, and so occupies no worker.
    fn finish(&self, _key: &Self::Key, _done: Done, _state: Self::State) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// How a reconcile ended, and when the next is due.
#[derive(Clone, Copy, Debug)]
pub enum Reconciled {
    /// The object no longer exists, or is no longer ours.
    Gone,
    /// The object is as it should be. Its backoff is reset.
    Settled(Due),
    /// The object waits for something. Its backoff grows.
    Pending(Due),
    /// The reconcile failed, and has reported why. The backoff grows.
    Failed(Due),
    /// The reconcile stopped before it changed anything. With `None`, it is not requeued.
    Interrupted(Option<Due>),
    /// The reconcile did not start, and is not counted. With `None`, it is not requeued.
    Skipped(Option<Due>),
}

impl Reconciled {
    /// The metric's `result` label, and what the queue is told.
    fn split(self) -> (Option<&'static str>, Done) {
        match self {
            Self::Gone => (Some("success"), Done::Forget),
            Self::Settled(due) => (Some("success"), Done::Settled(due)),
            Self::Pending(due) => (Some("requeue"), Done::Unsettled(due)),
            Self::Failed(due) => (Some("error"), Done::Unsettled(due)),
            Self::Interrupted(due) => (Some("requeue"), due.map_or(Done::Forget, Done::Postponed)),
            Self::Skipped(due) => (None, due.map_or(Done::Forget, Done::Postponed)),
        }
    }
}

/// Runs [`Worker`]s.
#[derive(Clone)]
pub struct Dispatcher {
    /// The first delay after an error.
    retry: Duration,
    reconciles: Family<[(&'static str, String); 2], Counter>,
}

impl Dispatcher {
    pub(super) fn new(retry: Duration, registry: &mut Registry) -> Self {
        let reconciles = Family::default();
        registry.register("longeron_reconciles", "Reconciles of objects, by result", reconciles.clone());
        Self { retry, reconciles }
    }

    /// Reconciles each key in its own task until `lifecycle` stops, and then waits for the tasks.
    pub async fn run<W: Worker>(&self, lifecycle: &Lifecycle, worker: Arc<W>) {
        let tasks = TaskTracker::new();
        while let Some(item) = lifecycle.stopping.run_until_cancelled(worker.queue().next()).await
            && lifecycle.leader.is_valid()
        {
            let (this, worker) = (self.clone(), worker.clone());
            tasks.spawn(async move {
                let mut state = W::State::default();
                let done = worker.queue().run(&item, this.reconcile(&*worker, &item, &mut state)).await;
                worker.finish(&item.key, done, state).await;
            });
        }
        tasks.close();
        tasks.wait().await;
    }

    async fn reconcile<W: Worker>(&self, worker: &W, item: &WorkItem<W::Key>, state: &mut W::State) -> Done {
        let (key, kind) = (&item.key, worker.kind(&item.key));
        let span = debug_span!("reconcile", group = kind.group, kind = kind.kind, object = %key);
        let result = AssertUnwindSafe(worker.reconcile(item, state)).catch_unwind().instrument(span).await;
        let retry = || item.backoff(self.retry, W::RETRIES_ARE_URGENT);
        let outcome = match result.unwrap_or_else(|_| Err(anyhow!("the reconcile panicked"))) {
            Ok(outcome) => outcome,
            Err(error) if is_stale(&error) => Reconciled::Pending(retry()),
            Err(error) => {
                let error = describe(&error, None);
                // An error that lasts is shown in the object's status and Events.
                match item.failures {
                    0 => warn!(kind = kind.kind, object = %key, error, "Cannot reconcile"),
                    _ => debug!(kind = kind.kind, object = %key, error, "Cannot reconcile"),
                }
                Reconciled::Failed(retry())
            }
        };
        let (result, done) = outcome.split();
        if let Some(result) = result.filter(|_| W::IS_COUNTED) {
            self.count(kind, result, 1);
        }
        done
    }

    /// Starts the kind's series at zero. Prometheus sees no increase in a series that first appears at one.
    pub fn declare(&self, kind: &ApiResource) {
        ["success", "requeue", "error"].into_iter().for_each(|result| self.count(kind, result, 0));
    }

    /// Counts a poll that a batch answered as a successful reconcile.
    pub fn count_poll(&self, kind: &ApiResource) {
        self.count(kind, "success", 1);
    }

    fn count(&self, kind: &ApiResource, result: &str, by: u64) {
        self.reconciles.get_or_create(&[("gvk", gvk(kind)), ("result", result.into())]).inc_by(by);
    }
}
