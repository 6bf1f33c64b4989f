//! Reads what provider configs name, with one watch by name on each Secret and ConfigMap.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use longeron_core::Source;
use longeron_kube::internal::{
    cluster::{Api, Filter, Key, Store},
    queue::Due,
};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio_util::task::AbortOnDropHandle;

use crate::{Inputs, config_key::ConfigKey, index::ResourceIndex};

/// As much as a Secret can hold.
const MAX_FILE: u64 = 1 << 20;

/// A Secret or ConfigMap that a config names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Input {
    pub(super) kind: &'static str,
    pub(super) key: Key,
}

impl Input {
    pub(super) const KINDS: [&str; 2] = ["Secret", "ConfigMap"];

    pub(super) fn of(source: &Source) -> Option<Self> {
        let (kind, selector) = match source {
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

struct Watched {
    store: Arc<Store>,
    readers: Arc<Mutex<BTreeSet<ConfigKey>>>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct Watches {
    client: kube::Client,
    index: Arc<ResourceIndex>,
    watched: Mutex<HashMap<Input, Watched>>,
}

impl Watches {
    pub(super) fn new(client: kube::Client, index: Arc<ResourceIndex>) -> Self {
        Self { client, index, watched: Mutex::default() }
    }

    /// Watches `sources` on behalf of `config`, and stops watching whatever else it named.
    pub(super) fn follow(&self, config: &ConfigKey, sources: &[Source]) {
        let inputs: BTreeSet<_> = sources.iter().filter_map(Input::of).collect();
        let mut watched = self.watched.lock();
        for input in &inputs {
            watched.entry(input.clone()).or_insert_with(|| self.start(input, config));
        }
        watched.retain(|input, watched| {
            let mut readers = watched.readers.lock();
            if inputs.contains(input) {
                readers.insert(config.clone())
            } else {
                readers.remove(config)
            };
            !readers.is_empty()
        });
    }

    fn start(&self, input: &Input, reader: &ConfigKey) -> Watched {
        let readers = Arc::new(Mutex::new(BTreeSet::from([reader.clone()])));
        let (index, to_queue) = (self.index.clone(), readers.clone());
        let store = Store::new(Api::core(&self.client, input.kind), Filter::Named(input.key.clone()), move |_| {
            for config in &*to_queue.lock() {
                index.config_queue.push(config, Due::now(true));
            }
        });
        Watched { _task: AbortOnDropHandle::new(tokio::spawn(store.clone().run())), store, readers }
    }

    /// The input's cache, or an empty one if it is not watched.
    pub(super) fn store(&self, input: &Input) -> Arc<Store> {
        let watched = self.watched.lock().get(input).map(|watched| watched.store.clone());
        watched.unwrap_or_else(|| Store::new(Api::core(&self.client, input.kind), Filter::All, |_| {}))
    }

    pub(super) async fn read(&self, sources: &[Source]) -> Result<Inputs> {
        let mut values = Vec::with_capacity(sources.len());
        for source in sources {
            let value = self.value(source).await.with_context(|| format!("cannot read {source}"))?;
            values.push((source.clone(), value));
        }
        Ok(Inputs(values))
    }

    async fn value(&self, source: &Source) -> Result<Vec<u8>> {
        match (source, Input::of(source)) {
            (Source::Secret(selector) | Source::ConfigMap(selector), Some(input)) => {
                let object = self.store(&input).find(&input.key).await?.context("it does not exist")?;
                let secret = matches!(source, Source::Secret(_));
                let mut data = if secret { object.secret_data() } else { object.config_map_data() };
                data.remove(&selector.key).with_context(|| format!("it has only the keys {:?}", data.keys()))
            }
            (Source::Environment(name), _) => Ok(std::env::var_os(name).context("it is not set")?.into_encoded_bytes()),
            (Source::File(path), _) => read_file(path).await,
            (Source::Identity, _) => Ok(Vec::new()),
            _ => bail!("this kind of source is not supported"),
        }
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
