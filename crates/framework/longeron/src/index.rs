//! An index of the managed resources of every kind: their configs, external names and health. The caches feed it.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::{Arc, Weak},
    time::Duration,
};

use kube::core::ApiResource;
use longeron_core::{
    Time,
    plan::{ExternalNameClaim, OtherOwner, Predecessor},
    wire::{ExternalName, Managed, Meta, Uid, parse_time},
};
use longeron_kube::internal::{
    cluster::{Key, Store},
    queue::{Due, Queue},
};
use parking_lot::Mutex;

use crate::{Options, config_key::ConfigKey};

/// Long enough for polls that are asked for together to form one batch.
pub(crate) const BATCH_DELAY: Duration = Duration::from_millis(50);

/// One served kind.
pub(crate) struct Kind {
    /// The position of its connector in the provider. Both scopes of a kind have the same one.
    pub(crate) connector: usize,
    /// `group/version, Kind=Name`, as in Crossplane's metrics.
    pub(crate) gvk: String,
    /// `kind.group`, as `kubectl` takes it.
    pub(crate) name: String,
    /// `plural.group` of the cluster-scoped kind. Seals name this in both scopes.
    pub(crate) sealed_as: Arc<str>,
    pub(crate) queue: Arc<Queue<Key>>,
}

/// One managed resource.
pub(crate) struct Entry {
    pub(crate) kind: Arc<Kind>,
    pub(crate) key: Key,
    pub(crate) config: Option<ConfigKey>,
    /// A hash of its placement. Objects with the same placement are polled in one batch.
    placement: u64,
    claims: Box<[ExternalNameClaim]>,
    creation_timestamp: Time,
    /// The UID of the object that it was restored from.
    former_uid: Option<Uid>,
    /// Its [`role`], if it was restored with owner references that may be stale.
    role: Option<Box<str>>,
    is_deleting: bool,
    /// Whether no reconcile has reported on it yet.
    is_new: bool,
    pub(crate) health: Health,
}

#[derive(Clone, Copy)]
pub(crate) struct Health {
    pub(crate) ready: bool,
    pub(crate) synced: bool,
    pub(crate) paused: bool,
    pub(crate) token_renew_at: Option<Time>,
    pub(crate) token_expires_at: Option<Time>,
}

impl Entry {
    pub(crate) fn new(kind: &Arc<Kind>, key: &Key, object: &Managed, placement: &str) -> Self {
        let (meta, status) = (&object.meta, &object.status);
        let health = Health {
            ready: status.conditions.is_true("Ready"),
            synced: status.conditions.is_true("Synced"),
            paused: status.conditions.get("Synced").is_some_and(|synced| synced.reason == "ReconcilePaused"),
            token_renew_at: status.token_renew_at.as_deref().and_then(parse_time),
            token_expires_at: status.token_expires_at(),
        };
        let config = ConfigKey::in_use_by(object);
        Self {
            kind: kind.clone(),
            key: key.clone(),
            config,
            placement: hash(placement),
            claims: ExternalNameClaim::all_of(object).into(),
            creation_timestamp: meta.creation_timestamp,
            former_uid: object.former_uid().map(Into::into),
            role: (object.has_finalizer() && object.has_owners_from_backup()).then(|| role(kind, object)),
            is_deleting: meta.is_deleting(),
            is_new: status.conditions.is_empty(),
            health,
        }
    }

    fn describe(&self, viewer: &Meta) -> String {
        describe(&self.kind.name, &self.key, viewer)
    }

    /// Whether its last reconcile failed.
    pub(crate) fn is_failing(&self) -> bool {
        !(self.is_new || self.health.synced || self.health.paused)
    }

    fn claimed(&self) -> impl Iterator<Item = (usize, ExternalName)> {
        self.claims.iter().map(|claim| (self.kind.connector, claim.name.clone()))
    }
}

fn hash(placement: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(placement)
}

/// `kind.group`, as `kubectl` takes it.
pub(crate) fn kind_name(kind: &ApiResource) -> String {
    format!("{}.{}", kind.kind.to_lowercase(), kind.group)
}

/// An object's kind and name, for a message on `viewer`. The name is left out if it is in another tenant's namespace.
pub(crate) fn describe(kind: &str, key: &Key, viewer: &Meta) -> String {
    match (key.namespace.as_deref(), viewer.namespace.as_deref()) {
        (Some(own), Some(theirs)) if own != theirs => format!("a {kind} in another namespace"),
        _ => format!("{kind} {key}"),
    }
}

/// A key that an object shares with the object that is made to replace it.
fn role(kind: &Kind, object: &Managed) -> Box<str> {
    format!("{}/{}/{}", kind.name, object.meta.namespace.as_deref().unwrap_or_default(), object.role()).into()
}

pub(crate) struct ResourceIndex {
    stores: Mutex<Vec<(Arc<Kind>, Weak<Store>)>>,
    entries: Mutex<Entries>,
    locks: Mutex<HashSet<String>>,
    pub(crate) config_queue: Arc<Queue<ConfigKey>>,
    /// The delay before a config is reconciled for a change in its users, so that a burst costs one status write.
    recount_delay: Duration,
}

