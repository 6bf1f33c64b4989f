//! `ProviderConfigUsage` objects. They are written for people and for other providers: users are counted from the
//! managed resources themselves, which a namespace's teardown cannot remove early.

use anyhow::{Context, Result};
use kube::core::ApiResource;
use longeron_core::wire::{Meta, OwnerRef};
use longeron_kube::cluster::{ApiError, Key, Object, Write};
use serde_json::json;

use super::{ConfigKey, Configs, Session, inputs::Input};
use crate::family::{ConfigKind, Scope};

const MAX_LABEL: usize = 63;

impl Configs {
    /// Whether any pass has recorded a use by `user`.
    pub(crate) fn has_usage(&self, session: &Session, user: &Meta) -> bool {
        self.usages[&session.config.kind.users()].get(&usage_key(user)).is_some()
    }

    /// Makes [`has_usage`](Self::has_usage) true to the API server, however full the cache is.
    pub(crate) async fn refresh_usage(&self, session: &Session, user: &Meta) -> Result<(), ApiError> {
        self.usages[&session.config.kind.users()].refresh(&usage_key(user)).await.map(drop)
    }

    /// Whether [`enlist`](Self::enlist) has nothing to do.
    pub(crate) async fn is_usage_tracked(&self, session: &Session, user: &Meta) -> bool {
        let usage = self.usages[&session.config.kind.users()].get(&usage_key(user));
        usage.is_some_and(|usage| refers_to(&usage, &session.config)) && self.holds_all(session).await
    }

    /// Holds the config for `user`, and records the use.
    pub(crate) async fn track_usage(&self, session: &Session, kind: &ApiResource, user: &Meta) -> Result<()> {
        let config = &session.config;
        if !self.holds_all(session).await {
            self.hold(config).await.context("cannot add a finalizer to what the provider config needs")?;
        }
        let config_kind = (config.kind != ConfigKind::Legacy).then(|| config.kind.kind());
        let label = Some(&config.key.name).filter(|name| name.len() <= MAX_LABEL);
        let mut labels = json!({"crossplane.io/provider-config": label});
        let mut reference = json!({"name": config.key.name});
        if let Some(kind) = config_kind {
            (labels["crossplane.io/provider-config-kind"], reference["kind"]) = (json!(kind), json!(kind));
        }
        let body = json!({
            "metadata": {"labels": labels, "ownerReferences": [controller_ref(kind, user)]},
            "providerConfigRef": reference,
            "resourceRef": {"apiVersion": kind.api_version, "kind": kind.kind, "name": user.name},
        });
        let (store, key) = (&self.usages[&config.kind.users()], usage_key(user));
        let written = match store.get(&key) {
            Some(usage) if refers_to(&usage, config) => return Ok(()),
            Some(usage) => store.patch(&usage, body, Write::Plain).await,
            None => store.create(&key, longeron_kube::cluster::merge::stored(&body)?).await,
        };
        written.map(drop).context("cannot record the use of the provider config")
    }

    /// Makes each usage that has no owner a dependent of its config. A provider may not delete usages, and a restored one
    /// is named after a UID that no longer exists, so nothing else would ever remove it.
    pub(super) async fn adopt_usages(&self) -> Result<()> {
        let mut result = Ok(());
        for (scope, key) in self.strays.take_usages() {
            let store = &self.usages[&scope];
            let Some(usage) = store.get(&key).filter(|usage| usage.meta.owner_references.is_empty()) else { continue };
            let Some(owner) = self.config_of(&usage, scope) else {
                self.strays.keep_usage(scope, key);
                continue;
            };
            let patch = json!({"metadata": {"ownerReferences": [owner]}});
            if let Err(error) = store.patch(&usage, patch, Write::Plain).await {
                self.strays.keep_usage(scope, key);
                result = Err(error.into());
            }
        }
        result
    }

    /// A reference to the config that `usage` is of, if that exists.
    fn config_of(&self, usage: &Object, scope: Scope) -> Option<OwnerRef> {
        let name = &usage.provider_config_ref.as_ref()?.name;
        self.stores.iter().filter(|(kind, _)| kind.users() == scope).find_map(|(&kind, store)| {
            let namespace = usage.meta.namespace.as_deref().filter(|_| kind == ConfigKind::Namespaced);
            let key = ConfigKey { kind, key: Key::new(namespace, name) };
            let config = store.get(&key.key).filter(|_| refers_to(usage, &key))?;
            let owner = controller_ref(&store.api.resource, &config.meta);
            Some(OwnerRef { controller: None, block_owner_deletion: None, ..owner })
        })
    }

    async fn holds_all(&self, session: &Session) -> bool {
        self.is_held(&session.config, session.inputs.0.iter().filter_map(|(source, _)| Input::of(source))).await
    }
}

/// The owner reference by which `owner` controls something.
pub(crate) fn controller_ref(kind: &ApiResource, owner: &Meta) -> OwnerRef {
    OwnerRef {
        api_version: kind.api_version.clone(),
        kind: kind.kind.clone(),
        name: owner.name.clone(),
        uid: owner.uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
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
