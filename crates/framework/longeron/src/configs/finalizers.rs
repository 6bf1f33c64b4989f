//! Finalizers on a config in use and on all that it reads, so that a namespace can be torn down in any order.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use longeron_kube::internal::{
    cluster::{Object, Store},
    finalizers::{self, InUse},
};
use tokio::sync::RwLock;

use super::{cache::ConfigCache, inputs::Input, restored::Restored};
use crate::{config_key::ConfigKey, family::Scope};

/// Crossplane's finalizer on provider configs.
const IN_USE: &str = "in-use.crossplane.io";

type Kept = HashMap<ConfigKey, BTreeSet<Input>>;

#[derive(Default)]
struct State {
    /// The inputs that may have our finalizer.
    inputs: BTreeSet<Input>,
    /// The inputs that keep the finalizer for each config.
    kept: Kept,
    /// Whether the last sweep succeeded.
    swept: bool,
}

/// Decides which configs and inputs have a finalizer.
pub(super) struct Finalizers {
    cache: Arc<ConfigCache>,
    restored: Arc<Restored>,
    /// The finalizer on inputs. Its name differs between providers, which may share a Secret.
    in_use: InUse,
    /// The Secrets and ConfigMaps that have our label, and so our finalizer.
    pub(super) labelled: [Arc<Store>; 2],
    /// Write-locked while finalizers change, so that no create relies on a finalizer that is about to be removed.
    state: RwLock<State>,
}

impl Finalizers {
    pub(super) fn new(cache: &Arc<ConfigCache>, restored: &Arc<Restored>) -> Self {
        let name = format!("longeron.dev/in-use-{}", cache.shared.family.group(Scope::Cluster));
        let labelled = Input::KINDS.map(|kind| restored.watch_inputs(&cache.shared.client, kind, name.clone()));
        let in_use = InUse::single(name);
        Self { cache: cache.clone(), restored: restored.clone(), in_use, labelled, state: RwLock::default() }
    }

    /// Whether the caches show our finalizers on the config and on all of `inputs`.
    pub(super) async fn are_present(&self, key: &ConfigKey, mut inputs: impl Iterator<Item = Input>) -> bool {
        let (_state, name) = (self.state.read().await, self.in_use.label());
        let has = |object: Option<Arc<Object>>, name| object.is_some_and(|object| object.meta.has_finalizer(name));
        has(self.cache.stores[&key.kind].get(&key.key), IN_USE)
            && inputs.all(|input| has(self.cache.watches.store(&input).get(&input.key), name))
    }

    /// Adds and removes finalizers as the config needs. If nothing has to change, it takes no write lock.
    pub(super) async fn update(&self, key: &ConfigKey) -> Result<()> {
        let needs: BTreeSet<_> = self.needs(key, &*self.cache.find(key).await?).collect();
        let added = if self.are_present(key, needs.iter().cloned()).await { Ok(()) } else { self.add(key).await };
        let is_swept = |state: &State| state.swept && state.kept.get(key) == Some(&needs);
        if !is_swept(&*self.state.read().await) {
            self.sweep().await?;
        }
        added
    }

    /// Explains why an input that is being deleted has not gone.
    pub(super) fn terminating_input(&self, key: &ConfigKey, config: &Object) -> Option<String> {
        let is_deleting =
            |input: &Input| self.cache.watches.store(input).get(&input.key).is_some_and(|it| it.meta.is_deleting());
        let input = self.needs(key, config).find(is_deleting)?;
        Some(format!(
            "{input} is being deleted, and is kept while resources use this config: to change its value, edit it in \
             place or point the config at another"
        ))
    }