#[derive(Default)]
struct Entries {
    /// Boxed, because up to half of a map's slots are empty.
    by_uid: HashMap<Uid, Box<Entry>>,
    users: HashMap<ConfigKey, HashSet<Uid>>,
    /// UIDs by connector and external name.
    claims: Uids<(usize, ExternalName)>,
    /// UIDs by the UID of the object that they were restored from.
    restored: Uids<Uid>,
    /// UIDs by role, for those that the garbage collector may be about to delete.
    roles: Uids<Box<str>>,
}

impl Entries {
    /// An equal key that shares its text with the config's other users.
    fn intern(&self, config: ConfigKey) -> ConfigKey {
        self.users.get_key_value(&config).map_or(config, |(known, _)| known.clone())
    }
}

/// The UIDs of the objects that have each key.
#[derive(Default)]
struct Uids<K>(HashMap<K, Vec<Uid>>);

impl<K: Eq + Hash> Uids<K> {
    fn get(&self, key: &K) -> &[Uid] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn insert(&mut self, key: K, uid: &Uid) {
        self.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(uid.clone());
    }

    fn remove(&mut self, key: K, uid: &Uid) {
        if let Some(mut uids) = self.0.remove(&key) {
            uids.retain(|other| other != uid);
            self.0.extend((!uids.is_empty()).then_some((key, uids)));
        }
    }
}

