//! The binder that is running for each offer.

use std::{collections::HashMap, sync::Arc};

use longeron_kube::internal::{
    Lifecycle,
    cluster::Key,
    controller::Context,
    queue::{Due, Queue},
};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::claim::{self, Config};

pub(super) struct Binders {
    context: Arc<Context>,
    offers: Arc<Queue<Key>>,
    running: Mutex<HashMap<Key, Running>>,
}

struct Running {
    config: Arc<Config>,
    is_authorized: bool,
    lifecycle: Lifecycle,
    task: JoinHandle<()>,
}

impl Running {
    async fn stop(self) {
        self.lifecycle.stopping.cancel();
        // A panic has been logged where it happened.
        _ = self.task.await;
    }
}

impl Binders {
    pub(super) fn new(context: &Arc<Context>, offers: &Arc<Queue<Key>>) -> Self {
        Self { context: context.clone(), offers: offers.clone(), running: Mutex::default() }
    }

    /// Starts, replaces or stops the offer's binder. The old one finishes its reconciles first.
    ///
    /// A binder that gains its permissions is replaced too, since it would otherwise first wait out its backoff.
    pub(super) async fn set(&self, offer: &Key, config: Option<Config>, is_authorized: bool) {
        let is_current = |it: &Running| Some(&*it.config) == config.as_ref() && it.is_authorized == is_authorized;
        if self.running.lock().get(offer).is_some_and(is_current) {
            return;
        }
        self.stop(offer).await;
        let Some(config) = config else { return };
        let (offers, key, lifecycle) = (self.offers.clone(), offer.clone(), self.context.lifecycle.child());
        let (config, recheck_offer) = (Arc::new(config), move || offers.push(&key, Due::now(true)));
        let task = tokio::spawn(claim::run(self.context.clone(), config.clone(), lifecycle.clone(), recheck_offer));
        self.running.lock().insert(offer.clone(), Running { config, is_authorized, lifecycle, task });
    }

    pub(super) async fn stop(&self, offer: &Key) {
        let old = self.running.lock().remove(offer);
        if let Some(old) = old {
            old.stop().await;
        }
    }

    pub(super) async fn stop_all(&self) {
        let running = std::mem::take(&mut *self.running.lock());
        futures::future::join_all(running.into_values().map(Running::stop)).await;
    }
}
