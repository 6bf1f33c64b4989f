//! Counts the managed resources of all shares: the users of a provider config, and whether a UID exists.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use longeron_kube::internal::cluster::{ApiError, Object};
use tokio::time::Instant;

use super::{
    kinds::ManagedKind,
    lists::{Age, Lists},
};
use crate::{
    config_key::ConfigKey,
    family::{ConfigKind, Scope},
    reconciler::decode,
};

pub(crate) struct Tallies {
    kinds: Arc<[ManagedKind]>,
    lists: Lists<Place, Tally>,
}

/// The objects of one scope, in one namespace or in the whole cluster.
type Place = (Scope, Option<Arc<str>>);

#[derive(Default)]
struct Tally {
    users: HashMap<ConfigKey, usize>,
    /// Hashes of the UIDs. A collision only makes an object that is gone seem to exist.
    uids: HashSet<u64>,
}

impl Tally {
    fn add(&mut self, object: &Object) {
        let (object, _) = decode(object);
        self.uids.insert(hash(&object.meta.uid));
        if let Some(config) = ConfigKey::in_use_by(&object) {
            *self.users.entry(config).or_default() += 1;
        }
    }
}

fn hash(uid: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(uid)
}

/// Where the users of `config` can be.
fn place_of(config: &ConfigKey) -> Place {
    (config.kind.users(), config.key.namespace.clone().filter(|_| config.kind == ConfigKind::Namespaced))
}

impl Tallies {
    pub(super) fn new(kinds: Arc<[ManagedKind]>, retry: Duration) -> Self {
        Self { kinds, lists: Lists::new(retry) }
    }

    /// How many objects use `config`, according to a list that began after `since`.
    pub(crate) async fn users(&self, config: &ConfigKey, since: Instant) -> Result<usize, ApiError> {
        let tally = self.get(place_of(config), |_, age| age.began > since).await?;
        Ok(tally.users.get(config).copied().unwrap_or(0))
    }

    /// How long a count of the users of `config` should wait, if it is only to be shown.
    pub(crate) fn pause(&self, config: &ConfigKey) -> Option<Duration> {
        self.lists.pause(&place_of(config))
    }

    /// Whether an object in `namespace`, or a cluster-scoped one for `None`, has this UID. If such an object ever
    /// existed, it was created before `since`.
    pub(crate) async fn exists(&self, uid: &str, namespace: Option<&str>, since: Instant) -> Result<bool, ApiError> {
        let place = (if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster }, namespace.map(Into::into));
        let has_uid = |tally: &Tally| tally.uids.contains(&hash(uid));
        let is_enough = |tally: &Tally, age: Age| if has_uid(tally) { age.is_recent } else { age.began > since };
        self.get(place, is_enough).await.map(|tally| has_uid(&tally))
    }

    async fn get(&self, place: Place, is_enough: impl Fn(&Tally, Age) -> bool) -> Result<Arc<Tally>, ApiError> {
        self.lists.get(place.clone(), is_enough, self.list(&place)).await
    }

    async fn list(&self, (scope, namespace): &Place) -> Result<Tally, ApiError> {
        let mut tally = Tally::default();
        for kind in &*self.kinds {
            if kind.scope == *scope {
                kind.live.for_each(namespace.as_deref(), |object| tally.add(&object)).await?;
            }
        }
        Ok(tally)
    }
}
