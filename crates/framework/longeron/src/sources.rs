//! Reads and watches the Secrets and ConfigMaps that managed resources name.
//!
//! Unlike a provider config's inputs, they get no finalizer or label: a deletion does not need them.

use std::{collections::HashMap, fmt, sync::Arc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use longeron_core::{
    Source,
    wire::{Meta, Uid},
};
use longeron_kube::internal::{
    cluster::{Api, ByName, Key, Object},
    share::Share,
    tenancy,
};
use parking_lot::Mutex;

use crate::{Inputs, index::ResourceIndex, readers::Readers};

/// The most sources of one object.
const MAX_SOURCES: usize = 64;

/// A Secret or ConfigMap that a spec names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Input {
    pub(crate) kind: &'static str,
    pub(crate) key: Key,
}

impl Input {
    pub(crate) const KINDS: [&str; 2] = ["Secret", "ConfigMap"];

    pub(crate) fn of(source: &Source) -> Option<Self> {
        let (kind, selector) = match source.place() {
            Source::Secret(selector) => ("Secret", selector),
            Source::ConfigMap(selector) => ("ConfigMap", selector),
            _ => return None,
        };
        Some(Self { kind, key: Key::new(Some(&selector.namespace), &selector.name) })
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

/// The value of `source` in the Secret or ConfigMap that it names. `None` if it is optional and missing.
pub(crate) fn value_in(source: &Source, object: Option<&Object>) -> Result<Option<Vec<u8>>> {
    let (mut data, key) = match source.place() {
        Source::Secret(selector) => (object.map(Object::secret_data), &selector.key),
        Source::ConfigMap(selector) => (object.map(Object::config_map_data), &selector.key),
        _ => bail!("it is neither a Secret nor a ConfigMap"),
    };
    match data.as_mut().and_then(|data| data.remove(key)) {
        None if !matches!(source, Source::Optional(_)) => {
            bail!("it has only the keys {:?}", data.context("it does not exist")?.keys())
        }
        value => Ok(value),
    }
}

/// The cache of the objects that managed resources name.
pub(crate) struct Sources {
    kinds: HashMap<&'static str, Arc<ByName>>,
    readers: Arc<Mutex<Readers<Input>>>,
}

impl Sources {
    pub(crate) fn new(client: &kube::Client, share: &Share, index: &Arc<ResourceIndex>) -> Arc<Self> {
        let readers = Arc::<Mutex<Readers<Input>>>::default();
        let of_kind = |kind| {
            let (readers, index) = (readers.clone(), index.clone());
            let on_change = move |key: &Key| {
                let readers = readers.lock().of(&Input { kind, key: key.clone() });
                readers.iter().for_each(|uid| index.wake(uid));
            };
            (kind, ByName::new(Api::core(client, kind), share, on_change))
        };
        Arc::new(Self { kinds: Input::KINDS.map(of_kind).into(), readers })
    }

    /// Has reads of a Secret or ConfigMap give `object`.
    pub(crate) fn assume(&self, kind: &str, object: &Arc<Object>) {
        self.kinds[kind].assume(object.clone());
    }

    /// Watches until dropped.
    pub(crate) async fn watch(&self) {
        join_all(self.kinds.values().map(|kind| kind.clone().run())).await;
    }

    /// Records that the object with this UID now names `sources`, and stops following what no object names.
    pub(crate) fn set(&self, uid: &Uid, sources: &[Source]) {
        let unread = self.readers.lock().set(uid, sources.iter().take(MAX_SOURCES).filter_map(Input::of).collect());
        unread.iter().for_each(|input| self.kinds[input.kind].forget(&input.key));
    }

    /// Reads the sources of `reader`. Returns those that could be read, and the error of the first that could not.
    pub(crate) async fn read(&self, reader: &Meta, sources: &[Source]) -> (Inputs, Result<()>) {
        let (mut inputs, mut result) = (Inputs { values: Vec::new(), namespace: reader.namespace.clone() }, Ok(()));
        if sources.len() > MAX_SOURCES {
            return (inputs, Err(anyhow!("the spec names more than {MAX_SOURCES} Secrets and ConfigMaps")));
        }
        for source in sources {
            match self.value(reader, source).await.with_context(|| format!("cannot read {source}")) {
                Ok(value) => inputs.values.extend(value.map(|value| (source.clone(), value))),
                Err(error) => result = result.and(Err(error)),
            }
        }
        (inputs, result)
    }

    async fn value(&self, reader: &Meta, source: &Source) -> Result<Option<Vec<u8>>> {
        let input = Input::of(source).context("a resource may name only Secrets and ConfigMaps")?;
        ensure!(
            tenancy::may_read(reader.namespace.as_deref(), source),
            "a namespaced resource may read only its own namespace: move it here, and remove the namespace from the spec"
        );
        let cache = &self.kinds[input.kind];
        let found = cache.find(&input.key).await;
        // The spec may have been edited since this reconcile began.
        if !self.readers.lock().has(&input) {
            cache.forget(&input.key);
        }
        value_in(source, found?.as_deref())
    }
}
