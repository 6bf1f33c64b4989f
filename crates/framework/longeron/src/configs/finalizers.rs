//! Finalizers on a config in use and on all that it reads, so that a namespace can be torn down in any order.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use longeron_kube::internal::{cluster::Object, finalizers};

use super::{cache::ConfigCache, inputs::Input, locks::Locks, reach::Reach, release::Releaser};
use crate::config_key::ConfigKey;

/// Crossplane's finalizer on provider configs.
pub(super) const IN_USE: &str = "in-use.crossplane.io";

/// Adds the finalizers that a config needs. Nothing that it does for one config waits for another config.
pub(super) struct Finalizers {
    cache: Arc<ConfigCache>,
    pub(super) releaser: Arc<Releaser>,
    /// Locked while a config's finalizer changes, so that no create relies on one that is about to be removed.
    locks: Locks<ConfigKey>,
}

impl Finalizers {
    pub(super) fn new(cache: &Arc<ConfigCache>) -> Self {
        Self { cache: cache.clone(), releaser: Releaser::new(cache), locks: Locks::default() }
    }

    /// Whether the caches show our finalizers on the config and on all of `inputs`.
    pub(super) async fn are_present(&self, key: &ConfigKey, inputs: impl Iterator<Item = Input>) -> bool {
        let _config = self.locks.lock(key).await;
        for input in inputs {
            let _input = self.releaser.locks.lock(&input).await;
            if !self.cache.is_protected(&input) {
                return false;
            }
        }
        self.cache.get(key).is_some_and(|config| config.meta.has_finalizer(IN_USE))
    }

    /// Adds what the config needs, and has what it no longer needs released. The error is about this config alone.
    pub(super) async fn update(&self, key: &ConfigKey) -> Result<()> {
        let added = self.add(key).await;
        added.and(self.releaser.update(key))
    }

    /// Explains why an input that is being deleted has not gone.
    pub(super) fn terminating_input(&self, key: &ConfigKey) -> Option<String> {
        let is_deleting = |input: &Input| self.cache.inputs.get(input).is_some_and(|it| it.meta.is_deleting());
        let input = self.cache.needs(key).into_iter().find(is_deleting)?;
        Some(format!(
            "{input} is being deleted, and is kept while resources use this config: to change its value, edit it in \
             place or point the config at another"
        ))
    }

    /// Adds the finalizer to the config, and to its inputs if it has users.
    pub(super) async fn add(&self, key: &ConfigKey) -> Result<()> {
        let _config = self.locks.lock(key).await;
        let config = self.cache.find(key).await?;
        let on_config = async {
            ensure!(config.meta.has_finalizer(IN_USE) || !config.meta.is_deleting(), "{key} is being deleted");
            finalizers::add(&self.cache.stores[&key.kind], &config, IN_USE).await.with_context(|| key.to_string())
        };
        let on_inputs = async {
            for input in self.cache.needs(key) {
                self.add_to_input(key, &input).await.with_context(|| input.to_string())?;
            }
            Ok(())
        };
        let (on_config, on_inputs) = tokio::join!(on_config, on_inputs);
        on_config.and(on_inputs)
    }

    async fn add_to_input(&self, key: &ConfigKey, input: &Input) -> Result<()> {
        let (_input, ConfigCache { inputs, in_use, .. }) = (self.releaser.locks.lock(input).await, &*self.cache);
        let Some(object) = inputs.find(input).await? else { return Ok(()) };
        self.releaser.keep(key, input);
        let stated = Reach::stated(&object.meta, in_use.label());
        let reach = stated.with(Reach::of(key, input), &self.cache.shared.options.share);
        let added = in_use.with_value(reach.as_str()).add(inputs.labelled(input), &object, &[in_use.label()]).await;
        if added.as_ref().is_err_and(|error| error.is_conflict() || error.is_not_found()) {
            inputs.invalidate(input).await;
        }
        added?;
        // Outside the share's namespaces, no cache takes in the reply to the patch.
        if inputs.is_outside(input) && (reach != stated || !object.meta.has_finalizer(in_use.label())) {
            inputs.refresh(input).await?;
        }
        Ok(())
    }

    /// Fails if the config or one of its inputs is being deleted. Another share may have found no user of it just
    /// before the new one was created, and be about to remove the finalizer.
    pub(super) async fn check_new_user(&self, key: &ConfigKey) -> Result<()> {
        let fix = "so it takes no new users: name another config in spec.providerConfigRef";
        let config =
            self.cache.stores[&key.kind].refresh(&key.key).await.with_context(|| format!("cannot read {key}"))?;
        ensure!(config.is_none_or(|it| !it.meta.is_deleting()), "{key} is being deleted, {fix}");
        for input in self.cache.inputs.named_by(key) {
            let object = self.cache.inputs.refresh(&input).await.with_context(|| format!("cannot read {input}"))?;
            ensure!(object.is_none_or(|it| !it.meta.is_deleting()), "the {input} of {key} is being deleted, {fix}");
        }
        Ok(())
    }

    /// Removes the finalizer from a deleted config, unless the config has just gained a user.
    pub(super) async fn remove_from_config(&self, key: &ConfigKey, config: &Object) -> Result<()> {
        let _config = self.locks.lock(key).await;
        if self.cache.shared.index.users(key) == 0 {
            finalizers::remove(&self.cache.stores[&key.kind], config, IN_USE).await?;
        }
        Ok(())
    }
}
