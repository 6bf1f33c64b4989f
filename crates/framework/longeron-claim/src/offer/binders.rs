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

use crate::claim::{Binder, Shape};

pub(super) struct Binders {
    context: Arc<Context>,
    offers: Arc<Queue<Key>>,
    running: Mutex<HashMap<Key, Running>>,
}

struct Running {
    shape: Arc<Shape>,
    has_rights: bool,
    term: Lifecycle,
    task: JoinHandle<()>,
}

impl Running {
    async fn stop(self) {
        self.term.stopping.cancel();
        // A panic has been logged where it happened.
        _ = self.task.await;
    }
}

impl Binders {
    pub(super) fn new(context: &Arc<Context>, offers: &Arc<Queue<Key>>) -> Self {
        Self { context: context.clone(), offers: offers.clone(), running: Mutex::default() }
    }

    /// Starts, replaces or stops the offer's binder. The old one finishes its passes first.
    ///
    /// One that gains its rights is replaced too, since it would otherwise first wait out its backoff.
    pub(super) async fn set(&self, offer: &Key, shape: Option<Shape>, has_rights: bool) {
        let is_current = |it: &Running| Some(&*it.shape) == shape.as_ref() && it.has_rights == has_rights;
        if self.running.lock().get(offer).is_some_and(is_current) {
            return;
        }
        self.stop(offer).await;
        let Some(shape) = shape else { return };
        let (offers, key, term) = (self.offers.clone(), offer.clone(), self.context.lifecycle.child());
        let binder = Binder::new(&self.context, shape, move || offers.push(&key, Due::now(true)));
        let (shape, task) = (binder.shape.clone(), tokio::spawn(binder.run(term.clone())));
        self.running.lock().insert(offer.clone(), Running { shape, has_rights, term, task });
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
