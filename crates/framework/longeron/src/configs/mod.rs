//! Provider configs: from a reference to a client, and the accounting that keeps a config alive while it is needed.

mod cache;
mod controller;
mod expiry;
mod finalizers;
mod inputs;
mod locks;
mod other_needs;
mod reach;
mod relation;
mod release;
mod restored;
mod session;
mod usage;
mod user_counts;

use std::sync::Arc;

use anyhow::Result;
use longeron_core::Source;
use longeron_kube::internal::cluster::{Object, Store};

use self::{cache::ConfigCache, finalizers::Finalizers, restored::Restored, session::Sessions, usage::Usages};
pub(crate) use self::{controller::ConfigController, expiry::NOTICE, session::Session};
use crate::{
    config_key::ConfigKey,
    context::Context,
    erased::AnyConnect,
    family::{ConfigKind, Scope},
};

/// Everything that a provider keeps about its configs.
pub(crate) struct Configs {
    cache: Arc<ConfigCache>,
    restored: Arc<Restored>,
    finalizers: Arc<Finalizers>,
    pub(crate) sessions: Sessions,
    pub(crate) usages: Usages,
}

impl Configs {
    pub(crate) fn new(shared: &Arc<Context>, connect: Arc<dyn AnyConnect>, scopes: &[Scope]) -> Arc<Self> {
        let restored = Arc::<Restored>::default();
        let cache = Arc::new(ConfigCache::new(shared, connect, scopes, &restored));
        let finalizers = Arc::new(Finalizers::new(&cache));
        let (sessions, usages) = (Sessions::new(&cache), Usages::new(&cache, &finalizers, &restored, scopes));
        Arc::new(Self { cache, restored, finalizers, sessions, usages })
    }

    pub(crate) fn stores(&self) -> impl Iterator<Item = Arc<Store>> {
        self.cache.stores.values().chain(self.usages.stores.values()).chain(self.cache.inputs.stores()).cloned()
    }

    /// The cache of one kind of config, if the provider serves that kind.
    pub(crate) fn store(&self, kind: ConfigKind) -> Option<&Arc<Store>> {
        self.cache.stores.get(&kind)
    }

    /// What the config reads. Fails if the tenancy rule forbids any of it.
    pub(crate) fn sources(&self, key: &ConfigKey, config: &Object) -> Result<Vec<Source>> {
        self.cache.sources(key, config)
    }

    /// Has reads of a Secret or ConfigMap give `object`.
    pub(crate) fn assume_input(&self, kind: &str, object: &Arc<Object>) {
        self.cache.inputs.assume(kind, object);
    }

    /// Follows the inputs that [`stores`](Self::stores) do not cover, until dropped.
    pub(crate) async fn watch_unlabelled_inputs(&self) {
        self.cache.inputs.watch_unlabelled().await;
    }
}
