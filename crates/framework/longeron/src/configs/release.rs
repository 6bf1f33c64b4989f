//! Removes our finalizer from each Secret and ConfigMap that no provider config needs any more.
//!
//! Each input is reconciled by itself, so one that cannot be updated troubles only the configs that used it.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, bail};
use kube::core::ApiResource;
use longeron_core::plan::Event;
use longeron_kube::internal::{
    cluster::ApiError,
    dispatch::{Reconciled, Worker},
    queue::{Due, Queue, WorkItem},
};
use parking_lot::Mutex;

use super::{cache::ConfigCache, inputs::Input, locks::Locks, other_needs::OtherNeeds, relation::Relation};
use crate::config_key::ConfigKey;

/// The reason of the condition and the Event about a finalizer that cannot be added or removed.
pub(super) const CANNOT_UPDATE: &str = "CannotUpdateFinalizer";

pub(super) struct Releaser {
    cache: Arc<ConfigCache>,
    /// The configs for whose sake each input may have our finalizer.
    keepers: Mutex<Relation>,
    /// Why the last release of an input failed.
    errors: Mutex<HashMap<Input, String>>,
    /// Locked while an input's finalizer changes, so that no create relies on one that is about to be removed.
    pub(super) locks: Locks<Input>,
    other_needs: Option<OtherNeeds>,
}

impl Releaser {
    pub(super) fn new(cache: &Arc<ConfigCache>) -> Arc<Self> {
        let (keepers, errors, locks) = Default::default();
        Arc::new(Self { cache: cache.clone(), keepers, errors, locks, other_needs: OtherNeeds::new(cache) })
    }

    /// Records that `input` has the finalizer, or is about to get it, for the sake of `config`.
    pub(super) fn keep(&self, config: &ConfigKey, input: &Input) {
        self.keepers.lock().insert(config, input);
    }

    /// Queues the inputs that `config` has kept and no longer needs. Fails if the last release of one of them failed.
    pub(super) fn update(&self, config: &ConfigKey) -> Result<()> {
        let (keepers, needs) = (self.keepers.lock(), self.cache.needs(config));
        let unneeded: Vec<_> = keepers.inputs(config).iter().filter(|input| !needs.contains(input)).collect();
        let errors = self.errors.lock();
        // An input that has failed is retried with backoff.
        for input in unneeded.iter().filter(|input| !errors.contains_key(input)) {
            self.queue().push(input, Due::now(true));
        }
        match unneeded.iter().find_map(|input| errors.get_key_value(input)) {
            Some((input, error)) => bail!("{input}: {error}"),
            None => Ok(()),
        }
    }

    /// Queues the inputs of `config` that are outside the share's namespaces, where no watch finds a finalizer that an
    /// earlier process left.
    pub(super) fn check_outside(&self, config: &ConfigKey) {
        let inputs = &self.cache.inputs;
        for input in inputs.named_by(config).iter().filter(|input| inputs.is_outside(input)) {
            self.queue().push(input, Due::now(false));
        }
    }

    /// Whether any config still keeps `input`. If so, those configs become its only keepers.
    ///
    /// A config with users keeps what it names. If such a config is broken, it also keeps its earlier inputs, since the
    /// fix may be to name those again.
    fn is_kept(&self, input: &Input) -> bool {
        // While this is locked, no `update` can miss an input that is about to be kept for its config.
        let mut keepers = self.keepers.lock();
        let earlier = keepers.configs(input).to_vec();
        let mut now = self.cache.inputs.readers(input);
        now.retain(|config| self.cache.shared.index.users(config) > 0);
        // Nothing records for which config an earlier process kept an input, so any that could have named it counts.
        let candidates =
            if earlier.is_empty() && now.is_empty() { self.configs_in_reach(input) } else { earlier.clone() };
        now.extend(candidates.into_iter().filter(|config| self.is_broken(config)));
        if !now.is_empty() {
            earlier.iter().filter(|config| !now.contains(config)).for_each(|config| keepers.remove(config, input));
            now.iter().for_each(|config| keepers.insert(config, input));
        }
        !now.is_empty()
    }

    fn configs_in_reach(&self, input: &Input) -> Vec<ConfigKey> {
        let is_trusted = self.cache.shared.options.trust_namespaced_configs;
        let mut configs = self.cache.shared.index.configs_in_use();
        configs.retain(|it| is_trusted || it.key.namespace.is_none() || it.key.namespace == input.key.namespace);
        configs
    }

    /// Whether the config has users, and is invalid or names an input that lacks the finalizer.
    fn is_broken(&self, key: &ConfigKey) -> bool {
        self.cache.get(key).filter(|_| self.cache.shared.index.users(key) > 0).is_some_and(|config| {
            self.cache.sources(key, &config).is_err()
                || !self.cache.needs(key).iter().all(|it| self.cache.is_protected(it))
        })
    }

    async fn release(&self, input: &Input) -> Result<Reconciled, ApiError> {
        let _input = self.locks.lock(input).await;
        if self.is_kept(input) {
            return Ok(Reconciled::Gone);
        }
        let earlier = self.keepers.lock().configs(input).to_vec();
        let reconciled = match &self.other_needs {
            Some(other_needs) => other_needs.release(input, &earlier).await?,
            None => self.remove_finalizer(input).await.map(|()| Reconciled::Gone)?,
        };
        let mut keepers = self.keepers.lock();
        keepers.configs(input).to_vec().iter().for_each(|config| keepers.remove(config, input));
        Ok(reconciled)
    }

    async fn remove_finalizer(&self, input: &Input) -> Result<(), ApiError> {
        let (store, name) = (self.cache.inputs.labelled(input), self.cache.in_use.label());
        let object = store.refresh(&input.key).await?;
        if let Some(object) = object.filter(|it| it.meta.has_finalizer(name) || it.meta.labels.get(name).is_some()) {
            self.cache.in_use.remove(store, &object, &[name]).await?;
        }
        Ok(())
    }
}

impl Worker for Releaser {
    type Key = Input;
    type State = ();

    const IS_COUNTED: bool = false;

    fn queue(&self) -> &Queue<Input> {
        &self.cache.inputs.release_queue
    }

    fn kind(&self, input: &Input) -> &ApiResource {
        &self.cache.inputs.labelled(input).api.resource
    }

    async fn reconcile(&self, item: &WorkItem<Input>, (): &mut ()) -> Result<Reconciled> {
        let (input, shared) = (&item.key, &self.cache.shared);
        let keepers = self.keepers.lock().configs(input).to_vec();
        let (reconciled, error) = match self.release(input).await {
            Ok(reconciled) => (reconciled, None),
            Err(error) if error.is_conflict() => return Err(error.into()),
            Err(error) => (Reconciled::Failed(item.backoff(shared.options.retry, false)), Some(error.message)),
        };
        let before = match &error {
            Some(error) => self.errors.lock().insert(input.clone(), error.clone()),
            None => self.errors.lock().remove(input),
        };
        if before.is_some() != error.is_some() {
            keepers.iter().for_each(|config| shared.index.config_queue.push(config, Due::now(false)));
        }
        let Some(error) = error else { return Ok(reconciled) };
        // The config may be gone, so the input shows the error too.
        if let Some(object) = self.cache.inputs.get(input).filter(|_| before.is_none()) {
            let event = Event::warning(CANNOT_UPDATE, format!("cannot remove {}: {error}", self.cache.in_use.label()));
            shared.recorder.record(self.kind(input), &object.meta, &event).await;
        }
        Ok(reconciled)
    }
}
