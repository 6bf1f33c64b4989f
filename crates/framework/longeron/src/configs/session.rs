//! Makes one client for each provider config, and replaces it when the config or its inputs change.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use longeron_core::{
    Source,
    wire::{Managed, Uid},
};
use longeron_kube::internal::{cluster::Object, text::describe};
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;

use super::cache::{ConfigCache, revision};
use crate::{
    Inputs,
    config_key::ConfigKey,
    erased::{AnyClient, Connection, guarded},
    family::ConfigKind,
};

/// A client, and what it was made from.
pub(crate) struct Session {
    pub(crate) client: AnyClient,
    pub(crate) server: String,
    /// The digest of its route, if a tenant chose that.
    pub(crate) route: Option<Arc<str>>,
    pub(crate) inputs: Inputs,
    pub(super) config: ConfigKey,
}

impl Session {
    /// Whether it was made from the config that `object` names.
    pub(crate) fn serves(&self, object: &Managed) -> bool {
        ConfigKey::of(object).is_ok_and(|key| key == self.config)
    }
}

/// What is known of one config's current spec.
#[derive(Default)]
struct Slot {
    /// The config's UID and generation.
    revision: Option<(Uid, i64)>,
    sources: Vec<Source>,
    session: Option<Arc<Session>>,
}

pub(crate) struct Sessions {
    cache: Arc<ConfigCache>,
    slots: Mutex<HashMap<ConfigKey, Arc<AsyncMutex<Slot>>>>,
}

impl Sessions {
    pub(super) fn new(cache: &Arc<ConfigCache>) -> Self {
        Self { cache: cache.clone(), slots: Mutex::default() }
    }

    /// The client for the current spec and inputs of a config. The error has no secret in it.
    pub(crate) async fn get(&self, key: &ConfigKey) -> Result<Arc<Session>, String> {
        let config = self.cache.find(key).await.map_err(|error| describe(&error, []))?;
        let slot = self.slots.lock().entry(key.clone()).or_default().clone();
        // The slot stays locked while connecting, so that the users of a config share one attempt.
        let mut slot = slot.lock().await;
        let inputs = self.read(key, &config, &mut slot).await;
        let inputs = inputs.map_err(|error| format!("{key}: {}", describe(&error, [])))?;
        if let Some(session) = slot.session.as_ref().filter(|session| session.inputs == inputs) {
            return Ok(session.clone());
        }
        let connected =
            guarded(self.cache.shared.options.call_timeout, self.cache.connect.connect(config.spec_text(), &inputs));
        let Connection { client, server, route } =
            connected.await.map_err(|error| format!("{key}: {}", describe(&error, inputs.secrets())))?;
        let route =
            route.filter(|_| key.kind == ConfigKind::Namespaced && !self.cache.shared.options.trust_namespaced_configs);
        Ok(slot.session.insert(Arc::new(Session { client, server, route, inputs, config: key.clone() })).clone())
    }

    async fn read(&self, key: &ConfigKey, config: &Object, slot: &mut Slot) -> Result<Inputs> {
        if slot.revision != Some(revision(config)) {
            let sources = self.cache.sources(key, config)?;
            self.cache.watches.follow(key, &sources);
            *slot = Slot { revision: Some(revision(config)), sources, session: None };
        }
        self.cache.watches.read(&slot.sources).await
    }

    pub(super) fn forget(&self, key: &ConfigKey) {
        self.slots.lock().remove(key);
        self.cache.watches.follow(key, &[]);
    }
}
