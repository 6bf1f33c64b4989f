//! Queues an object when another that it has read changes, without caching that other object.
//!
//! One watch on a kind's metadata serves any number of dependents and keeps nothing, where a cache of all Secrets would
//! grow with the cluster and a watch for each would need a connection for each.
//!
//! A share that lists its namespaces may have only Roles, so it has a watch for each namespace that it has read from.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinSet};

use super::{
    Api, ApiError, Filter, Index, Key, Object, is_name,
    watch::{Handler, list_and_watch},
};
use crate::internal::{
    queue::{Due, Queue},
    share::Share,
};

/// The watch on one kind.
pub struct DependencyWatch {
    pub api: Api,
    metadata: Api,
    dependents: Mutex<Vec<Dependents>>,
    /// The namespaces to watch, where `None` is the whole cluster.
    namespaces: watch::Sender<BTreeSet<Option<Arc<str>>>>,
    is_by_namespace: bool,
    is_optional: bool,
}

/// The dependents in one queue. They are forgotten when the queue is dropped.
struct Dependents {
    queue: Weak<Queue<Key>>,
    targets: HashMap<Key, BTreeSet<Key>>,
    index: Index,
}

impl DependencyWatch {
    pub fn new(api: Api, share: &Share) -> Arc<Self> {
        Self::build(api, share, false)
    }

    /// A watch that is done without for as long as the process has no right to it.
    pub fn optional(api: Api, share: &Share) -> Arc<Self> {
        Self::build(api, share, true)
    }

    fn build(api: Api, share: &Share, is_optional: bool) -> Arc<Self> {
        let is_by_namespace = share.namespaces().listed().is_some();
        let namespaces = watch::Sender::new((!is_by_namespace).then_some(None).into_iter().collect());
        let metadata = api.clone().metadata_only();
        Arc::new(Self { metadata, api, dependents: Mutex::default(), namespaces, is_by_namespace, is_optional })
    }

    /// Watches until dropped.
    pub async fn run(self: Arc<Self>) {
        let (mut wanted, mut started, mut watches) = (self.namespaces.subscribe(), BTreeSet::new(), JoinSet::new());
        loop {
            let namespaces = wanted.borrow_and_update().clone();
            for namespace in namespaces.difference(&started) {
                let filter = match namespace {
                    Some(namespace) => Filter::All.in_namespace(namespace),
                    None if self.is_by_namespace => Filter::All.optional(),
                    None => Filter::All,
                };
                let filter = if self.is_optional { filter.optional() } else { filter };
                let watch = Watch { of: self.clone(), filter };
                watches.spawn(async move { list_and_watch(&watch).await });
            }
            started = namespaces;
            // The sender lives as long as `self`.
            _ = wanted.changed().await;
        }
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
        if self.is_by_namespace && target.namespace.as_deref().is_none_or(is_name) {
            self.namespaces.send_if_modified(|all| all.insert(target.namespace.clone()));
        }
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

struct Watch {
    of: Arc<DependencyWatch>,
    filter: Filter,
}

impl Handler for Watch {
    fn source(&self) -> (&Api, &Filter) {
        (&self.of.metadata, &self.filter)
    }

    /// Anything may have changed since the last watch ended.
    async fn list(&self) -> Result<String, ApiError> {
        let page = self.of.metadata.page(self.filter.namespace(), &self.filter.selector(), 1, None).await?;
        let is_covered = |targets: &BTreeSet<Key>| targets.iter().any(|it| self.filter.covers(it.namespace.as_deref()));
        self.of.enqueue(false, |all| all.targets.iter().filter(|it| is_covered(it.1)).map(|it| it.0.clone()).collect());
        Ok(page.version)
    }

    fn on_event(&self, object: Object, _: bool) {
        self.of.enqueue(true, |all| all.index.referrers(&object.key()));
    }

    fn on_crd_missing(&self) {}

    fn on_not_served(&self) {}
}
