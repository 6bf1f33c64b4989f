use longeron_core::wire::Uid;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Api, ApiError, Key, Live, Object, Write};

/// Which objects of a kind are cached.
#[derive(Clone, Debug)]
pub enum Filter {
    All,
    /// Those with this label and value.
    Label(&'static str, String),
    /// Those with this label, whatever its value.
    HasLabel(String),
    Named(Key),
}

impl Filter {
    pub(super) fn namespace(&self) -> Option<&str> {
        if let Self::Named(key) = self { key.namespace.as_deref() } else { None }
    }

    pub(super) fn selector(&self) -> (&'static str, String) {
        match self {
            Self::All => ("labelSelector", String::new()),
            Self::Label(label, value) => ("labelSelector", format!("{label}={value}")),
            Self::HasLabel(label) => ("labelSelector", label.clone()),
            Self::Named(key) => ("fieldSelector", format!("metadata.name={}", key.name)),
        }
    }

    fn admits(&self, object: &Object) -> bool {
        match self {
            Self::Label(label, value) => object.meta.labels.get(label) == Some(value),
            Self::HasLabel(label) => object.meta.labels.get(label).is_some(),
            Self::All | Self::Named(_) => true,
        }
    }
}

/// A change to the cache.
pub struct Change<'a> {
    pub key: &'a Key,
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
}

/// A cache that a watch feeds, and that also takes in the reply to each of our own requests.
///
/// So a read never predates our own write, and the watch's echo of that write is no change.
pub struct Store {
    pub api: Api,
    pub(super) filter: Filter,
    cache: Mutex<Cache>,
    settled: watch::Sender<bool>,
    /// Runs under the cache's lock, so that it sees changes in order. It must not call back into the store.
    on_change: Box<dyn Fn(Change<'_>) + Send + Sync>,
}

#[derive(Default)]
struct Cache {
    objects: HashMap<Key, Arc<Object>>,
    /// The watch has reported everything up to this version.
    watched: u64,
    /// Whether the kind has been listed, or is known to have no CRD.
    is_complete: bool,
    /// The UIDs of objects that a reply showed to be gone, and when, until the watch says so too. A miss has no version
    /// to compare.
    gone: HashMap<Uid, Instant>,
}

impl Store {
    pub fn new(api: Api, filter: Filter, on_change: impl Fn(Change<'_>) + Send + Sync + 'static) -> Arc<Self> {
        let (cache, settled) = (Mutex::default(), watch::Sender::new(false));
        Arc::new(Self { api, filter, cache, settled, on_change: Box::new(on_change) })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.cache.lock().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.cache.lock().objects.values().cloned().collect()
    }

    /// Whether the kind has been listed, or is known to have no CRD. Until then, an empty cache says nothing.
    pub fn is_complete(&self) -> bool {
        self.cache.lock().is_complete
    }

    /// Waits until the cache [is complete](Self::is_complete), or the kind has not been served for so long that the
    /// process should get on with its other kinds.
    pub async fn settled(&self) {
        // The sender lives as long as `self`.
        let _ = self.settled.subscribe().wait_for(|settled| *settled).await;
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
        let (asked, before) = (Instant::now(), self.get(key));
        let live = self.api.lookup(key).await?.map(Arc::new);
        self.read(key, asked, before, live.clone().found());
        Ok(live)
    }

    /// As [`lookup`](Self::lookup), for a caller that needs no evidence.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        self.lookup(key).await.map(Live::found)
    }

    /// Takes in the reply to a read, which was sent at `asked`, when the cache held `before`.
    fn read(&self, key: &Key, asked: Instant, before: Option<Arc<Object>>, live: Option<Arc<Object>>) {
        let mut cache = self.cache.lock();
        // The object is back under the same UID, as after a restore of etcd.
        if let Some(live) = &live
            && cache.gone.get(&live.meta.uid).is_some_and(|since| *since <= asked)
        {
            cache.gone.remove(&live.meta.uid);
            return self.advance(&mut cache, key, live.version(), Some(live.clone()));
        }
        let is_gone = |object: &Object| live.as_ref().is_none_or(|live| live.meta.uid != object.meta.uid);
        match before.zip(cache.objects.get(key).cloned()) {
            Some((before, now)) if before.meta.uid == now.meta.uid && is_gone(&now) => {
                cache.gone.insert(now.meta.uid.clone(), Instant::now());
                self.set(&mut cache, key, live);
            }
            // Whatever the versions say, which go backwards when etcd is restored.
            Some((before, now)) if Arc::ptr_eq(&before, &now) => self.set(&mut cache, key, live),
            _ => live.into_iter().for_each(|live| self.offer_to(&mut cache, live)),
        }
    }

