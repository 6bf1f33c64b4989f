//! Caches the objects of a kind that are asked for by name, and that no selector covers.
//!
//! A watch can select only one name, and each watch takes a connection. So a few objects get a watch each, and other
//! objects of the kind then cost nothing. More than a few share one watch on the metadata of the whole kind. A share
//! that lists its namespaces may have only Roles, so it applies this rule to each namespace by itself.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Api, ApiError, Filter, Key, Object,
    api::is_name,
    watch::{Handler, list_and_watch},
};
use crate::internal::share::Share;

/// The most objects that get a watch each.
const MAX_WATCHES: usize = 16;
/// How old an entry must be to get a watch. Most are forgotten sooner, because their user moves them into a selector.
const WATCH_AFTER: Duration = Duration::from_millis(500);

/// The cache.
pub struct ByName {
    api: Api,
    entries: Mutex<HashMap<Key, Entry>>,
    keys_changed: Notify,
    is_by_namespace: bool,
    /// Called when an object may have changed.
    on_change: Box<dyn Fn(&Key) + Send + Sync>,
}

struct Entry {
    since: Instant,
    /// The reply to the last GET. It is replaced by an empty cell when the object may have changed, so a GET that is
    /// still under way fills only the old cell.
    reply: Arc<Mutex<Option<Reply>>>,
}

/// The object, or `None` if it does not exist.
type Reply = Option<Arc<Object>>;

/// What one watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Coverage {
    Object(Key),
    Namespace(Arc<str>),
    Kind,
}

impl ByName {
    pub fn new(api: Api, share: &Share, on_change: impl Fn(&Key) + Send + Sync + 'static) -> Arc<Self> {
        let (is_by_namespace, on_change) = (share.namespaces().listed().is_some(), Box::new(on_change));
        Arc::new(Self { api, entries: Mutex::default(), keys_changed: Notify::new(), is_by_namespace, on_change })
    }

    /// Reads the object, and follows it until [`forget`](Self::forget).
    pub async fn find(&self, key: &Key) -> Result<Reply, ApiError> {
        let new_entry = || {
            // The time is taken first. Otherwise `run` could end its wait just before the entry is due, and never watch it.
            let since = Instant::now();
            self.keys_changed.notify_one();
            Entry { since, reply: Arc::default() }
        };
        let cell = self.entries.lock().entry(key.clone()).or_insert_with(new_entry).reply.clone();
        if let Some(reply) = cell.lock().clone() {
            return Ok(reply);
        }
        let reply = self.api.get(key).await?.map(Arc::new);
        *cell.lock() = Some(reply.clone());
        Ok(reply)
    }

    /// Caches an object that need not exist. This is for a cache that is never run.
    pub fn assume(&self, object: Arc<Object>) {
        let (key, reply) = (object.key(), Arc::new(Mutex::new(Some(Some(object)))));
        self.entries.lock().insert(key, Entry { since: Instant::now(), reply });
    }

    /// The object, if it is cached.
    pub fn get(&self, key: &Key) -> Reply {
        self.entries.lock().get(key)?.reply.lock().clone()?
    }

    /// Makes the next [`find`](Self::find) ask the API server. Returns whether the object is followed.
    pub fn invalidate(&self, key: &Key) -> bool {
        self.entries.lock().get_mut(key).map(|entry| entry.reply = Arc::default()).is_some()
    }

    pub fn forget(&self, key: &Key) {
        if self.entries.lock().remove(key).is_some() {
            self.keys_changed.notify_one();
        }
    }

    /// Starts and stops watches as objects are asked for and forgotten, until dropped.
    pub async fn run(self: Arc<Self>) {
        let mut watches = HashMap::<Coverage, AbortOnDropHandle<()>>::new();
        loop {
            self.keys_changed.notified().await;
            sleep(WATCH_AFTER).await;
            let wanted = coverage(self.due_keys(), self.is_by_namespace, |it| watches.contains_key(it));
            watches.retain(|coverage, _| wanted.contains(coverage));
            for coverage in wanted {
                watches.entry(coverage).or_insert_with_key(|coverage| {
                    let filter = match coverage {
                        Coverage::Object(key) => Filter::Named(key.clone()),
                        Coverage::Namespace(namespace) => Filter::All.in_namespace(namespace),
                        Coverage::Kind => Filter::All,
                    };
                    let watch = Watch { cache: self.clone(), metadata: self.api.clone().metadata_only(), filter };
                    AbortOnDropHandle::new(tokio::spawn(async move { list_and_watch(&watch).await }))
                });
            }
        }
    }

    /// The keys that need a watch. An invalid name cannot be watched, and its GET reports that.
    fn due_keys(&self) -> Vec<Key> {
        let entries = self.entries.lock();
        let due = entries.iter().filter(|(_, entry)| entry.since.elapsed() >= WATCH_AFTER).map(|(key, _)| key);
        due.filter(|key| is_name(&key.name) && key.namespace.as_deref().is_none_or(is_name)).cloned().collect()
    }

    fn changed(&self, key: &Key) {
        if self.invalidate(key) {
            (self.on_change)(key);
        }
    }
}

/// The watches that cover `keys`. A shared watch stays until half as many are left, so that a count near the limit does
/// not keep replacing the watches.
fn coverage(keys: Vec<Key>, is_by_namespace: bool, is_running: impl Fn(&Coverage) -> bool) -> HashSet<Coverage> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for key in keys {
        let shared = key.namespace.clone().filter(|_| is_by_namespace).map_or(Coverage::Kind, Coverage::Namespace);
        groups.entry(shared).or_default().push(Coverage::Object(key));
    }
    let watches = groups.into_iter().flat_map(|(shared, each)| {
        let limit = if is_running(&shared) { MAX_WATCHES / 2 } else { MAX_WATCHES };
        if each.len() > limit { vec![shared] } else { each }
    });
    watches.collect()
}

struct Watch {
    cache: Arc<ByName>,
    metadata: Api,
    filter: Filter,
}

impl Handler for Watch {
    fn source(&self) -> (&Api, &Filter) {
        (&self.metadata, &self.filter)
    }

    /// Anything may have changed before this watch begins.
    async fn list(&self) -> Result<String, ApiError> {
        let page = self.metadata.page(self.filter.namespace(), &self.filter.selector(), 1, None).await?;
        let covered = match &self.filter {
            Filter::Named(key) => vec![key.clone()],
            filter => {
                self.cache.entries.lock().keys().filter(|it| filter.covers(it.namespace.as_deref())).cloned().collect()
            }
        };
        covered.iter().for_each(|key| self.cache.changed(key));
        Ok(page.version)
    }

    fn on_event(&self, object: Object, _: bool) {
        self.cache.changed(&object.key());
    }

    fn on_crd_missing(&self) {}

    fn on_not_served(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_objects_share_one_watch_until_few_are_left() {
        let cases = [(0, false, 0), (16, false, 16), (17, false, 1), (9, true, 1), (8, true, 8), (0, true, 0)];
        for (count, has_whole_kind, watches) in cases {
            let keys = (0..count).map(|n| Key::new(Some("a"), &n.to_string())).collect();
            assert_eq!(coverage(keys, false, |_| has_whole_kind).len(), watches, "{count} {has_whole_kind}");
        }
    }

    #[test]
    fn a_share_with_only_roles_never_watches_the_whole_kind() {
        let other = Key::new(Some("b"), "other");
        let keys = (0..17).map(|n| Key::new(Some("a"), &n.to_string())).chain([other.clone()]).collect();
        assert!(coverage(keys, true, |_| false) == [Coverage::Namespace("a".into()), Coverage::Object(other)].into());
    }
}
