//! Notices what a restore brings back without the provider having written it: credentials that carry our finalizer, and
//! usages that have no owner.

use std::{collections::BTreeSet, sync::Arc};

use longeron_kube::internal::cluster::{Api, Filter, Key, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::inputs::Input;
use crate::family::Scope;

/// The inputs and usages that have appeared since they were last taken.
#[derive(Default)]
pub(super) struct Restored {
    inputs: Mutex<BTreeSet<Input>>,
    usages: Mutex<Vec<(Scope, Key)>>,
    changed: Notify,
}

impl Restored {
    /// A cache of the objects of `kind` that have `label`.
    pub(super) fn watch_inputs(
        self: &Arc<Self>,
        client: &kube::Client,
        kind: &'static str,
        label: String,
    ) -> Arc<Store> {
        let restored = self.clone();
        Store::new(Api::core(client, kind), Filter::HasLabel(label), move |change| {
            if change.new.is_some_and(|new| change.old.is_none_or(|old| old.meta.uid != new.meta.uid)) {
                restored.inputs.lock().insert(Input { kind, key: change.key.clone() });
                restored.changed.notify_one();
            }
        })
    }

    /// A cache of usages.
    pub(super) fn watch_usages(self: &Arc<Self>, api: Api, scope: Scope) -> Arc<Store> {
        let restored = self.clone();
        Store::new(api, Filter::All, move |change| {
            if change.new.is_some_and(|new| new.meta.owner_references.is_empty()) {
                restored.keep_usage(scope, change.key.clone());
                restored.changed.notify_one();
            }
        })
    }

    /// Waits until an input or a usage may have appeared.
    pub(super) async fn appeared(&self) {
        self.changed.notified().await;
    }

    /// Has the usages without an owner checked again, because a config has appeared that may own them.
    pub(super) fn recheck_usages(&self) {
        if !self.usages.lock().is_empty() {
            self.changed.notify_one();
        }
    }

    /// Drops the inputs that are `known`, and says whether none is left.
    pub(super) fn forget_inputs(&self, known: &BTreeSet<Input>) -> bool {
        let mut inputs = self.inputs.lock();
        inputs.retain(|input| !known.contains(input));
        inputs.is_empty()
    }

    pub(super) fn take_inputs(&self) -> BTreeSet<Input> {
        std::mem::take(&mut self.inputs.lock())
    }

    pub(super) fn take_usages(&self) -> Vec<(Scope, Key)> {
        std::mem::take(&mut self.usages.lock())
    }

    /// Keeps a usage to be checked again.
    pub(super) fn keep_usage(&self, scope: Scope, key: Key) {
        self.usages.lock().push((scope, key));
    }
}
