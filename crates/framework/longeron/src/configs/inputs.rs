//! Reads what provider configs name.
//!
//! A Secret or ConfigMap that is in use has our label, so one watch for each kind covers all of those. The others, such
//! as a Secret that is missing or whose config has no users, are followed by name. So is each one that is outside the
//! namespaces of this share.

use std::{collections::HashMap, ffi::OsString, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use longeron_core::Source;
use longeron_kube::internal::{
    cluster::{Api, ApiError, ByName, Filter, Key, Object, Store},
    queue::{Due, Queue},
};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use super::relation::Relation;
pub(super) use crate::sources::Input;
use crate::{Inputs, config_key::ConfigKey, context::Context as Shared, sources::value_in};

/// As much as a Secret can hold.
const MAX_FILE: u64 = 1 << 20;

/// The Secrets and ConfigMaps that provider configs name.
pub(super) struct InputCache {
    kinds: HashMap<&'static str, KindCache>,
    /// What the current spec of each config names.
    readers: Arc<Mutex<Relation>>,
    /// Inputs whose finalizer may no longer be needed.
    pub(super) release_queue: Arc<Queue<Input>>,
}

struct KindCache {
    labelled: Arc<Store>,
    others: Arc<ByName>,
}

impl InputCache {
    /// `label` is on the inputs that have our finalizer.
    pub(super) fn new(shared: &Shared, label: &str) -> Self {
        let (readers, release_queue) =
            (Arc::<Mutex<Relation>>::default(), Queue::new(shared.options.max_reconcile_rate));
        let (share, is_share) = (&shared.options.share, !shared.options.share.is_whole());
        let of_kind = |kind| {
            let (readers, config_queue) = (readers.clone(), shared.index.config_queue.clone());
            let queue_readers = move |key: &Key| {
                for config in readers.lock().configs(&Input { kind, key: key.clone() }) {
                    config_queue.push(config, Due::now(true));
                }
            };
            let api = Api::core(&shared.client, kind);
            let others = ByName::new(api.clone(), share, queue_readers.clone());
            let (by_name, release_queue) = (others.clone(), release_queue.clone());
            let labelled = Store::new(api, Filter::HasLabel(label.into()).within(share.namespaces()), move |change| {
                by_name.forget(change.key);
                queue_readers(change.key);
                // An earlier process, or a restore, may have left a finalizer that no config needs. So may a share
                // that has been retired, which matters once the input is deleted.
                let has_appeared = |new: &Object| change.old.is_none_or(|old| old.meta.uid != new.meta.uid);
                if change.new.is_some_and(|new| has_appeared(new) || (is_share && new.meta.is_deleting())) {
                    release_queue.push(&Input { kind, key: change.key.clone() }, Due::now(false));
                }
            });
            (kind, KindCache { labelled, others })
        };
        Self { kinds: Input::KINDS.map(of_kind).into(), readers, release_queue }
    }

    pub(super) fn stores(&self) -> impl Iterator<Item = &Arc<Store>> {
        self.kinds.values().map(|kind| &kind.labelled)
    }

    pub(super) fn assume(&self, kind: &str, object: &Arc<Object>) {
        self.kinds[kind].others.assume(object.clone());
    }

    /// Watches the inputs that lack the label, until dropped.
    pub(super) async fn watch_unlabelled(&self) {
        join_all(self.kinds.values().map(|kind| kind.others.clone().run())).await;
    }

    /// Records that `config` now names `inputs`, and stops following what no config names.
    pub(super) fn set_inputs(&self, config: &ConfigKey, inputs: &[Input]) {
        let mut readers = self.readers.lock();
        for input in readers.inputs(config).to_vec().iter().filter(|input| !inputs.contains(input)) {
            readers.remove(config, input);
            if readers.configs(input).is_empty() {
                self.kinds[input.kind].others.forget(&input.key);
            }
        }
        inputs.iter().for_each(|input| readers.insert(config, input));
    }

    /// What the config names. It is empty if the config is invalid or gone.
    pub(super) fn named_by(&self, config: &ConfigKey) -> Vec<Input> {
        self.readers.lock().inputs(config).to_vec()
    }

    /// The configs that name `input`.
    pub(super) fn readers(&self, input: &Input) -> Vec<ConfigKey> {
        self.readers.lock().configs(input).to_vec()
    }

    /// The cache of the labelled objects of the input's kind. Patch an input through it.
    pub(super) fn labelled(&self, input: &Input) -> &Store {
        &self.kinds[input.kind].labelled
    }

    /// The input, if it is cached.
    pub(super) fn get(&self, input: &Input) -> Option<Arc<Object>> {
        let KindCache { labelled, others } = &self.kinds[input.kind];
        labelled.get(&input.key).or_else(|| others.get(&input.key))
    }

    pub(super) async fn find(&self, input: &Input) -> Result<Option<Arc<Object>>, ApiError> {
        let KindCache { labelled, others } = &self.kinds[input.kind];
        if let Some(object) = labelled.get(&input.key) {
            return Ok(Some(object));
        }
        let found = others.find(&input.key).await;
        // The label may have been added, or the config edited, since the checks that would have forgotten this input.
        if labelled.get(&input.key).is_some() || self.readers.lock().configs(input).is_empty() {
            others.forget(&input.key);
        }
        found
    }

    /// Whether the input is in a namespace that this share does not watch.
    pub(super) fn is_outside(&self, input: &Input) -> bool {
        !self.labelled(input).covers(&input.key)
    }

    /// Reads the input from the API server.
    pub(super) async fn refresh(&self, input: &Input) -> Result<Option<Arc<Object>>, ApiError> {
        let KindCache { labelled, others } = &self.kinds[input.kind];
        if labelled.get(&input.key).is_some() {
            return labelled.refresh(&input.key).await;
        }
        others.invalidate(&input.key);
        self.find(input).await
    }

    /// Stops trusting the cached input, after a write of it has conflicted.
    pub(super) async fn invalidate(&self, input: &Input) {
        let KindCache { labelled, others } = &self.kinds[input.kind];
        if !others.invalidate(&input.key) {
            // If this fails, the watch brings the same news.
            _ = labelled.refresh(&input.key).await;
        }
    }

    /// Reads the sources of a config in `namespace`.
    pub(super) async fn read(&self, sources: &[Source], namespace: Option<&str>) -> Result<Inputs> {
        let mut inputs = Inputs { values: Vec::with_capacity(sources.len()), namespace: namespace.map(Into::into) };
        for source in sources {
            let value = self.value(source).await.with_context(|| format!("cannot read {source}"))?;
            inputs.values.extend(value.map(|value| (source.clone(), value)));
        }
        Ok(inputs)
    }

    /// `None` if the source is optional and missing.
    async fn value(&self, source: &Source) -> Result<Option<Vec<u8>>> {
        if let Some(input) = Input::of(source) {
            return value_in(source, self.find(&input).await?.as_deref());
        }
        let is_optional = matches!(source, Source::Optional(_));
        Ok(match source.place() {
            Source::Environment(name) if is_optional => std::env::var_os(name).map(OsString::into_encoded_bytes),
            Source::Environment(name) => Some(std::env::var_os(name).context("it is not set")?.into_encoded_bytes()),
            Source::File(path) if is_optional && !tokio::fs::try_exists(path).await? => None,
            Source::File(path) => Some(read_file(path).await?),
            Source::Identity => Some(Vec::new()),
            _ => bail!("this kind of source is not supported"),
        })
    }
}

async fn read_file(path: &str) -> Result<Vec<u8>> {
    // Opening a pipe would block a thread for good.
    ensure!(tokio::fs::metadata(path).await?.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(MAX_FILE + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() as u64 <= MAX_FILE, "it is larger than 1 MiB");
    Ok(bytes)
}
