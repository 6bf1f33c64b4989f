//! Binds the claims of one offer.

mod binding;
mod caches;
mod config;
mod defaults;
mod evidence;
mod propagate;
mod reconcile;
mod status;

use std::sync::Arc;

use anyhow::Result;
pub(crate) use config::{Config, Mode, SELECTION, SPEC_MACHINERY, STATUS_MACHINERY};
use longeron_kube::internal::{
    Lifecycle,
    cluster::{ApiError, Key, Store},
    controller::{Context, Next, Reconciler},
    queue::Queue,
    runtime::with_caches,
};

use self::caches::Caches;

/// Binds the claims of one offer until `lifecycle` stops. It calls `on_forbidden` when a request is refused with a 403.
pub(crate) async fn run(
    context: Arc<Context>,
    config: Arc<Config>,
    lifecycle: Lifecycle,
    on_forbidden: impl Fn() + Send + Sync + 'static,
) {
    let queue = context.queue();
    let caches = Caches::new(&context.client, &context.flags.share, config, &queue);
    let stores = [caches.claims.clone(), caches.composites.clone()];
    let binder = Arc::new(Binder { context: context.clone(), queue, caches, on_forbidden });
    with_caches(&lifecycle, &stores, context.reconcile(&lifecycle, binder)).await;
}

struct Binder<F> {
    context: Arc<Context>,
    queue: Arc<Queue<Key>>,
    caches: Caches,
    on_forbidden: F,
}

impl<F: Fn() + Send + Sync + 'static> Reconciler for Binder<F> {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.caches.claims, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let result = reconcile::run(&self.context, &self.queue, &self.caches, key).await;
        let is_forbidden = |error: &anyhow::Error| error.downcast_ref().is_some_and(ApiError::is_forbidden);
        if result.as_ref().is_err_and(is_forbidden) && !self.queue.is_failing(key) {
            (self.on_forbidden)();
        }
        result
    }
}
