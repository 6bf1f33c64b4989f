//! What every managed resource of every kind refers to, kept current from the caches.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use longeron_core::{
    Time,
    wire::{Managed, Meta, Policies, parse_time},
};
use longeron_kube::{
    cluster::Key,
    queue::{Due, Queue},
};
use parking_lot::Mutex;

use crate::{Options, configs::ConfigKey};

/// Long enough for polls that are asked for together to form one batch.
pub(crate) const GATHERING: Duration = Duration::from_millis(50);

/// One served kind.
pub(crate) struct Kind {
    /// Its connector's place in the provider, which both scopes share.
    pub(crate) connector: usize,
    /// `group/version, Kind=Name`, as in Crossplane's metrics.
    pub(crate) gvk: String,
    /// `kind.group`, as `kubectl` takes it.
    pub(crate) name: String,
    pub(crate) queue: Arc<Queue<Key>>,
}

/// One managed resource.
pub(crate) struct Entry {
    pub(crate) kind: Arc<Kind>,
    key: Key,
    config: Option<ConfigKey>,
    /// A hash of its placement, which is all it takes to keep neighbours in one batch.
    placement: u64,
    stake: Option<Stake>,
    pub(crate) health: Health,
}

/// An object's claim to manage an external resource.
struct Stake {
    name: String,
    server: Option<String>,
    /// Whether status records it. If not, another provider may have created it, or it may be forged.
    proven: bool,
    since: Time,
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
    pub(crate) fn new(kind: &Arc<Kind>, object: &Managed, placement: &str) -> Self {
        let (meta, spec, status) = (&object.meta, &object.spec, &object.status);
        let released = meta.is_deleting() && !object.is_held();
        let policies = Policies::resolve(&spec.management_policies, spec.deletion_policy, true);
        // Pausing an object, or mistyping its policies, does not give its resource away. An observer gives it up in
        // its next pass, and until then could still turn back into a manager with no checks.
        let observer = policies.is_ok_and(|may| may.observe && !may.manages());
        let name = status.external.name.as_deref().or(object.asked_name().filter(|_| object.is_held() && !observer));
        let stake = name.filter(|_| !released).map(|name| Stake {
            name: name.into(),
            server: status.external.server.clone(),
            proven: status.external.name.is_some(),
            since: meta.creation_timestamp,
        });
        let health = Health {
            ready: status.conditions.holds("Ready"),
            synced: status.conditions.holds("Synced"),
            paused: status.conditions.get("Synced").is_some_and(|synced| synced.reason == "ReconcilePaused"),
            token_renew_at: status.token_renew_at.as_deref().and_then(parse_time),
            token_expires_at: status.token_expires_at(),
        };
        let config = ConfigKey::of(object).ok().filter(|_| !released);
        let placement = BuildHasherDefault::<DefaultHasher>::default().hash_one(placement);
        Self { kind: kind.clone(), key: Key::of(meta), config, placement, stake, health }
    }

    /// Its kind and name, as far as whoever reads `viewer` may know them.
    fn describe(&self, viewer: &Meta) -> String {
        match (self.key.namespace.as_deref(), viewer.namespace.as_deref()) {
            (Some(own), Some(theirs)) if own != theirs => format!("a {} in another namespace", self.kind.name),
            _ => format!("{} {}", self.kind.name, self.key),
        }
    }

    fn staked(&self) -> Option<(usize, String)> {
        Some((self.kind.connector, self.stake.as_ref()?.name.clone()))
    }
}

pub(crate) struct Directory {
    index: Mutex<Index>,
    locks: Mutex<HashSet<String>>,
    pub(crate) config_queue: Arc<Queue<ConfigKey>>,
    /// Lets a burst of new users cost their config one status write.
    recount_delay: Duration,
}

#[derive(Default)]
struct Index {
    by_uid: HashMap<String, Entry>,
    users: HashMap<ConfigKey, usize>,
    /// UIDs by connector and external name.
    stakes: HashMap<(usize, String), Vec<String>>,
}

