//! Notices what a restore brings back without the provider having written it: credentials that carry our finalizer, and
//! usages that have no owner.

use std::{collections::BTreeSet, sync::Arc};

use longeron_kube::cluster::{Api, Filter, Key, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::inputs::Input;
use crate::family::Scope;

/// What has appeared since it was last taken.
#[derive(Default)]
pub(super) struct Strays {
    inputs: Mutex<BTreeSet<Input>>,
    usages: Mutex<Vec<(Scope, Key)>>,
    news: Notify,
}

impl Strays {
    /// A cache of the objects of `kind` that have `label`.
    pub(super) fn watch_inputs(
        self: &Arc<Self>,
        client: &kube::Client,
        kind: &'static str,
        label: String,
    ) -> Arc<Store> {
        let strays = self.clone();
        Store::new(Api::core(client, kind), Filter::HasLabel(label), move |change| {
            if change.new.is_some_and(|new| change.old.is_none_or(|old| old.meta.uid != new.meta.uid)) {
                strays.inputs.lock().insert(Input { kind, key: change.key.clone() });
                strays.news.notify_one();
            }
        })
    }

    /// A cache of usages.
    pub(super) fn watch_usages(self: &Arc<Self>, api: Api, scope: Scope) -> Arc<Store> {
        let strays = self.clone();
        Store::new(api, Filter::All, move |change| {
            if change.new.is_some_and(|new| new.meta.owner_references.is_empty()) {
                strays.keep_usage(scope, change.key.clone());
                strays.news.notify_one();
            }
        })
    }

    /// Waits until there may be something to take.
    pub(super) async fn appeared(&self) {
        self.news.notified().await;
    }

    /// Something has appeared that a stray may have been waiting for.
    pub(super) fn look_again(&self) {
        if !self.usages.lock().is_empty() {
            self.news.notify_one();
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

    /// Keeps a usage for the next look.
    pub(super) fn keep_usage(&self, scope: Scope, key: Key) {
        self.usages.lock().push((scope, key));
    }
}
