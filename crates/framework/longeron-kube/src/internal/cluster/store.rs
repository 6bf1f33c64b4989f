//! The cache of one kind.
//!
//! kube's reflector takes only what its watch reports. It cannot take in the reply to our own write, so the next
//! reconcile could read an older version and repeat that write.

use std::sync::Arc;

use futures::future::join_all;
use longeron_core::wire::Meta;
use serde::Serialize;

use super::{
    Api, ApiError, Filter, Key, Live, Object, Write,
    partition::{OnChange, Partition},
};

/// A change to the cache.
pub struct Change<'a> {
    pub key: &'a Key,
    pub old: Option<&'a Object>,
    /// `None` if the object is gone, or no longer passes the filter.
    pub new: Option<&'a Object>,
}

/// A cache that watches feed, and that also takes in the reply to each of our own requests.
///
/// So a read never predates our own write, and the watch's echo of that write is no change. An object that does not
/// pass the filter can be read and written through the store, but is not cached.
pub struct Store {
    pub api: Api,
    /// One for the whole cluster, or one for each namespace in order.
    partitions: Vec<Partition>,
}

impl Store {
    /// `on_change` runs under a lock, so that it sees an object's changes in order. It must not call back into the store.
    pub fn new(api: Api, filter: Filter, on_change: impl Fn(Change<'_>) + Send + Sync + 'static) -> Arc<Self> {
        let on_change: OnChange = Arc::new(on_change);
        let partitions =
            filter.split().into_iter().map(|it| Partition::new(api.clone(), it, on_change.clone())).collect();
        Arc::new(Self { api, partitions })
    }

    fn partition(&self, namespace: Option<&str>) -> Option<&Partition> {
        match &self.partitions[..] {
            [only] => only.filter.covers(namespace).then_some(only),
            all => all.binary_search_by(|it| it.filter.namespace().cmp(&namespace)).ok().map(|index| &all[index]),
        }
    }

    /// Lists and watches until dropped.
    pub async fn run(self: Arc<Self>) {
        join_all(self.partitions.iter().map(Partition::run)).await;
    }

    /// Caches the objects that are new until the full list has arrived, so that they need not wait for it. This is only
    /// an optimisation: it finds only recent objects, and gives up at the first error.
    pub async fn prefetch(&self, is_new: impl Fn(&Meta) -> bool + Sync) {
        let mut all = Vec::new();
        for partition in &self.partitions {
            all.push(partition.prefetch(&is_new));
        }
        join_all(all).await;
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.partition(key.namespace.as_deref())?.get(key)
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.partitions.iter().flat_map(Partition::all).collect()
    }

    /// Whether the namespace of `key` is watched.
    pub fn covers(&self, key: &Key) -> bool {
        self.partition(key.namespace.as_deref()).is_some()
    }

    /// Whether `object` passes the filter.
    pub fn admits(&self, object: &Object) -> bool {
        self.partition(object.meta.namespace.as_deref()).is_some_and(|it| it.filter.admits(object))
    }

    /// Whether the kind has been listed, or is known to have no CRD. Until then, an empty cache says nothing.
    pub fn is_complete(&self) -> bool {
        self.partitions.iter().all(Partition::is_complete)
    }

    /// Whether the process runs without a watch for `key`, because it may not list the kind there.
    pub fn is_forbidden(&self, key: &Key) -> bool {
        self.partition(key.namespace.as_deref()).is_some_and(Partition::is_forbidden)
    }

    /// Waits until the cache [is complete](Self::is_complete), or the process should get on with its other kinds: the
    /// kind has not been served for some time, or [is forbidden](Self::is_forbidden).
    pub async fn synced(&self) {
        for partition in &self.partitions {
            partition.synced().await;
        }
    }

    /// Reads the cache, and confirms a miss with the API server.
    pub async fn find(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.get(key) {
            Some(object) => Ok(Some(object)),
            None => self.refresh(key).await,
        }
    }

    /// Reads from the API server. An error, such as a 404 for the kind, leaves the cache as it is.
    pub async fn lookup(&self, key: &Key) -> Result<Live, ApiError> {
        match self.partition(key.namespace.as_deref()) {
            Some(partition) => partition.lookup(key).await,
            None => Ok(self.api.lookup(key).await?.map(Arc::new)),
        }
    }

    /// As [`lookup`](Self::lookup), for a caller that needs no evidence.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        self.lookup(key).await.map(Live::found)
    }

    /// Fails with a conflict unless the API server still has `seen`. Call it before a step that no write of the object
    /// guards.
    pub async fn confirm(&self, seen: &Object) -> Result<(), ApiError> {
        let live = self.refresh(&seen.key()).await?;
        live.filter(|live| live.meta.resource_version == seen.meta.resource_version)
            .map(drop)
            .ok_or_else(ApiError::stale)
    }

    pub async fn create(&self, key: &Key, body: impl Serialize) -> Result<Arc<Object>, ApiError> {
        Ok(self.offer(self.api.create(key, body, Write::Plain).await?))
    }

    pub async fn patch(&self, seen: &Object, body: impl Serialize, how: Write) -> Result<Arc<Object>, ApiError> {
        Ok(self.offer(self.api.patch(seen, body, how).await?))
    }

    /// Deletes the object if it is still as in `seen`, and returns what a finalizer or a grace period has left of it.
    pub async fn delete(&self, seen: &Object) -> Result<Option<Arc<Object>>, ApiError> {
        self.api.delete(seen).await?;
        self.refresh(&seen.key()).await
    }

    /// Caches an object that need not exist, or with `None` drops it. This is for a store that is never run.
    pub fn assume(&self, key: &Key, object: Option<Arc<Object>>) {
        self.partition(key.namespace.as_deref()).into_iter().for_each(|it| it.assume(key, object.clone()));
    }

    /// Has a store that is never run count as [complete](Self::is_complete).
    pub fn assume_complete(&self) {
        self.partitions.iter().for_each(Partition::assume_complete);
    }

    /// Caches a reply, unless the watch has already reported a later version.
    pub fn offer(&self, object: Object) -> Arc<Object> {
        match self.partition(object.meta.namespace.as_deref()) {
            Some(partition) => partition.offer(object),
            None => Arc::new(object),
        }
    }
}
