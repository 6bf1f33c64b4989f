//! Defers reconciles until the caches have synced, which takes seconds when there are thousands of objects.
//!
//! Other claims to an external name, and the owners of Secrets, are found in the caches. Only a new object needs
//! neither, so only a new object is reconciled before then.

use std::time::Duration;

use longeron_kube::internal::{
    cluster::Key,
    queue::{Due, Queue, WorkItem},
};
use parking_lot::Mutex;

/// The deferred keys, and whether each is urgent. `None` once the caches have synced.
pub(super) struct Deferred(Mutex<Option<Vec<(Key, bool)>>>);

impl Deferred {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Defers `item`, and returns when to requeue it: never, or now if the caches have just synced.
    pub(super) fn add(&self, item: &WorkItem<Key>) -> Due {
        let added = self.0.lock().as_mut().map(|waiting| waiting.push((item.key.clone(), item.urgent)));
        Due::after(added.map_or(Duration::ZERO, |()| Duration::MAX), item.urgent)
    }

    /// Queues the deferred keys, now that the caches have synced.
    pub(super) fn release(&self, queue: &Queue<Key>) {
        let waiting = self.0.lock().take();
        waiting.into_iter().flatten().for_each(|(key, urgent)| queue.push(&key, Due::now(urgent)));
    }
}
