//! Queues an object when another that it has read changes, without caching that other object.
//!
//! One watch on a kind's metadata serves any number of dependents and keeps nothing, where a cache of all Secrets would
//! grow with the cluster and a watch for each would need a connection for each.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{
    Api, ApiError, Filter, Index, Key, Object,
    watch::{Handler, list_and_watch},
};
use crate::internal::queue::{Due, Queue};

/// The watch on one kind.
pub struct DependencyWatch {
    pub api: Api,
    metadata: Api,
    dependents: Mutex<Vec<Dependents>>,
}

/// The dependents in one queue. They are forgotten when the queue is dropped.
struct Dependents {
    queue: Weak<Queue<Key>>,
    targets: HashMap<Key, BTreeSet<Key>>,
    index: Index,
}

impl DependencyWatch {
    pub fn new(api: Api) -> Arc<Self> {
        Arc::new(Self { metadata: api.clone().metadata_only(), api, dependents: Mutex::default() })
    }

    /// Watches until dropped.
    pub async fn run(self: Arc<Self>) {
        list_and_watch(&*self).await;
    }

    /// Reads `target`, and from now on queues `dependent` whenever it changes.
    pub async fn read(
        &self,
        queue: &Arc<Queue<Key>>,
        dependent: &Key,
        target: &Key,
    ) -> Result<Option<Object>, ApiError> {
        self.edit(queue, |all| {
            all.targets.entry(dependent.clone()).or_default().insert(target.clone());
            all.index.update(dependent, None, Some(target));
        });
        self.api.get(target).await
    }

    /// Forgets what `dependent` has read. Call it at the start of each reconcile.
    pub fn clear(&self, queue: &Arc<Queue<Key>>, dependent: &Key) {
        self.edit(queue, |all| all.index.update(dependent, &all.targets.remove(dependent).unwrap_or_default(), None));
    }

    fn edit(&self, queue: &Arc<Queue<Key>>, edit: impl FnOnce(&mut Dependents)) {
        let (mut dependents, queue) = (self.dependents.lock(), Arc::downgrade(queue));
        dependents.retain(|it| it.queue.strong_count() > 0);
        let place = dependents.iter().position(|it| it.queue.ptr_eq(&queue)).unwrap_or_else(|| {
            dependents.push(Dependents { queue, targets: HashMap::new(), index: Index::default() });
            dependents.len() - 1
        });
        edit(&mut dependents[place]);
    }

    fn enqueue(&self, urgent: bool, which: impl Fn(&Dependents) -> Vec<Key>) {
        for dependents in self.dependents.lock().iter() {
            if let Some(queue) = dependents.queue.upgrade() {
                which(dependents).iter().for_each(|key| queue.push(key, Due::now(urgent)));
            }
        }
    }
}

impl Handler for DependencyWatch {
    fn source(&self) -> (&Api, &Filter) {
        (&self.metadata, &Filter::All)
    }

    /// Anything may have changed since the last watch ended.
    async fn list(&self) -> Result<String, ApiError> {
        let page = self.metadata.page(None, &Filter::All.selector(), 1, None).await?;
        self.enqueue(false, |all| all.targets.keys().cloned().collect());
        Ok(page.version)
    }

    fn on_event(&self, object: Object, _: bool) {
        self.enqueue(true, |all| all.index.referrers(&object.key()));
    }

    fn on_crd_missing(&self) {}

    fn on_not_served(&self) {}
}
