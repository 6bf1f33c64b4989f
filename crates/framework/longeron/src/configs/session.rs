//! Makes one client for each provider config, and replaces it when the config or its inputs change.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use longeron_core::{
    Source,
    access::{Access, AccessRule, Grant},
    wire::{Managed, Uid},
};
use longeron_kube::internal::{cluster::Object, queue::Due, text::describe};
use parking_lot::Mutex;
use tokio::{sync::Mutex as AsyncMutex, time::Instant};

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
    rules: Arc<[AccessRule]>,
    pub(super) config: ConfigKey,
    /// When it last read an external resource. `None` if it has not, or a call has failed since.
    worked_at: Mutex<Option<Instant>>,
}

impl Session {
    /// Whether it was made from the config that `object` names.
    pub(crate) fn serves(&self, object: &Managed) -> bool {
        ConfigKey::of(object).is_ok_and(|key| key == self.config)
    }

    /// What limits `user`, whose `kind` is given as `kind.group`.
    pub(crate) fn access(&self, user: &Managed, kind: &str) -> Access {
        match (self.config.kind, &user.meta.namespace) {
            (ConfigKind::Cluster, Some(namespace)) => {
                Access::Shared(Grant::new(self.config.key.name.clone(), self.rules.clone(), namespace, kind))
            }
            (ConfigKind::Namespaced, _) => Access::OwnConfig,
            _ => Access::Unrestricted,
        }
    }

    /// Notes that the server has shown an external resource to this client, which proves the credential.
    pub(crate) fn note_success(&self) {
        *self.worked_at.lock() = Some(Instant::now());
    }

    pub(super) fn has_worked_within(&self, period: Duration) -> bool {
        self.worked_at.lock().is_some_and(|at| at.elapsed() < period)
    }
}

/// What is known of one config's current spec.
#[derive(Default)]
struct Slot {
    /// The config's UID and generation.
    revision: Option<(Uid, i64)>,
    sources: Vec<Source>,
    session: Option<Arc<Session>>,
    /// Whether the last attempt to get a session failed.
    has_failed: bool,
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
        let (before, had_failed) = (slot.session.clone(), slot.has_failed);
        let result = self.connect(key, &config, &mut slot).await;
        slot.has_failed = result.is_err();
        // No watch reports a change to a file, so the user that finds one has the config's status updated.
        let is_replaced = before.zip(result.as_ref().ok()).is_some_and(|(before, now)| !Arc::ptr_eq(&before, now));
        if is_replaced || slot.has_failed != had_failed {
            self.cache.shared.index.config_queue.push(key, Due::now(false));
        }
        result
    }

    /// Notes that a call with `session` has failed, so that its credential is tested.
    pub(crate) fn note_failure(&self, session: &Session) {
        if session.worked_at.lock().take().is_some() {
            self.cache.shared.index.config_queue.push(&session.config, Due::now(false));
        }
    }

    async fn connect(&self, key: &ConfigKey, config: &Object, slot: &mut Slot) -> Result<Arc<Session>, String> {
        let inputs = self.read(key, config, slot).await;
        let inputs = inputs.map_err(|error| format!("{key}: {}", describe(&error, [])))?;
        if let Some(session) = slot.session.as_ref().filter(|session| session.inputs == inputs) {
            return Ok(session.clone());
        }
        let connected =
            guarded(self.cache.shared.options.call_timeout, self.cache.connect.connect(config.spec_text(), &inputs));
        let Connection { client, server, route, rules } =
            connected.await.map_err(|error| format!("{key}: {}", describe(&error, inputs.secrets())))?;
        let route =
            route.filter(|_| key.kind == ConfigKind::Namespaced && !self.cache.shared.options.trust_namespaced_configs);
        let session =
            Session { client, server, route, inputs, rules, config: key.clone(), worked_at: Mutex::default() };
        Ok(slot.session.insert(Arc::new(session)).clone())
    }

    async fn read(&self, key: &ConfigKey, config: &Object, slot: &mut Slot) -> Result<Inputs> {
        if slot.revision != Some(revision(config)) {
            let sources = self.cache.sources(key, config)?;
            *slot = Slot { revision: Some(revision(config)), sources, session: None, has_failed: false };
        }
        self.cache.inputs.read(&slot.sources, key.key.namespace.as_deref()).await
    }

    pub(super) fn forget(&self, key: &ConfigKey) {
        self.slots.lock().remove(key);
    }
}
