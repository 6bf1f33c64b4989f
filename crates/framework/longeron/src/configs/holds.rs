//! Finalizers on a config in use and on all that it reads, so that a namespace can be torn down in any order.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use longeron_kube::cluster::{Object, Write};
use serde_json::json;

use super::{ConfigKey, Configs, inputs::Input};
use crate::family::{Family, Scope};

/// Crossplane's finalizer on provider configs.
pub(super) const IN_USE: &str = "in-use.crossplane.io";

type Kept = HashMap<ConfigKey, BTreeSet<Input>>;

/// The inputs that may carry our finalizer.
#[derive(Default)]
pub(super) struct Held {
    inputs: BTreeSet<Input>,
    /// What is held on each config's behalf.
    kept: Kept,
    /// Whether the last sweep went through.
    swept: bool,
}

/// Both a finalizer, and a label by which to find it again. It differs between providers that share a Secret.
pub(super) fn hold_name(family: &Family) -> String {
    format!("longeron.dev/in-use-{}", family.group(Scope::Cluster))
}

impl Configs {
    fn hold_name(&self) -> String {
        hold_name(&self.shared.family)
    }

    /// Whether the caches show the config and its inputs as held.
    pub(super) async fn is_held(&self, key: &ConfigKey, mut inputs: impl Iterator<Item = Input>) -> bool {
        let (_settled, name) = (self.holds.read().await, self.hold_name());
        let has = |object: Option<Arc<Object>>, name| object.is_some_and(|object| object.meta.has_finalizer(name));
        has(self.stores[&key.kind].get(&key.key), IN_USE)
            && inputs.all(|input| has(self.watches.store(&input).get(&input.key), &name))
    }

    /// Brings the config's holds up to date. With nothing to change, it keeps no one waiting.
    pub(super) async fn account(&self, key: &ConfigKey) -> Result<()> {
        let needs: BTreeSet<_> = self.needs(key, &*self.find(key).await?).collect();
        let taken = if self.is_held(key, needs.iter().cloned()).await { Ok(()) } else { self.hold(key).await };
        let is_swept = |held: &Held| held.swept && held.kept.get(key) == Some(&needs);
        if !is_swept(&*self.holds.read().await) {
            self.sweep().await?;
        }
        taken
    }

    /// Explains a deletion that our finalizer is holding up.
    pub(super) fn terminating_input(&self, key: &ConfigKey, config: &Object) -> Option<String> {
        let is_deleting =
            |input: &Input| self.watches.store(input).get(&input.key).is_some_and(|it| it.meta.is_deleting());
        let input = self.needs(key, config).find(is_deleting)?;
        Some(format!(
            "{input} is being deleted, and is kept while resources use this config: to change its value, edit it in \
             place or point the config at another"
        ))
    }

    /// Holds the config, and its inputs if it has users.
    pub(super) async fn hold(&self, key: &ConfigKey) -> Result<()> {
        let (mut held, name) = (self.holds.write().await, self.hold_name());
        let config = self.find(key).await?;
        if !config.meta.has_finalizer(IN_USE) {
            ensure!(!config.meta.is_deleting(), "{key} is being deleted");
            let patch = json!({"metadata": {"finalizers": config.meta.finalizers_with(IN_USE, true)}});
            self.stores[&key.kind].patch(&config, patch, Write::Plain).await.context(key.to_string())?;
        }
        for input in self.needs(key, &config) {
            let store = self.watches.store(&input);
            let Some(object) = store.find(&input.key).await.context(input.to_string())? else { continue };
            held.inputs.insert(input.clone());
            held.kept.entry(key.clone()).or_default().insert(input.clone());
            if !object.meta.has_finalizer(&name) || object.meta.labels.get(&name).is_none() {
                let metadata = json!({"finalizers": object.meta.finalizers_with(&name, true), "labels": {&name: ""}});
                store.patch(&object, json!({"metadata": metadata}), Write::Plain).await.context(input.to_string())?;
            }
        }
        Ok(())
    }

