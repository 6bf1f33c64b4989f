//! `ProviderConfigUsage` objects. They are written for people and for other providers: users are counted from the
//! managed resources themselves, which a namespace's teardown cannot remove early.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use kube::core::ApiResource;
use longeron_core::wire::{Meta, OwnerRef, keys};
use longeron_kube::internal::{
    children::{self, Owner},
    cluster::{Api, ApiError, Filter, Key, Metadata, Object, Store, Write},
};
use serde::Serialize;

use super::{cache::ConfigCache, finalizers::Finalizers, inputs::Input, restored::Restored, session::Session};
use crate::{
    config_key::ConfigKey,
    family::{ConfigKind, Scope},
    shares::labels,
};

const MAX_LABEL: usize = 63;

/// The fields of a `ProviderConfigUsage`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Usage<'a> {
    provider_config_ref: Reference<'a>,
    resource_ref: Reference<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    api_version: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    name: &'a str,
}

pub(crate) struct Usages {
    cache: Arc<ConfigCache>,
    finalizers: Arc<Finalizers>,
    restored: Arc<Restored>,
    pub(super) stores: HashMap<Scope, Arc<Store>>,
}

impl Usages {
    pub(super) fn new(
        cache: &Arc<ConfigCache>,
        finalizers: &Arc<Finalizers>,
        restored: &Arc<Restored>,
        scopes: &[Scope],
    ) -> Self {
        let (shared, share) = (&cache.shared, &cache.shared.options.share);
        let store = |scope| {
            let filter = if scope == Scope::Namespaced { Filter::All.within(share.namespaces()) } else { Filter::All };
            let api = Api::new(&shared.client, shared.family.usage(scope));
            restored.watch_usages(api, labels::usages(share, filter), scope)
        };
        let stores = scopes.iter().map(|&scope| (scope, store(scope))).collect();
        Self { cache: cache.clone(), finalizers: finalizers.clone(), restored: restored.clone(), stores }
    }

    /// The cache of the usage of `user`, and its key there.
    pub(crate) fn locate(&self, user: &Meta) -> (&Store, Key) {
        (&self.stores[&if user.namespace.is_some() { Scope::Namespaced } else { Scope::Cluster }], usage_key(user))
    }

    /// Whether any reconcile has recorded a use by `user`.
    pub(crate) fn exists(&self, session: &Session, user: &Meta) -> bool {
        self.stores[&session.config.kind.users()].get(&usage_key(user)).is_some()
    }

    /// Reads the usage from the API server, so that [`exists`](Self::exists) is right before the cache has synced.
    pub(crate) async fn refresh(&self, session: &Session, user: &Meta) -> Result<(), ApiError> {
        self.stores[&session.config.kind.users()].refresh(&usage_key(user)).await.map(drop)
    }

    /// Whether [`track`](Self::track) has nothing to do.
    pub(crate) async fn is_tracked(&self, session: &Session, user: &Meta) -> bool {
        let usage = self.stores[&session.config.kind.users()].get(&usage_key(user));
        usage.is_some_and(|usage| refers_to(&usage, &session.config)) && self.has_finalizers(session).await
    }

    /// Adds the finalizers that protect the config, and writes the usage.
    pub(crate) async fn track(&self, session: &Session, kind: &ApiResource, user: &Meta) -> Result<()> {
        let (config, share) = (&session.config, &self.cache.shared.options.share);
        let (store, key) = (&self.stores[&config.kind.users()], usage_key(user));
        let has_moved = store.get(&key).is_some_and(|usage| !refers_to(&usage, config));
        let is_new_in_share = !share.is_whole() && (has_moved || !user.has_finalizer(keys::FINALIZER));
        if is_new_in_share {
            self.finalizers.check_new_user(config).await?;
        }
        if is_new_in_share || !self.has_finalizers(session).await {
            self.finalizers.add(config).await.context("cannot add a finalizer to what the provider config needs")?;
        }
        let current = store.get(&key);
        if current.as_ref().is_some_and(|usage| refers_to(usage, config)) {
            return Ok(());
        }
        let (name, config_kind) = (&*config.key.name, (config.kind != ConfigKind::Legacy).then(|| config.kind.kind()));
        let mut metadata = Metadata { labels: labels::for_usage(share, user), ..Metadata::default() }
            .label("crossplane.io/provider-config", Some(name).filter(|name| name.len() <= MAX_LABEL))
            .owners(vec![Owner { kind, meta: user }.blocking_controller_ref()]);
        if config_kind.is_some() {
            metadata = metadata.label("crossplane.io/provider-config-kind", config_kind);
        }
        let body = metadata.with(Usage {
            provider_config_ref: Reference { api_version: None, kind: config_kind, name },
            resource_ref: Reference { api_version: Some(&kind.api_version), kind: Some(&kind.kind), name: &user.name },
        });
        let written = children::create_or_patch(&store.api, &key, current.as_deref(), body, Write::Plain).await;
        store.offer(written.context("cannot record the use of the provider config")?);
        Ok(())
    }

    /// Makes each usage that has no owner a dependent of its config. A provider may not delete usages, and a restored
    /// one is named after a UID that no longer exists, so nothing else would ever remove it.
    pub(super) async fn adopt_restored(&self) -> Result<()> {
        let mut result = Ok(());
        for (scope, key) in self.restored.take_usages() {
            let store = &self.stores[&scope];
            let Some(usage) = store.get(&key).filter(|usage| usage.meta.owner_references.is_empty()) else { continue };
            let Some(owner) = self.config_of(&usage, scope) else {
                self.restored.keep_usage(scope, key);
                continue;
            };
            let patch = Metadata::default().owners(vec![owner]).patch();
            if let Err(error) = store.patch(&usage, patch, Write::Plain).await {
                self.restored.keep_usage(scope, key);
                result = Err(error.into());
            }
        }
        result
    }

    /// A reference to the config that `usage` is of, if that exists.
    fn config_of(&self, usage: &Object, scope: Scope) -> Option<OwnerRef> {
        let name = &usage.provider_config_ref.as_ref()?.name;
        self.cache.stores.iter().filter(|(kind, _)| kind.users() == scope).find_map(|(&kind, store)| {
            let namespace = usage.meta.namespace.as_deref().filter(|_| kind == ConfigKind::Namespaced);
            let key = ConfigKey { kind, key: Key::new(namespace, name) };
            let config = store.get(&key.key).filter(|_| refers_to(usage, &key))?;
            Some(Owner { kind: &store.api.resource, meta: &config.meta }.reference())
        })
    }

    async fn has_finalizers(&self, session: &Session) -> bool {
        self.finalizers
            .are_present(&session.config, session.inputs.values.iter().filter_map(|(source, _)| Input::of(source)))
            .await
    }
}

fn usage_key(user: &Meta) -> Key {
    Key::new(user.namespace.as_deref(), &user.uid)
}

fn refers_to(usage: &Object, config: &ConfigKey) -> bool {
    usage.provider_config_ref.as_ref().is_some_and(|reference| {
        *reference.name == *config.key.name && reference.kind.as_deref().is_none_or(|kind| kind == config.kind.kind())
    })
}
