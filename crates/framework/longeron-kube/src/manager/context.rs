use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::Result;
use futures::FutureExt;
use longeron_core::{
    Time,
    plan::{Event, backoff},
    wire::Conditions,
};
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde::Deserialize;
use serde_json::Value;
use tracing::{Instrument, debug, debug_span, warn};

use super::Flags;
use crate::{
    cluster::{ApiError, Change, Key, Object, Store, Tripwires, Write, events::Recorder, merge},
    leadership::Term,
    queue::{Done, Due, Queue, Turn},
    text::describe,
    tracking::TrackingKeys,
};

pub(super) type Clock = Box<dyn Fn() -> Time + Send + Sync>;

/// What the controllers of one process share.
pub struct Context {
    pub client: kube::Client,
    pub recorder: Recorder,
    pub term: Term,
    pub secrets: Arc<Tripwires>,
    pub(super) flags: Flags,
    pub(super) clock: Clock,
    pub(super) passes: Family<[(&'static str, String); 2], Counter>,
}

/// Reconciles one kind.
pub trait Reconciler: Send + Sync + 'static {
    /// The kind's cache, and its queue.
    fn objects(&self) -> (&Store, &Queue<Key>);

    /// Looks at one object, which may be gone. An error is tried again, and so is what the pass has to wait for.
    fn pass(&self, key: &Key) -> impl Future<Output = Result<Next>> + Send;
}

/// When an object needs its next pass, if nothing changes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Sync,
    /// Soon, since no watch would tell of what it waits for.
    Poll,
    After(Duration),
}

impl Context {
    pub fn queue(&self) -> Arc<Queue<Key>> {
        Queue::new(self.flags.max_reconcile_rate)
    }

    pub fn tracking_keys(&self) -> &TrackingKeys {
        &self.flags.tracking_keys
    }

    /// The first delay after a failure.
    pub fn retry(&self) -> Duration {
        self.flags.retry
    }

    /// How long a restore from a backup may take.
    pub fn restore_window(&self) -> Duration {
        self.flags.restore_window
    }

    /// The time, to compare with the API server's timestamps.
    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// Runs passes until `term` ends.
    pub async fn reconcile<R: Reconciler>(self: &Arc<Self>, term: &Term, reconciler: Arc<R>) {
        term.work(reconciler.objects().1, |turn| {
            let (context, reconciler) = (self.clone(), reconciler.clone());
            async move { _ = reconciler.objects().1.run(&turn, context.pass(&*reconciler, &turn)).await }
        })
        .await;
    }

    async fn pass(&self, reconciler: &impl Reconciler, turn: &Turn<Key>) -> Done {
        let (store, key) = (reconciler.objects().0, &turn.key);
        let kind = &store.api.resource;
        let span = debug_span!("pass", kind = kind.kind, object = %key);
        let result = AssertUnwindSafe(reconciler.pass(key)).catch_unwind().instrument(span).await;
        let retry = |failures| Done::Unsettled(Due::after(backoff(self.flags.retry, failures), true));
        let (label, done) = match result.unwrap_or_else(|_| Err(anyhow::anyhow!("the pass panicked"))) {
            Ok(_) if store.get(key).is_none() => ("success", Done::Forget),
            Ok(Next::Sync) => ("success", Done::Settled(Due::after(self.flags.sync, false))),
            Ok(Next::After(wait)) => ("success", Done::Settled(Due::after(wait.min(self.flags.sync), true))),
            Ok(Next::Poll) => ("requeue", retry(turn.failures.min(3))),
            Err(error) if is_stale(&error) => ("requeue", retry(turn.failures)),
            Err(error) => {
                let error = describe(&error, None);
                // Lasting trouble is in the object's status and Events.
                match turn.failures {
                    0 => warn!(kind = kind.kind, object = %key, error, "Cannot reconcile"),
                    _ => debug!(kind = kind.kind, object = %key, error, "Cannot reconcile"),
                }
                ("error", retry(turn.failures))
            }
        };
        let gvk = format!("{}, Kind={}", kind.api_version, kind.kind);
        self.passes.get_or_create(&[("gvk", gvk), ("result", label.into())]).inc();
        done
    }

    /// Writes `status` if it is new, and then an Event if the condition `watched` has new trouble to tell.
    pub async fn report(&self, store: &Store, object: &Object, status: &Value, watched: &str) -> Result<()> {
        let old: Value = object.status()?;
        let Some(patch) = merge::diff(&old, status) else { return Ok(()) };
        match store.patch(object, serde_json::json!({"status": patch}), Write::Status).await {
            Err(error) if error.is_not_found() => return Ok(()),
            result => result?,
        };
        let trouble = |status: &Value| {
            let conditions = Conditions::deserialize(&status["conditions"]).ok()?;
            conditions.get(watched).filter(|it| it.status == "False")?.message.clone()
        };
        if let Some(message) = trouble(status).filter(|new| trouble(&old).as_ref() != Some(new)) {
            self.recorder.record(&store.api.resource, &object.meta, &Event::warning("CannotReconcile", message)).await;
        }
        Ok(())
    }
}

/// Whether the pass only worked from an old copy, which is nothing to report.
pub fn is_stale(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(ApiError::is_conflict)
}

/// Queues an object that has changed. The error that a failing one writes to its status does not cut its backoff short.
pub fn wake(queue: &Queue<Key>, Change { key, old, new }: &Change<'_>) {
    let edited = old.zip(*new).is_none_or(|(old, new)| new.is_edit_of(old));
    if old.zip(*new).is_some_and(|(old, new)| old.meta.generation != new.meta.generation) {
        queue.forgive(key);
    }
    if edited || !queue.is_failing(key) {
        let seen_before =
            |it: &Object| it.status().is_ok_and(|status: Value| status["observedGeneration"] == it.meta.generation);
        queue.push(key, Due::now(old.is_some() || !new.is_some_and(seen_before)));
    }
}
