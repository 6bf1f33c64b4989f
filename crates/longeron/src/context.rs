use std::{hash::Hash, sync::Arc};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Options,
    cluster::{events::Recorder, lease::Mandate},
    directory::Directory,
    family::Family,
    metrics::Metrics,
    queue::{Queue, Turn},
};

/// What every controller of a running provider shares.
pub(crate) struct Context {
    pub(crate) client: kube::Client,
    pub(crate) family: Family,
    pub(crate) options: Options,
    pub(crate) directory: Arc<Directory>,
    pub(crate) recorder: Recorder,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) mandate: Mandate,
    /// Cancelled when no new work may begin.
    pub(crate) stopping: CancellationToken,
}

impl Context {
    /// Runs a task for each turn until the provider stops, then waits for those that are running.
    pub(crate) async fn work<K, F>(&self, queue: &Queue<K>, pass: impl Fn(Turn<K>) -> F)
    where
        K: Clone + Ord + Hash,
        F: Future<Output = ()> + Send + 'static,
    {
        let passes = TaskTracker::new();
        while let Some(turn) = self.stopping.run_until_cancelled(queue.next()).await
            && self.mandate.is_valid()
        {
            passes.spawn(pass(turn));
        }
        passes.close();
        passes.wait().await;
    }
}