    /// Fails with a conflict unless `seen` is what the API server holds. A step that no write guards comes after this.
    pub async fn confirm(&self, seen: &Object) -> Result<(), ApiError> {
        let live = self.refresh(&seen.key()).await?;
        live.filter(|live| live.meta.resource_version == seen.meta.resource_version)
            .map(drop)
            .ok_or_else(ApiError::stale)
    }

    /// Adds or removes a finalizer.
    pub async fn hold(&self, seen: &Object, finalizer: &str, held: bool) -> Result<Arc<Object>, ApiError> {
        let finalizers = seen.meta.finalizers_with(finalizer, held);
        self.patch(seen, json!({"metadata": {"finalizers": finalizers}}), Write::Plain).await
    }

    pub async fn create(&self, key: &Key, body: Value) -> Result<Arc<Object>, ApiError> {
        Ok(self.offer(self.api.create(key, body, Write::Plain).await?))
    }

    pub async fn patch(&self, seen: &Object, body: Value, how: Write) -> Result<Arc<Object>, ApiError> {
        Ok(self.offer(self.api.patch(seen, body, how).await?))
    }

    /// Deletes the object if it is still as in `seen`, and returns what a finalizer or a grace period has left of it.
    pub async fn delete(&self, seen: &Object) -> Result<Option<Arc<Object>>, ApiError> {
        self.api.delete(seen).await?;
        self.refresh(&seen.key()).await
    }

    /// Takes in a reply, unless the watch has already passed it.
    pub fn offer(&self, object: Object) -> Arc<Object> {
        let object = Arc::new(object);
        self.offer_to(&mut self.cache.lock(), object.clone());
        object
    }

    fn offer_to(&self, cache: &mut Cache, object: Arc<Object>) {
        let (key, version) = (object.key(), object.version());
        if version <= cache.watched || cache.gone.contains_key(&object.meta.uid) {
            return;
        }
        if let Some(old) = cache.objects.get(&key)
            && old.meta.uid != object.meta.uid
            && old.version() < version
        {
            cache.gone.insert(old.meta.uid.clone(), Instant::now());
        }
        self.advance(cache, &key, version, Some(object));
    }

    /// A list is about to be asked for. The watch that follows it will not report what has gone already.
    pub(super) fn list_begins(&self) {
        self.cache.lock().gone.clear();
    }

    /// An item of a list.
    pub(super) fn listed(&self, object: Object) {
        let mut cache = self.cache.lock();
        if !cache.gone.contains_key(&object.meta.uid) {
            self.advance(&mut cache, &object.key(), object.version(), Some(Arc::new(object)));
        }
    }

    /// The end of a list taken at `version`, which held `keys`.
    pub(super) fn list_ended(&self, keys: &HashSet<Key>, version: u64) {
        let mut cache = self.cache.lock();
        let missing: Vec<_> = cache.objects.keys().filter(|key| !keys.contains(key)).cloned().collect();
        for key in missing {
            self.advance(&mut cache, &key, version, None);
        }
        (cache.watched, cache.is_complete) = (version, true);
        self.settle();
    }

    /// Ends the wait for the first list.
    pub(super) fn settle(&self) {
        self.settled.send_replace(true);
    }

    /// An event of the watch.
    pub(super) fn watched(&self, object: Object, exists: bool) {
        let (mut cache, key, version) = (self.cache.lock(), object.key(), object.version());
        cache.watched = version;
        // The echo of our own write. If the two differ, it is the watch that has an old schema.
        let is_echo = version != 0 && cache.objects.get(&key).is_some_and(|cached| cached.version() == version);
        if !exists {
            cache.gone.remove(&object.meta.uid);
        } else if is_echo || cache.gone.contains_key(&object.meta.uid) {
            return;
        }
        self.advance(&mut cache, &key, version, exists.then(|| Arc::new(object)));
    }

    fn advance(&self, cache: &mut Cache, key: &Key, version: u64, new: Option<Arc<Object>>) {
        if version == 0 || cache.objects.get(key).is_none_or(|cached| cached.version() <= version) {
            self.set(cache, key, new);
        }
    }

    fn set(&self, cache: &mut Cache, key: &Key, new: Option<Arc<Object>>) {
        let new = new.filter(|object| self.filter.admits(object));
        let old = cache.objects.get(key);
        if old.zip(new.as_ref()).map_or(old.is_none() && new.is_none(), |(old, new)| old.is_same_as(new)) {
            return;
        }
        (self.on_change)(Change { key, old: old.map(Arc::as_ref), new: new.as_deref() });
        match new {
            Some(new) => cache.objects.insert(key.clone(), new),
            None => cache.objects.remove(key),
        };
    }
}

#[cfg(test)]
mod tests;