    /// Adds the finalizer to the config, and to its inputs if it has users.
    pub(super) async fn add(&self, key: &ConfigKey) -> Result<()> {
        let (mut state, name) = (self.state.write().await, self.in_use.label());
        let config = self.cache.find(key).await?;
        if !config.meta.has_finalizer(IN_USE) {
            ensure!(!config.meta.is_deleting(), "{key} is being deleted");
            finalizers::add(&self.cache.stores[&key.kind], &config, IN_USE).await.context(key.to_string())?;
        }
        for input in self.needs(key, &config) {
            let store = self.cache.watches.store(&input);
            let Some(object) = store.find(&input.key).await.context(input.to_string())? else { continue };
            state.inputs.insert(input.clone());
            state.kept.entry(key.clone()).or_default().insert(input.clone());
            self.in_use.add(&store, &object, &[name]).await.context(input.to_string())?;
        }
        Ok(())
    }

    /// Removes the finalizer from a deleted config, unless the config has just gained a user.
    pub(super) async fn remove_from_config(&self, key: &ConfigKey, config: &Object) -> Result<()> {
        let _state = self.state.write().await;
        if self.cache.shared.index.users(key) == 0 {
            finalizers::remove(&self.cache.stores[&key.kind], config, IN_USE).await?;
        }
        Ok(())
    }

    /// Sweeps, unless the last sweep succeeded and this process knows every labelled input.
    pub(super) async fn sweep_restored(&self) -> Result<()> {
        let state = self.state.read().await;
        let is_known = self.restored.forget_inputs(&state.inputs) && state.swept;
        drop(state);
        if is_known { Ok(()) } else { self.sweep().await }
    }

    /// Removes the finalizer from every input that no config in use needs.
    pub(super) async fn sweep(&self) -> Result<()> {
        let (mut state, name) = (self.state.write().await, self.in_use.label());
        state.swept = false;
        let inherited = &self.restored.take_inputs() - &state.inputs;
        state.inputs.extend(inherited.clone());
        state.kept = self.to_keep(&state.kept, inherited);
        let unneeded = &state.inputs - &state.kept.values().flatten().cloned().collect();
        // An input whose finalizer cannot be removed must not block the others.
        let mut result = Ok(());
        for input in unneeded {
            match self.remove_from_input(&input, name).await {
                Ok(()) => _ = state.inputs.remove(&input),
                Err(error) => result = Err(error.context(format!("cannot release {input}"))),
            }
        }
        state.swept = result.is_ok();
        result
    }

    /// The inputs that each config needs. A broken config that has users also keeps its earlier inputs, since the fix
    /// may be to name those again.
    fn to_keep(&self, had: &Kept, mut inherited: BTreeSet<Input>) -> Kept {
        let (mut kept, mut broken, name) = (Kept::new(), Vec::new(), self.in_use.label());
        let has_finalizer = |input: &Input| {
            self.cache.watches.store(input).get(&input.key).is_some_and(|it| it.meta.has_finalizer(name))
        };
        for (&kind, store) in &self.cache.stores {
            for config in store.all() {
                let key = ConfigKey { kind, key: config.key() };
                let needs: BTreeSet<_> = self.needs(&key, &config).collect();
                if self.cache.shared.index.users(&key) > 0
                    && !(self.cache.sources(&key, &config).is_ok() && needs.iter().all(has_finalizer))
                {
                    broken.push(key.clone());
                }
                inherited.retain(|input| !needs.contains(input));
                kept.insert(key, needs);
            }
        }
        for key in broken {
            // Nothing records which config an earlier process kept these for, so this config keeps all that it could
            // have named.
            let in_reach =
                inherited.iter().filter(|it| key.key.namespace.is_none() || it.key.namespace == key.key.namespace);
            kept.entry(key.clone()).or_default().extend(had.get(&key).into_iter().flatten().chain(in_reach).cloned());
        }
        kept
    }

    async fn remove_from_input(&self, input: &Input, name: &str) -> Result<()> {
        let store = self.cache.watches.store(input);
        if let Some(object) = store.refresh(&input.key).await? {
            self.in_use.remove(&store, &object, &[name]).await?;
        }
        Ok(())
    }

    fn needs(&self, key: &ConfigKey, config: &Object) -> impl Iterator<Item = Input> + use<> {
        let sources =
            (self.cache.shared.index.users(key) > 0).then(|| self.cache.sources(key, config).unwrap_or_default());
        sources.into_iter().flatten().filter_map(|source| Input::of(&source))
    }
}
