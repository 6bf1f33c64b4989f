//! What a controller that runs in a [`Manager`](crate::Manager) implements, and what it is given.

use std::{ops::Deref, sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::BoxFuture;
use k8s_openapi::{
    api::core::v1::Secret, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::core::ApiResource;
use longeron_core::{
    Time,
    plan::{Event, backoff},
    wire::Conditions,
};
use prometheus_client::registry::Registry;
use serde::Deserialize;
use serde_json::Value;

use super::{
    cluster::{Api, Change, DependencyWatch, Key, Object, Store, Write, merge},
    dispatch::{Reconciled, Worker},
    flags::CommonFlags,
    queue::{Due, Queue, WorkItem},
    runtime::Runtime,
    tracking::TrackingKeys,
};
use crate::leadership::Lifecycle;

pub(crate) type Clock = Box<dyn Fn() -> Time + Send + Sync>;
type Prepare = dyn FnOnce(&Arc<Context>, &mut Registry) -> Prepared + Send;

/// Something for a [`Manager`](crate::Manager) to run. Crates such as `longeron-claim` make these.
pub struct Controller {
    pub(crate) crds: Box<dyn Fn() -> Result<Vec<CustomResourceDefinition>> + Send>,
    pub(crate) prepare: Box<Prepare>,
}

/// A controller's caches, and what it does once they have synced.
pub struct Prepared {
    pub stores: Vec<Arc<Store>>,
    pub work: BoxFuture<'static, ()>,
}

/// Makes a [`Controller`]. `prepare` is called once, before the process leads.
pub fn new(
    crds: impl Fn() -> Result<Vec<CustomResourceDefinition>> + Send + 'static,
    prepare: impl FnOnce(&Arc<Context>, &mut Registry) -> Prepared + Send + 'static,
) -> Controller {
    Controller { crds: Box::new(crds), prepare: Box::new(prepare) }
}

/// The [`Runtime`], with what only a manager's controllers need.
pub struct Context {
    runtime: Runtime,
    /// The one watch on the Secrets that controllers read.
    pub secrets: Arc<DependencyWatch>,
    tracking_keys: TrackingKeys,
    restore_window: Duration,
    clock: Clock,
}

impl Deref for Context {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

/// Reconciles one kind.
pub trait Reconciler: Send + Sync + 'static {
    /// The kind's cache, and its queue.
    fn objects(&self) -> (&Store, &Queue<Key>);

    /// Reconciles one object, which may no longer exist. An error is retried with backoff.
    fn reconcile(&self, key: &Key) -> impl Future<Output = Result<Next>> + Send;
}

/// When an object needs its next reconcile, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// After the `--sync` interval.
    Sync,
    /// Soon, because the object waits for something that is not watched.
    Poll,
    After(Duration),
}

impl Context {
    pub(crate) fn new(runtime: Runtime, tracking_keys: TrackingKeys, restore_window: Duration, clock: Clock) -> Self {
        let secrets = DependencyWatch::new(Api::of::<Secret>(&runtime.client), &runtime.flags.share);
        Self { runtime, secrets, tracking_keys, restore_window, clock }
    }

    /// A context for a model test, which calls its reconcilers itself. It has the default flags and no tracking keys,
    /// starts no watch, and logs Events without storing them.
    pub fn simulated(
        client: kube::Client,
        restore_window: Duration,
        clock: impl Fn() -> Time + Send + Sync + 'static,
    ) -> Self {
        let mut runtime = Runtime::new(client.clone(), String::new(), CommonFlags::default(), &mut Registry::default());
        (runtime.client, runtime.recorder.api) = (client, None);
        Self::new(runtime, TrackingKeys::default(), restore_window, Box::new(clock))
    }

    pub fn queue(&self) -> Arc<Queue<Key>> {
        Queue::new(self.flags.max_reconcile_rate)
    }

    pub fn tracking_keys(&self) -> &TrackingKeys {
        &self.tracking_keys
    }

    /// The first delay after a failure.
    pub fn retry(&self) -> Duration {
        self.flags.retry
    }

    /// How long a restore from a backup may take.
    pub fn restore_window(&self) -> Duration {
        self.restore_window
    }

    /// The time, to compare with the API server's timestamps.
    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// Runs `reconciler` until `lifecycle` stops.
    pub async fn reconcile<R: Reconciler>(&self, lifecycle: &Lifecycle, reconciler: Arc<R>) {
        let CommonFlags { retry, sync, .. } = self.flags;
        self.dispatcher.run(lifecycle, Arc::new(Adapter { reconciler, retry, sync })).await;
    }

    /// Writes `status` if it has changed. Then records an Event if the condition `watched` is false with a new message.
    pub async fn report(&self, store: &Store, object: &Object, status: &Value, watched: &str) -> Result<()> {
        let old: Value = object.status()?;
        let Some(patch) = merge::diff(&old, status) else { return Ok(()) };
        match store.patch(object, serde_json::json!({"status": patch}), Write::Status).await {
            Err(error) if error.is_not_found() => return Ok(()),
            result => result?,
        };
        let failure = |status: &Value| {
            let conditions = Conditions::deserialize(&status["conditions"]).ok()?;
            conditions.get(watched).filter(|it| it.status == "False")?.message.clone()
        };
        if let Some(message) = failure(status).filter(|new| failure(&old).as_ref() != Some(new)) {
            self.recorder.record(&store.api.resource, &object.meta, &Event::warning("CannotReconcile", message)).await;
        }
        Ok(())
    }
}

/// Makes a [`Reconciler`] a [`Worker`].
struct Adapter<R> {
    reconciler: Arc<R>,
    retry: Duration,
    sync: Duration,
}

impl<R: Reconciler> Worker for Adapter<R> {
    type Key = Key;
    type State = ();

    const RETRIES_ARE_URGENT: bool = true;

    fn queue(&self) -> &Queue<Key> {
        self.reconciler.objects().1
    }

    fn kind(&self, _: &Key) -> &ApiResource {
        &self.reconciler.objects().0.api.resource
    }

    async fn reconcile(&self, item: &WorkItem<Key>, (): &mut ()) -> Result<Reconciled> {
        Ok(match self.reconciler.reconcile(&item.key).await? {
            _ if self.reconciler.objects().0.get(&item.key).is_none() => Reconciled::Gone,
            Next::Sync => Reconciled::Settled(Due::after(self.sync, false)),
            Next::After(wait) => Reconciled::Settled(Due::after(wait.min(self.sync), true)),
            Next::Poll => Reconciled::Pending(Due::after(backoff(self.retry, item.failures.min(3)), true)),
        })
    }
}

/// Queues an object that has changed. While an object is failing, a change to its status alone does not queue it, or
/// writing the error would cut the backoff short.
pub fn enqueue(queue: &Queue<Key>, Change { key, old, new }: &Change<'_>) {
    let edited = old.zip(*new).is_none_or(|(old, new)| new.is_edit_of(old));
    if old.zip(*new).is_some_and(|(old, new)| old.meta.generation != new.meta.generation) {
        queue.reset_backoff(key);
    }
    if edited || !queue.is_failing(key) {
        let seen_before =
            |it: &Object| it.status().is_ok_and(|status: Value| status["observedGeneration"] == it.meta.generation);
        queue.push(key, Due::now(old.is_some() || !new.is_some_and(seen_before)));
    }
}
