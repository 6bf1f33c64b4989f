//! Notices usages that have no owner, which only a restore brings about.

use std::sync::Arc;

use longeron_kube::internal::cluster::{Api, Filter, Key, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::family::Scope;

/// The usages that have appeared since they were last taken.
#[derive(Default)]
pub(super) struct Restored {
    usages: Mutex<Vec<(Scope, Key)>>,
    changed: Notify,
}

impl Restored {
    /// A cache of usages.
    pub(super) fn watch_usages(self: &Arc<Self>, api: Api, filter: Filter, scope: Scope) -> Arc<Store> {
        let restored = self.clone();
        Store::new(api, filter, move |change| {
            if change.new.is_some_and(|new| new.meta.owner_references.is_empty()) {
                restored.keep_usage(scope, change.key.clone());
                restored.changed.notify_one();
            }
        })
    }

    /// Waits until a usage may have appeared.
    pub(super) async fn appeared(&self) {
        self.changed.notified().await;
    }

    /// Has the usages without an owner checked again, because a config has appeared that may own them.
    pub(super) fn recheck_usages(&self) {
        if !self.usages.lock().is_empty() {
            self.changed.notify_one();
        }
    }

    pub(super) fn take_usages(&self) -> Vec<(Scope, Key)> {
        std::mem::take(&mut self.usages.lock())
    }

    /// Keeps a usage to be checked again.
    pub(super) fn keep_usage(&self, scope: Scope, key: Key) {
        self.usages.lock().push((scope, key));
    }
}
