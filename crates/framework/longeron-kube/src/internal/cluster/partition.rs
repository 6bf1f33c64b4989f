//! The part of a [`Store`](super::Store) that one watch feeds. Versions are compared only within a partition, since
//! each watch lags by its own amount.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use longeron_core::wire::{Meta, Uid};
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::debug;

use super::{
    Api, ApiError, Change, Filter, Key, Live, Object,
    api::{PAGE, is_name},
    object::version,
    pager::Pager,
    prefetch,
    watch::{Handler, list_and_watch},
};

pub(super) type OnChange = Arc<dyn Fn(Change<'_>) + Send + Sync>;

pub(super) struct Partition {
    pub(super) api: Api,
    pub(super) filter: Filter,
    cache: Mutex<Cache>,
    synced: watch::Sender<bool>,
    /// The page size for the next list, if the last one showed that it must be larger than usual.
    page_size: Mutex<Option<u32>>,
    /// Runs under the cache's lock, so that it sees changes in order. It must not call back into the store.
    on_change: OnChange,
}

#[derive(Default)]
struct Cache {
    objects: HashMap<Key, Arc<Object>>,
    /// The watch has reported everything up to this version.
    watched: u64,
    /// Whether the kind has been listed, or is known to have no CRD.
    is_complete: bool,
    /// Whether the last list was refused for lack of rights, and the process has gone on without it.
    is_forbidden: bool,
    /// The UIDs of objects that a reply showed to be gone, and when. Each stays until the watch reports the deletion
    /// too, because a 404 has no version that a late event could be compared with.
    gone: HashMap<Uid, Instant>,
}

/// A list in progress. It replaces whatever was cached before it began, even with lower versions.
#[derive(Default)]
struct Listing {
    /// The version of its first page.
    version: u64,
    /// The versions of objects that were cached before the list began, and yet are newer than it. Only a restore of
    /// etcd leaves any.
    lost: HashMap<Key, u64>,
    keys: HashSet<Key>,
}

impl Listing {
    /// Whether the list is more recent than `cached`, which may be the reply to a request made since the list began.
    fn supersedes(&self, key: &Key, cached: &Object) -> bool {
        cached.version() <= self.version || self.lost.get(key) == Some(&cached.version())
    }
}

impl Partition {
    pub(super) fn new(api: Api, filter: Filter, on_change: OnChange) -> Self {
        let (cache, synced) = (Mutex::default(), watch::Sender::new(false));
        Self { api, filter, cache, synced, page_size: Mutex::default(), on_change }
    }

    pub(super) async fn run(&self) {
        // An invalid name cannot be watched. The GET of that name reports the error.
        if !matches!(&self.filter, Filter::Named(key) if !is_name(&key.name)) {
            list_and_watch(self).await;
        }
    }

    pub(super) async fn prefetch(&self, is_new: impl Fn(&Meta) -> bool + Sync) {
        tokio::select! {
            biased;
            () = self.synced() => {}
            Err(error) = prefetch::run(self, is_new) => {
                debug!(resource = self.api.name(), %error, "Cannot look ahead of the list");
            }
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.cache.lock().objects.get(key).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Object>> {
        self.cache.lock().objects.values().cloned().collect()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.cache.lock().is_complete
    }

    pub(super) fn is_forbidden(&self) -> bool {
        self.cache.lock().is_forbidden
    }

    pub(super) async fn synced(&self) {
        // The sender lives as long as `self`.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    pub(super) async fn lookup(&self, key: &Key) -> Result<Live, ApiError> {
        let (asked, before) = (Instant::now(), self.get(key));
        let live = self.api.lookup(key).await?.map(Arc::new);
        self.read(key, asked, before, live.clone().found());
        Ok(live)
    }

    /// Caches the reply to a GET that was sent at `asked`, when the cache had `before`.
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
            // Nothing changed during the GET, so its reply wins even with a lower version, as after a restore of etcd.
            Some((before, now)) if Arc::ptr_eq(&before, &now) => self.set(&mut cache, key, live),
            _ => live.into_iter().for_each(|live| self.offer_to(&mut cache, live)),
        }
    }

    /// Caches a reply, unless the watch has already reported a later version.
    pub(super) fn offer(&self, object: Object) -> Arc<Object> {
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

    pub(super) fn assume(&self, key: &Key, object: Option<Arc<Object>>) {
        self.set(&mut self.cache.lock(), key, object);
    }

    pub(super) fn assume_complete(&self) {
        self.cache.lock().is_complete = true;
    }

    /// Caches every page of a list, and returns the version to watch from.
    async fn fill(&self, pager: &mut Pager<'_>) -> Result<String, ApiError> {
        let newest = self.list_begins();
        let (mut listing, mut first) = (Listing::default(), None);
        while let Some(page) = pager.next().await? {
            if first.is_none() {
                listing = self.list_answered(newest, version(&page.version));
                first = Some(page.version);
            }
            page.items.into_iter().for_each(|object| self.listed(&mut listing, object));
        }
        self.list_ended(&listing);
        Ok(first.unwrap_or_default())
    }

    /// A list is about to be asked for. The watch that follows it will not report what has gone already.
    ///
    /// Returns the highest version in the cache.
    fn list_begins(&self) -> u64 {
        self.cache.lock().gone.clear();
        self.newest().map_or(0, |object| object.version())
    }

    /// The first page of a list has arrived, with this `version`. `newest` was the highest when the list began.
    fn list_answered(&self, newest: u64, version: u64) -> Listing {
        let mut cache = self.cache.lock();
        cache.watched = cache.watched.min(version);
        let lost = cache.objects.iter().filter(|(_, it)| it.version() > version && it.version() <= newest);
        Listing { version, lost: lost.map(|(key, it)| (key.clone(), it.version())).collect(), keys: HashSet::new() }
    }

    /// Caches an item of a list.
    fn listed(&self, listing: &mut Listing, object: Object) {
        let (mut cache, key) = (self.cache.lock(), object.key());
        let is_current =
            |cached: &Arc<Object>| listing.supersedes(&key, cached) || cached.version() <= object.version();
        if !cache.gone.contains_key(&object.meta.uid) && cache.objects.get(&key).is_none_or(is_current) {
            self.set(&mut cache, &key, Some(Arc::new(object)));
        }
        listing.keys.insert(key);
    }

    /// Ends a list, and drops the objects that it did not have.
    fn list_ended(&self, listing: &Listing) {
        let mut cache = self.cache.lock();
        let missing =
            cache.objects.iter().filter(|(key, it)| !listing.keys.contains(key) && listing.supersedes(key, it));
        for key in missing.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.set(&mut cache, &key, None);
        }
        (cache.watched, cache.is_complete, cache.is_forbidden) = (listing.version, true, false);
        self.mark_synced();
    }

    /// Ends the wait for the first list.
    fn mark_synced(&self) {
        self.synced.send_replace(true);
    }

    /// Caches an event of the watch.
    fn watched(&self, object: Object, exists: bool) {
        let (mut cache, key, version) = (self.cache.lock(), object.key(), object.version());
        cache.watched = version;
        // The event repeats our own write. If their content differs, the watch has an old schema, so the cached copy
        // stays.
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

impl Handler for Partition {
    fn source(&self) -> (&Api, &Filter) {
        (&self.api, &self.filter)
    }

    async fn list(&self) -> Result<String, ApiError> {
        let (selector, limit) = (self.filter.selector(), self.page_size.lock().unwrap_or(PAGE));
        let mut pager = Pager::new(&self.api, self.filter.namespace(), &selector, limit);
        let version = self.fill(&mut pager).await;
        *self.page_size.lock() = pager.limit_to_keep();
        version
    }

    fn newest(&self) -> Option<Arc<Object>> {
        self.cache.lock().objects.values().max_by_key(|object| object.version()).cloned()
    }

    fn on_event(&self, object: Object, exists: bool) {
        self.watched(object, exists);
    }

    fn on_crd_missing(&self) {
        self.list_ended(&Listing { version: u64::MAX, ..Listing::default() });
    }

    fn on_not_served(&self) {
        self.mark_synced();
    }

    fn on_forbidden(&self) {
        self.cache.lock().is_forbidden = true;
        self.mark_synced();
    }
}

#[cfg(test)]
mod tests;