impl Directory {
    pub(crate) fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            index: Mutex::default(),
            locks: Mutex::default(),
            config_queue: Queue::new(options.max_reconcile_rate),
            recount_delay: options.retry.min(Duration::from_secs(1)),
        })
    }

    /// Adds, replaces or removes the object with this UID.
    pub(crate) fn set(&self, uid: &str, new: Option<Entry>) {
        let mut index = self.index.lock();
        let old = index.by_uid.remove(uid);
        let [was, is] = [&old, &new].map(|entry| entry.as_ref().and_then(|entry| entry.config.as_ref()));
        if was != is {
            for (config, step) in [(was, -1), (is, 1)] {
                let Some(config) = config else { continue };
                let users = index.users.remove(config).unwrap_or(0).saturating_add_signed(step);
                index.users.extend((users > 0).then(|| (config.clone(), users)));
                self.config_queue.push(config, Due::after(self.recount_delay, true));
            }
        }
        if let Some((staked, mut uids)) = old.and_then(|old| index.stakes.remove_entry(&old.staked()?)) {
            uids.retain(|other| other != uid);
            index.stakes.extend((!uids.is_empty()).then_some((staked, uids)));
        }
        if let Some(new) = new {
            if let Some(staked) = new.staked() {
                index.stakes.entry(staked).or_default().push(uid.into());
            }
            index.by_uid.insert(uid.into(), new);
        }
    }

    /// The kind and name of the live object with this UID.
    pub(crate) fn describe(&self, uid: &str, viewer: &Meta) -> Option<String> {
        self.index.lock().by_uid.get(uid).map(|entry| entry.describe(viewer))
    }

    /// Another object with a better claim than `object` to the external resource `name` on `server`.
    pub(crate) fn rival(&self, kind: &Kind, object: &Managed, server: &str, name: &str) -> Option<String> {
        let (index, meta) = (self.index.lock(), &object.meta);
        let others = index.stakes.get(&(kind.connector, name.into()))?.iter().filter(|uid| **uid != meta.uid);
        others.filter_map(|uid| Some((uid, index.by_uid.get(uid)?))).find_map(|(uid, other)| {
            let stake = other.stake.as_ref()?;
            let earlier = !object.is_held() || (stake.since, uid) < (meta.creation_timestamp, &meta.uid);
            let is_rival = match stake.proven {
                true => stake.server.as_deref().unwrap_or_default() == server,
                // Its server is known only if the config is the same, which also keeps a forged claim to its own tenant.
                false => earlier && other.config == ConfigKey::of(object).ok(),
            };
            is_rival.then(|| other.describe(meta))
        })
    }

    pub(crate) fn config_of(&self, uid: &str) -> Option<ConfigKey> {
        self.index.lock().by_uid.get(uid)?.config.clone()
    }

    /// What the object with this UID has in common with those that are polled with it.
    pub(crate) fn batch_of(&self, uid: &str) -> Option<(ConfigKey, u64)> {
        self.index.lock().by_uid.get(uid).and_then(|entry| Some((entry.config.clone()?, entry.placement)))
    }

    pub(crate) fn users(&self, config: &ConfigKey) -> usize {
        self.index.lock().users.get(config).copied().unwrap_or(0)
    }

    /// Asks for a pass over the object with this UID.
    pub(crate) fn nudge(&self, uid: &str) {
        if let Some(entry) = self.index.lock().by_uid.get(uid) {
            entry.kind.queue.nudge(&entry.key, Due::now(true));
        }
    }

    /// Asks for a pass over the users of `config`: all of them, or those that are not well.
    pub(crate) fn wake_users(&self, config: &ConfigKey, all: bool) {
        for entry in self.index.lock().by_uid.values().filter(|entry| entry.config.as_ref() == Some(config)) {
            if all || !entry.health.synced {
                entry.kind.queue.forgive(&entry.key);
                let is_well = entry.health.ready && entry.health.synced;
                entry.kind.queue.push(&entry.key, if is_well { Due::batched(GATHERING) } else { Due::now(false) });
            }
        }
    }

    pub(crate) fn for_each(&self, visit: impl FnMut(&Entry)) {
        self.index.lock().by_uid.values().for_each(visit);
    }

    /// Keeps two objects from taking the same thing at once, before either has recorded it.
    pub(crate) fn try_lock(self: &Arc<Self>, name: &str) -> Option<Lock> {
        self.locks.lock().insert(name.into()).then(|| Lock { directory: self.clone(), name: name.into() })
    }
}

/// Held until dropped.
pub(crate) struct Lock {
    directory: Arc<Directory>,
    pub(crate) name: String,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.directory.locks.lock().remove(&self.name);
    }
}
