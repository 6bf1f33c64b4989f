//! Provider configs: from a reference to a client, and the accounting that keeps a config alive while it is needed.

mod controller;
mod expiry;
mod holds;
mod inputs;
mod key;
mod strays;
mod usage;

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
pub(crate) use key::ConfigKey;
use longeron_core::{Source, wire::Managed};
use longeron_kube::{
    cluster::{Api, Filter, Object, Store},
    queue::Due,
    text::describe,
};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, RwLock};
pub(crate) use usage::controller_ref;

use crate::{
    Inputs,
    context::Context as Shared,
    erased::{AnyClient, AnyConnect, Connection, guarded},
    family::{ConfigKind, Scope},
};

/// A client, and what it was made from.
pub(crate) struct Session {
    pub(crate) client: AnyClient,
    pub(crate) server: String,
    /// The digest of its route, if a tenant chose that.
    pub(crate) route: Option<Arc<str>>,
    pub(crate) inputs: Inputs,
    config: ConfigKey,
}

impl Session {
    /// Whether it is of the config that `object` names.
    pub(crate) fn serves(&self, object: &Managed) -> bool {
        ConfigKey::of(object).is_ok_and(|key| key == self.config)
    }
}

/// What is known of one config's current spec.
#[derive(Default)]
struct Slot {
    /// The config's UID and generation.
    revision: Option<(String, i64)>,
    sources: Vec<Source>,
    session: Option<Arc<Session>>,
}

pub(crate) struct Configs {
    shared: Arc<Shared>,
    connect: Box<dyn AnyConnect>,
    stores: HashMap<ConfigKind, Arc<Store>>,
    usages: HashMap<Scope, Arc<Store>>,
    watches: inputs::Watches,
    strays: Arc<strays::Strays>,
    /// The Secrets and ConfigMaps that carry our label, and so our finalizer.
    labelled: [Arc<Store>; 2],
    slots: Mutex<HashMap<ConfigKey, Arc<AsyncMutex<Slot>>>>,
    checks: Mutex<HashMap<ConfigKey, controller::Check>>,
    /// Written while a hold is taken or released, so that nothing is created on the strength of one about to go.
    holds: RwLock<holds::Held>,
}

impl Configs {
    pub(crate) fn new(shared: &Arc<Shared>, connect: Box<dyn AnyConnect>, scopes: &[Scope]) -> Arc<Self> {
        let (client, family) = (&shared.client, &shared.family);
        let strays = Arc::<strays::Strays>::default();
        let config_store = |kind| {
            let (directory, strays) = (shared.directory.clone(), strays.clone());
            Store::new(Api::new(client, family.config(kind)), Filter::All, move |change| {
                let config = ConfigKey { kind, key: change.key.clone() };
                if change.old.zip(change.new).is_none_or(|(old, new)| new.is_edit_of(old)) {
                    directory.config_queue.push(&config, Due::now(true));
                }
                if change.new.is_some() && change.old.map(revision) != change.new.map(revision) {
                    directory.wake_users(&config, true);
                    strays.look_again();
                }
            })
        };
        let usage_store = |scope| strays.watch_usages(Api::new(client, family.usage(scope)), scope);
        Arc::new(Self {
            shared: shared.clone(),
            connect,
            stores: ConfigKind::used_by(scopes).map(|kind| (kind, config_store(kind))).collect(),
            usages: scopes.iter().map(|&scope| (scope, usage_store(scope))).collect(),
            watches: inputs::Watches::new(client.clone(), shared.directory.clone()),
            labelled: inputs::Input::KINDS.map(|kind| strays.watch_inputs(client, kind, holds::hold_name(family))),
            strays,
            slots: Mutex::default(),
            checks: Mutex::default(),
            holds: RwLock::default(),
        })
    }

    pub(crate) fn stores(&self) -> impl Iterator<Item = Arc<Store>> {
        self.stores.values().chain(self.usages.values()).chain(&self.labelled).cloned()
    }

    /// The client for a config as it stands now. The error is fit to show.
    pub(crate) async fn session(&self, key: &ConfigKey) -> Result<Arc<Session>, String> {
        let config = self.find(key).await.map_err(|error| describe(&error, []))?;
        let slot = self.slots.lock().entry(key.clone()).or_default().clone();
        // Held while connecting, so that a config's users share one attempt.
        let mut slot = slot.lock().await;
        let inputs = self.read(key, &config, &mut slot).await;
        let inputs = inputs.map_err(|error| format!("{key}: {}", describe(&error, [])))?;
        if let Some(session) = slot.session.as_ref().filter(|session| session.inputs == inputs) {
            return Ok(session.clone());
        }
        let connected = guarded(self.shared.options.call_timeout, self.connect.connect(config.spec_text(), &inputs));
        let Connection { client, server, route } =
            connected.await.map_err(|error| format!("{key}: {}", describe(&error, inputs.secrets())))?;
        let route =
            route.filter(|_| key.kind == ConfigKind::Namespaced && !self.shared.options.trust_namespaced_configs);
        Ok(slot.session.insert(Arc::new(Session { client, server, route, inputs, config: key.clone() })).clone())
    }

    async fn find(&self, key: &ConfigKey) -> Result<Arc<Object>> {
        let config = self.stores[&key.kind].find(&key.key).await.with_context(|| format!("cannot read {key}"))?;
        config.with_context(|| format!("{key} does not exist: create it, or name another in spec.providerConfigRef"))
    }

    async fn read(&self, key: &ConfigKey, config: &Object, slot: &mut Slot) -> Result<Inputs> {
        if slot.revision != Some(revision(config)) {
            let sources = self.sources(key, config)?;
            self.watches.follow(key, &sources);
            *slot = Slot { revision: Some(revision(config)), sources, session: None };
        }
        self.watches.read(&slot.sources).await
    }

    fn sources(&self, key: &ConfigKey, config: &Object) -> Result<Vec<Source>> {
        let sources = self.connect.sources(config.spec_text())?;
        if !self.shared.options.trust_namespaced_configs {
            sources.iter().try_for_each(|source| key.check_tenancy(source))?;
        }
        Ok(sources)
    }

    fn forget(&self, key: &ConfigKey) {
        self.slots.lock().remove(key);
        self.checks.lock().remove(key);
        self.shared.metrics.set_credential_expiry(key, None);
        self.watches.follow(key, &[]);
    }
}

fn revision(config: &Object) -> (String, i64) {
    (config.meta.uid.to_string(), config.meta.generation)
}
