//! The cached provider configs, and what they name.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use longeron_core::{Source, wire::Uid};
use longeron_kube::internal::{
    cluster::{Api, Filter, Object, Store},
    finalizers::InUse,
    queue::Due,
};

use super::{
    inputs::{Input, InputCache},
    restored::Restored,
};
use crate::{
    config_key::ConfigKey,
    context::Context as Shared,
    erased::AnyConnect,
    family::{ConfigKind, Scope},
};

pub(super) struct ConfigCache {
    pub(super) shared: Arc<Shared>,
    pub(super) connect: Arc<dyn AnyConnect>,
    pub(super) stores: HashMap<ConfigKind, Arc<Store>>,
    pub(super) inputs: Arc<InputCache>,
    /// The finalizer on inputs. Its name differs between providers, which may share a Secret.
    pub(super) in_use: InUse,
}

impl ConfigCache {
    pub(super) fn new(
        shared: &Arc<Shared>,
        connect: Arc<dyn AnyConnect>,
        scopes: &[Scope],
        restored: &Arc<Restored>,
    ) -> Self {
        let in_use = InUse::single(format!("longeron.dev/in-use-{}", shared.family.group(Scope::Cluster)));
        let inputs = Arc::new(InputCache::new(shared, in_use.label()));
        let config_store = |kind| {
            let api = Api::new(&shared.client, shared.family.config(kind));
            // A config serves objects with any labels, so the selector does not apply.
            let filter = match kind {
                ConfigKind::Namespaced => Filter::All.within(shared.options.share.namespaces()),
                ConfigKind::Cluster | ConfigKind::Legacy => shared.options.share.if_allowed(Filter::All),
            };
            let (shared, connect, inputs, restored) =
                (shared.clone(), connect.clone(), inputs.clone(), restored.clone());
            Store::new(api, filter, move |change| {
                let config = ConfigKey { kind, key: change.key.clone() };
                if change.old.map(revision) != change.new.map(revision) {
                    // The config's reconcile reports why its sources are invalid.
                    let named = change.new.and_then(|new| sources(&shared, &*connect, &config, new).ok());
                    inputs.set_inputs(&config, &named.iter().flatten().filter_map(Input::of).collect::<Vec<_>>());
                    if change.new.is_some() {
                        shared.index.enqueue_users(&config, true, change.old.is_none());
                        restored.recheck_usages();
                    }
                }
                if change.old.zip(change.new).is_none_or(|(old, new)| new.is_edit_of(old)) {
                    shared.index.config_queue.push(&config, Due::now(true));
                }
            })
        };
        let stores = ConfigKind::used_by(scopes).map(|kind| (kind, config_store(kind))).collect();
        Self { shared: shared.clone(), connect, stores, inputs, in_use }
    }

    pub(super) fn get(&self, key: &ConfigKey) -> Option<Arc<Object>> {
        self.stores[&key.kind].get(&key.key)
    }

    pub(super) async fn find(&self, key: &ConfigKey) -> Result<Arc<Object>> {
        let store = &self.stores[&key.kind];
        ensure!(
            !store.is_forbidden(&key.key),
            "cannot use {key}, because this share may not list {}: grant it get, list, watch and patch on them, or name \
             another in spec.providerConfigRef",
            store.api.name()
        );
        let config = store.find(&key.key).await.with_context(|| format!("cannot read {key}"))?;
        config.with_context(|| format!("{key} does not exist: create it, or name another in spec.providerConfigRef"))
    }

    /// What the config reads. Fails if the tenancy rule forbids any of it.
    pub(super) fn sources(&self, key: &ConfigKey, config: &Object) -> Result<Vec<Source>> {
        sources(&self.shared, &*self.connect, key, config)
    }

    /// The inputs that need our finalizer for the config's sake: all that it names, if it has users.
    pub(super) fn needs(&self, key: &ConfigKey) -> Vec<Input> {
        if self.shared.index.users(key) > 0 { self.inputs.named_by(key) } else { Vec::new() }
    }

    /// Whether the cache shows our label and finalizer on `input`.
    pub(super) fn is_protected(&self, input: &Input) -> bool {
        let labelled = self.inputs.labelled(input);
        let object = if labelled.covers(&input.key) { labelled.get(&input.key) } else { self.inputs.get(input) };
        object.is_some_and(|it| it.meta.has_finalizer(self.in_use.label()))
    }
}

fn sources(shared: &Shared, connect: &dyn AnyConnect, key: &ConfigKey, config: &Object) -> Result<Vec<Source>> {
    let in_own_namespace = |source: &Source| source.within(key.key.namespace.as_deref());
    let sources: Vec<_> = connect.sources(config.spec_text())?.iter().map(in_own_namespace).collect();
    if !shared.options.trust_namespaced_configs {
        sources.iter().try_for_each(|source| key.check_tenancy(source))?;
    }
    Ok(sources)
}

/// Changes when the config's spec does, or when the config is replaced.
pub(super) fn revision(config: &Object) -> (Uid, i64) {
    (config.meta.uid.clone(), config.meta.generation)
}