impl ResourceIndex {
    pub(crate) fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            stores: Mutex::default(),
            entries: Mutex::default(),
            locks: Mutex::default(),
            config_queue: Queue::new(options.max_reconcile_rate),
            recount_delay: options.retry.min(Duration::from_secs(1)),
        })
    }

    /// Adds, replaces or removes the object with this UID.
    pub(crate) fn set(&self, uid: &Uid, new: Option<Entry>) {
        let mut entries = self.entries.lock();
        let old = entries.by_uid.remove(uid);
        let new = new.map(|new| Box::new(Entry { config: new.config.map(|it| entries.intern(it)), ..new }));
        let [was, is] = [&old, &new].map(|entry| entry.as_ref().and_then(|entry| entry.config.as_ref()));
        if was != is {
            if let Some(was) = was
                && entries.users.get_mut(was).is_some_and(|users| users.remove(uid) && users.is_empty())
            {
                entries.users.remove(was);
            }
            if let Some(is) = is {
                entries.users.entry(is.clone()).or_default().insert(uid.clone());
            }
            for config in [was, is].into_iter().flatten() {
                self.config_queue.push(config, Due::after(self.recount_delay, true));
            }
        }
        if let Some(old) = old {
            old.claimed().for_each(|claimed| entries.claims.remove(claimed, uid));
            old.former_uid.into_iter().for_each(|former| entries.restored.remove(former, uid));
            old.role.into_iter().for_each(|role| entries.roles.remove(role, uid));
        }
        if let Some(new) = new {
            new.claimed().for_each(|claimed| entries.claims.insert(claimed, uid));
            new.former_uid.iter().for_each(|former| entries.restored.insert(former.clone(), uid));
            new.role.iter().for_each(|role| entries.roles.insert(role.clone(), uid));
            entries.by_uid.insert(uid.clone(), new);
        }
    }

    /// Records that `store` is the cache of `kind`.
    pub(crate) fn register(&self, kind: &Arc<Kind>, store: &Arc<Store>) {
        self.stores.lock().push((kind.clone(), Arc::downgrade(store)));
    }

    /// A served kind that seals name as `sealed_as`.
    pub(crate) fn kind(&self, sealed_as: &str) -> Option<Arc<Kind>> {
        self.stores.lock().iter().find(|(kind, _)| *kind.sealed_as == *sealed_as).map(|(kind, _)| kind.clone())
    }

    /// Describes an object in the namespace of `viewer` that is being deleted, and still has a resource in `placement`.
    pub(crate) fn deleting_in(&self, placement: &str, viewer: &Meta) -> Option<String> {
        let (entries, placement) = (self.entries.lock(), hash(placement));
        let inside = entries.by_uid.values().filter(|it| it.is_deleting && it.placement == placement);
        let held =
            inside.filter(|it| !it.claims.is_empty() && it.key.namespace.as_deref() == viewer.namespace.as_deref());
        held.map(|it| it.describe(viewer)).min()
    }

    /// The name of a kind, with the same connector as `kind`, whose objects are not all known.
    pub(crate) fn unlisted_scope(&self, kind: &Kind) -> Option<String> {
        let is_unlisted = |store: &Weak<Store>| store.upgrade().is_some_and(|store| !store.is_complete());
        let stores = self.stores.lock();
        let unlisted = stores.iter().find(|(other, store)| other.connector == kind.connector && is_unlisted(store));
        unlisted.map(|(other, _)| other.name.clone())
    }

    /// The restored object that `object` was made to replace, if it still exists.
    pub(crate) fn predecessor(&self, kind: &Kind, object: &Managed) -> Option<Predecessor> {
        let entries = self.entries.lock();
        let uid = entries.roles.get(&role(kind, object)).iter().find(|uid| **uid != object.meta.uid)?;
        entries
            .by_uid
            .get(uid)
            .map(|it| Predecessor::Restored { at: it.creation_timestamp, is_deleting: it.is_deleting })
    }

    /// The kind and name of the live object with this UID.
    pub(crate) fn describe(&self, uid: &Uid, viewer: &Meta) -> Option<String> {
        self.entries.lock().by_uid.get(uid).map(|entry| entry.describe(viewer))
    }

    /// The other objects that claim the external name `name`.
    pub(crate) fn other_owners(&self, kind: &Kind, object: &Managed, name: &str) -> Vec<OtherOwner> {
        let (entries, meta) = (self.entries.lock(), &object.meta);
        let others = entries.claims.get(&(kind.connector, name.into())).iter().filter(|uid| **uid != meta.uid);
        let other_owner = |uid: &Uid| {
            let other = entries.by_uid.get(uid)?;
            Some(OtherOwner {
                namespace: other.key.namespace.as_deref().map(Into::into),
                name: other.key.name.to_string(),
                uid: uid.clone(),
                creation_timestamp: other.creation_timestamp,
                claim: other.claims.iter().find(|claim| claim.name == name)?.clone(),
                has_same_config: other.config == ConfigKey::of(object).ok(),
                description: other.describe(meta),
            })
        };
        others.filter_map(other_owner).collect()
    }

    pub(crate) fn config_of(&self, uid: &Uid) -> Option<ConfigKey> {
        self.entries.lock().by_uid.get(uid)?.config.clone()
    }

    /// The config and the placement of the object with this UID, by which polls are batched.
    pub(crate) fn batch_of(&self, uid: &Uid) -> Option<(ConfigKey, u64)> {
        self.entries.lock().by_uid.get(uid).and_then(|entry| Some((entry.config.clone()?, entry.placement)))
    }

    pub(crate) fn users(&self, config: &ConfigKey) -> usize {
        self.entries.lock().users.get(config).map_or(0, HashSet::len)
    }

    /// The configs that have users.
    pub(crate) fn configs_in_use(&self) -> Vec<ConfigKey> {
        self.entries.lock().users.keys().cloned().collect()
    }

    /// Queues the object with this UID.
    pub(crate) fn enqueue(&self, uid: &Uid) {
        if let Some(entry) = self.entries.lock().by_uid.get(uid) {
            entry.kind.queue.enqueue_if_idle(&entry.key, Due::now(true));
        }
    }

    /// Queues the object with this UID, even if it is being reconciled, because something that it reads has changed.
    pub(crate) fn wake(&self, uid: &Uid) {
        if let Some(entry) = self.entries.lock().by_uid.get(uid) {
            entry.kind.queue.reset_backoff(&entry.key);
            entry.kind.queue.push(&entry.key, Due::now(true));
        }
    }

    /// The cache of the kind with this [`gvk`](Kind::gvk), if it is served here.
    pub(crate) fn store(&self, gvk: &str) -> Option<Arc<Store>> {
        self.stores.lock().iter().find(|(kind, _)| kind.gvk == gvk)?.1.upgrade()
    }

    /// Queues the objects that were restored from the object with this UID.
    pub(crate) fn enqueue_restored(&self, former_uid: &Uid) {
        let uids = self.entries.lock().restored.get(former_uid).to_vec();
        uids.iter().for_each(|uid| self.enqueue(uid));
    }

    /// Queues the users of `config`: all of them, or only those that are not `Synced`.
    ///
    /// `is_first` says that no user can have seen an earlier state of the config. A new object that has not failed is
    /// then left out: it is queued or running already, and a second reconcile would cost requests.
    pub(crate) fn enqueue_users(&self, config: &ConfigKey, all: bool, is_first: bool) {
        let entries = self.entries.lock();
        for entry in entries.users.get(config).into_iter().flatten().filter_map(|uid| entries.by_uid.get(uid)) {
            let is_under_way = is_first && entry.is_new && !entry.kind.queue.is_failing(&entry.key);
            if (all || !entry.health.synced) && !is_under_way {
                entry.kind.queue.reset_backoff(&entry.key);
                let is_healthy = entry.health.ready && entry.health.synced;
                entry.kind.queue.push(&entry.key, if is_healthy { Due::batched(BATCH_DELAY) } else { Due::now(false) });
            }
        }
    }

    pub(crate) fn for_each(&self, visit: impl FnMut(&Entry)) {
        self.entries.lock().by_uid.values().map(Box::as_ref).for_each(visit);
    }

    /// Locks `name`, so that two objects cannot take the same thing before either has recorded it.
    pub(crate) fn try_lock(self: &Arc<Self>, name: &str) -> Option<Lock> {
        self.locks.lock().insert(name.into()).then(|| Lock { index: self.clone(), name: name.into() })
    }
}

/// A lock on a name, which is released when this is dropped.
pub(crate) struct Lock {
    index: Arc<ResourceIndex>,
    pub(crate) name: String,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.index.locks.lock().remove(&self.name);
    }
}
