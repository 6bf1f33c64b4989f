//! The cached provider configs, and what they name.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use longeron_core::{Source, wire::Uid};
use longeron_kube::internal::{
    cluster::{Api, Filter, Object, Store},
    queue::Due,
};

use super::{inputs::Watches, restored::Restored};
use crate::{
    config_key::ConfigKey,
    context::Context as Shared,
    erased::AnyConnect,
    family::{ConfigKind, Scope},
};

pub(super) struct ConfigCache {
    pub(super) shared: Arc<Shared>,
    pub(super) connect: Box<dyn AnyConnect>,
    pub(super) stores: HashMap<ConfigKind, Arc<Store>>,
    pub(super) watches: Watches,
}

impl ConfigCache {
    pub(super) fn new(
        shared: &Arc<Shared>,
        connect: Box<dyn AnyConnect>,
        scopes: &[Scope],
        restored: &Arc<Restored>,
    ) -> Self {
        let (client, family) = (&shared.client, &shared.family);
        let config_store = |kind| {
            let (index, restored) = (shared.index.clone(), restored.clone());
            Store::new(Api::new(client, family.config(kind)), Filter::All, move |change| {
                let config = ConfigKey { kind, key: change.key.clone() };
                if change.old.zip(change.new).is_none_or(|(old, new)| new.is_edit_of(old)) {
                    index.config_queue.push(&config, Due::now(true));
                }
                if change.new.is_some() && change.old.map(revision) != change.new.map(revision) {
                    index.enqueue_users(&config, true);
                    restored.recheck_usages();
                }
            })
        };
        let stores = ConfigKind::used_by(scopes).map(|kind| (kind, config_store(kind))).collect();
        Self { shared: shared.clone(), connect, stores, watches: Watches::new(client.clone(), shared.index.clone()) }
    }

    pub(super) async fn find(&self, key: &ConfigKey) -> Result<Arc<Object>> {
        let config = self.stores[&key.kind].find(&key.key).await.with_context(|| format!("cannot read {key}"))?;
        config.with_context(|| format!("{key} does not exist: create it, or name another in spec.providerConfigRef"))
    }

    /// What the config reads. Fails if the tenancy rule forbids any of it.
    pub(super) fn sources(&self, key: &ConfigKey, config: &Object) -> Result<Vec<Source>> {
        let sources = self.connect.sources(config.spec_text())?;
        if !self.shared.options.trust_namespaced_configs {
            sources.iter().try_for_each(|source| key.check_tenancy(source))?;
        }
        Ok(sources)
    }
}

/// Changes when the config's spec does, or when the config is replaced.
pub(super) fn revision(config: &Object) -> (Uid, i64) {
    (config.meta.uid.clone(), config.meta.generation)
}