    /// Lets a deleted config go, unless it has just gained a user.
    pub(super) async fn release(&self, key: &ConfigKey, config: &Object) -> Result<()> {
        let _held = self.holds.write().await;
        if self.shared.directory.users(key) == 0 && config.meta.has_finalizer(IN_USE) {
            let patch = json!({"metadata": {"finalizers": config.meta.finalizers_with(IN_USE, false)}});
            self.stores[&key.kind].api.patch(config, patch, Write::Plain).await?;
            self.stores[&key.kind].refresh(&key.key).await?;
        }
        Ok(())
    }

    /// Sweeps, unless the last sweep went through and every labelled input is one that this process holds.
    pub(super) async fn sweep_strays(&self) -> Result<()> {
        let held = self.holds.read().await;
        let is_known = self.strays.forget_inputs(&held.inputs) && held.swept;
        drop(held);
        if is_known { Ok(()) } else { self.sweep().await }
    }

    /// Lets go of every input that no config in use needs.
    pub(super) async fn sweep(&self) -> Result<()> {
        let (mut held, name) = (self.holds.write().await, self.hold_name());
        held.swept = false;
        let inherited = &self.strays.take_inputs() - &held.inputs;
        held.inputs.extend(inherited.clone());
        held.kept = self.to_keep(&held.kept, inherited);
        let unneeded = &held.inputs - &held.kept.values().flatten().cloned().collect();
        // One input that cannot be released must not keep the others.
        let mut result = Ok(());
        for input in unneeded {
            match self.let_go(&input, &name).await {
                Ok(()) => _ = held.inputs.remove(&input),
                Err(error) => result = Err(error.context(format!("cannot release {input}"))),
            }
        }
        held.swept = result.is_ok();
        result
    }

    /// What each config needs. One that is in use and broken also keeps what it had, which mending it may call for.
    fn to_keep(&self, had: &Kept, mut inherited: BTreeSet<Input>) -> Kept {
        let (mut kept, mut broken, name) = (Kept::new(), Vec::new(), self.hold_name());
        let is_held =
            |input: &Input| self.watches.store(input).get(&input.key).is_some_and(|it| it.meta.has_finalizer(&name));
        for (&kind, store) in &self.stores {
            for config in store.all() {
                let key = ConfigKey { kind, key: config.key() };
                let needs: BTreeSet<_> = self.needs(&key, &config).collect();
                if self.shared.directory.users(&key) > 0
                    && !(self.sources(&key, &config).is_ok() && needs.iter().all(is_held))
                {
                    broken.push(key.clone());
                }
                inherited.retain(|input| !needs.contains(input));
                kept.insert(key, needs);
            }
        }
        for key in broken {
            // An earlier process left no word of whose they were, so any that the config could have named stay.
            let in_reach =
                inherited.iter().filter(|it| key.key.namespace.is_none() || it.key.namespace == key.key.namespace);
            kept.entry(key.clone()).or_default().extend(had.get(&key).into_iter().flatten().chain(in_reach).cloned());
        }
        kept
    }

    async fn let_go(&self, input: &Input, name: &str) -> Result<()> {
        let store = self.watches.store(input);
        if let Some(object) = store.refresh(&input.key).await? {
            let metadata = json!({"finalizers": object.meta.finalizers_with(name, false), "labels": {name: null}});
            store.api.patch(&object, json!({"metadata": metadata}), Write::Plain).await?;
            // The reply to a patch that ends a deletion still shows the object.
            store.refresh(&input.key).await?;
        }
        Ok(())
    }

    fn needs(&self, key: &ConfigKey, config: &Object) -> impl Iterator<Item = Input> + use<> {
        let sources = (self.shared.directory.users(key) > 0).then(|| self.sources(key, config).unwrap_or_default());
        sources.into_iter().flatten().filter_map(|source| Input::of(&source))
    }
}
