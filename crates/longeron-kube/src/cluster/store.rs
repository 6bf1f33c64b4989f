use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Api, ApiError, Key, Object, Write};

/// Which objects of a kind are cached.
#[derive(Clone, Debug)]
pub enum Filter {
    All,
    /// Those with this label and value.
    Label(&'static str, String),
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
            Self::Named(key) => ("fieldSelector", format!("metadata.name={}", key.name)),
        }
    }

    fn admits(&self, object: &Object) -> bool {
        if let Self::Label(label, value) = self { object.meta.labels.get(label) == Some(value) } else { true }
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

    /// Waits until the kind has been listed, or is known not to be installed.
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

    /// Reads from the API server.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        let before = self.get(key);
        let live = self.api.get(key).await?.map(Arc::new);
        let mut cache = self.cache.lock();
        match (before, &live) {
            // Whatever the versions say, which go backwards when etcd is restored.
            (Some(before), _) if cache.objects.get(key).is_some_and(|now| Arc::ptr_eq(now, &before)) => {
                self.set(&mut cache, key, live.clone());
            }
            (_, Some(live)) => self.offer_to(&mut cache, live.clone()),
            _ => {}
        }
        Ok(live)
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
        if object.version() > cache.watched {
            self.advance(cache, &object.key(), object.version(), Some(object));
        }
    }

    /// An item of a list.
    pub(super) fn listed(&self, object: Object) {
        self.advance(&mut self.cache.lock(), &object.key(), object.version(), Some(Arc::new(object)));
    }

    /// The end of a list taken at `version`, which held `keys`.
    pub(super) fn list_ended(&self, keys: &HashSet<Key>, version: u64) {
        let mut cache = self.cache.lock();
        let missing: Vec<_> = cache.objects.keys().filter(|key| !keys.contains(key)).cloned().collect();
        for key in missing {
            self.advance(&mut cache, &key, version, None);
        }
        cache.watched = version;
        self.settled.send_replace(true);
    }

    /// An event of the watch.
    pub(super) fn watched(&self, object: Object, exists: bool) {
        let (mut cache, key, version) = (self.cache.lock(), object.key(), object.version());
        cache.watched = version;
        // The echo of our own write. If the two differ, it is the watch that has an old schema.
        if exists && version != 0 && cache.objects.get(&key).is_some_and(|cached| cached.version() == version) {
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
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    fn object(version: u64) -> Object {
        Object::parse(&format!(r#"{{"metadata": {{"name": "a", "resourceVersion": "{version}"}}}}"#)).unwrap()
    }

    fn store() -> (Arc<Store>, impl Fn() -> (Option<u64>, usize)) {
        let client = kube::Client::try_from(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let changes = Arc::new(AtomicUsize::new(0));
        let counter = changes.clone();
        let store = Store::new(Api::core(&client, "Secret"), Filter::All, move |_| _ = counter.fetch_add(1, Relaxed));
        (store.clone(), move || (store.get(&Key::new(None, "a")).map(|it| it.version()), changes.load(Relaxed)))
    }

    #[tokio::test]
    async fn a_lagging_watch_neither_undoes_nor_repeats_our_write() {
        let (store, state) = store();
        store.offer(object(5));
        store.list_ended(&HashSet::new(), 2);
        store.watched(object(3), false);
        store.watched(object(4), true);
        store.watched(object(5), true);
        assert_eq!(state(), (Some(5), 1));
    }

    #[tokio::test]
    async fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let (store, state) = store();
        store.watched(object(5), true);
        store.watched(object(6), false);
        store.offer(object(5));
        assert_eq!(state(), (None, 2));
    }

    #[tokio::test]
    async fn a_new_list_restores_a_field_that_an_old_watch_pruned() {
        let (store, state) = store();
        store.watched(object(5), true);
        store.listed(
            Object::parse(r#"{"metadata": {"name": "a", "resourceVersion": "5"}, "spec": {"new": 1}}"#).unwrap(),
        );
        store.watched(object(5), true);
        assert_eq!((state(), store.all()[0].spec_text()), ((Some(5), 2), r#"{"new": 1}"#));
    }

    #[tokio::test]
    async fn a_new_list_drops_what_was_deleted_meanwhile() {
        let (store, state) = store();
        store.listed(object(5));
        store.list_ended(&HashSet::new(), 9);
        assert_eq!(state(), (None, 2));
    }
}
