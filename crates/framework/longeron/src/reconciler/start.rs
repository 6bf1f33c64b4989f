//! Lets new objects go ahead while the caches fill, which takes seconds when there are thousands.
//!
//! Rivals for an import and the owners of Secrets are found in the caches, so all else waits for them.

use std::time::Duration;

use longeron_kube::{
    cluster::Key,
    queue::{Done, Due, Turn},
};
use parking_lot::Mutex;

use super::Controller;
use crate::crd::RECORDED_NAME;

/// Passes that were put off until the caches are full, and whether each is urgent. `None` once they are.
pub(super) struct WaitingRoom(Mutex<Option<Vec<(Key, bool)>>>);

impl WaitingRoom {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.lock().is_some()
    }

    pub(super) fn admit(&self, turn: &Turn<Key>) -> Done {
        let admitted = self.0.lock().as_mut().map(|waiting| waiting.push((turn.key.clone(), turn.urgent)));
        Done::Postponed(Due::after(admitted.map_or(Duration::ZERO, |()| Duration::MAX), turn.urgent))
    }
}

impl Controller {
    /// Looks out for new objects until the caches are `filled`, then calls those that waited.
    pub(super) async fn start(&self, filled: impl Future<Output = ()>) {
        let unrecorded = format!("{RECORDED_NAME}=");
        tokio::join!(self.store.run_ahead(&unrecorded), filled);
        let waiting = self.waiting.0.lock().take();
        for (key, urgent) in waiting.into_iter().flatten() {
            self.kind.queue.push(&key, Due::now(urgent));
        }
    }
}
