//! Finds the objects that references name, and queues a referrer when one of them changes.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, bail, ensure};
use kube::core::ApiResource;
use longeron_core::{
    Reference,
    wire::{Managed, Status, Uid, keys},
};
use longeron_kube::internal::{
    cluster::{Api, ApiError, Change, DependencyWatch, Key, Object, gvk, resource},
    queue::Queue,
    share::Share,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::site::{Need, sites};
use crate::{
    erased::AnyConnector,
    family::{Family, Scope},
    index::ResourceIndex,
    readers::Readers,
};

/// An object of one of our kinds or, with no name, any such object in the namespace.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Target {
    gvk: String,
    namespace: Option<String>,
    name: Option<String>,
}

/// The object with this name or, with no name, any that has these labels.
pub(crate) struct Dependency {
    pub(crate) gvk: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
}

type RunningWatch = (Arc<DependencyWatch>, AbortOnDropHandle<()>);

pub(crate) struct Targets {
    family: Family,
    share: Share,
    client: kube::Client,
    pub(super) index: Arc<ResourceIndex>,
    /// The kinds that this provider serves, in both scopes.
    served: HashSet<String>,
    /// The references to each of those.
    references: HashMap<String, Vec<&'static Reference>>,
    readers: Mutex<Readers<Target>>,
    /// The watches on other providers' kinds. Each starts once an object of its kind could be read.
    watches: Mutex<HashMap<String, RunningWatch>>,
    /// Whether the caches hold objects that are not stored, so that selectors must search there.
    is_rehearsal: AtomicBool,
}

impl Targets {
    pub(crate) fn new(
        client: &kube::Client,
        family: &Family,
        share: &Share,
        index: &Arc<ResourceIndex>,
        connectors: &[Arc<dyn AnyConnector>],
    ) -> Arc<Self> {
        let kinds = || connectors.iter().flat_map(|it| [Scope::Cluster, Scope::Namespaced].map(|scope| (it, scope)));
        let mut this = Self {
            family: family.clone(),
            share: share.clone(),
            client: client.clone(),
            index: index.clone(),
            served: kinds().map(|(connector, scope)| gvk(&connector.resource(family, scope))).collect(),
            references: HashMap::new(),
            readers: Mutex::default(),
            watches: Mutex::default(),
            is_rehearsal: AtomicBool::new(false),
        };
        for (connector, scope) in kinds() {
            for reference in connector.references() {
                let kind = gvk(&this.kind(reference, scope == Scope::Namespaced));
                this.references.entry(kind).or_default().push(reference);
            }
        }
        Arc::new(this)
    }

    /// The kind that `reference` points at.
    pub(crate) fn kind(&self, reference: &Reference, is_namespaced: bool) -> ApiResource {
        let scope = if is_namespaced { Scope::Namespaced } else { Scope::Cluster };
        self.family
            .target(reference, scope)
            .filter(|kind| self.is_own(kind) || reference.cluster_api.is_empty())
            .unwrap_or_else(|| {
                let api_version = if is_namespaced { reference.namespaced_api } else { reference.cluster_api };
                let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
                resource(group, version, reference.kind, reference.plural)
            })
    }

    pub(crate) fn is_own(&self, kind: &ApiResource) -> bool {
        self.served.contains(&gvk(kind))
    }

    /// Records which of our own objects the object with this UID now depends on.
    pub(crate) fn set(&self, uid: &Uid, object: Option<&Managed>, references: &[Reference]) {
        let all = object.into_iter().flat_map(|object| self.dependencies(object, references));
        let own = all.filter(|it| self.served.contains(&it.gvk));
        let targets = own.map(|Dependency { gvk, namespace, name, .. }| Target { gvk, namespace, name }).collect();
        self.readers.lock().set(uid, targets);
    }

    /// Queues the referrers of an object of our own kind `gvk`, if the change could alter what they resolve to.
    pub(crate) fn note_change(&self, gvk: &str, Change { key, old, new }: &Change<'_>) {
        let Some(references) = self.references.get(gvk) else { return };
        let readers_of = |name| {
            self.readers.lock().of(&Target {
                gvk: gvk.into(),
                namespace: key.namespace.as_deref().map(Into::into),
                name,
            })
        };
        let readers = [readers_of(Some(key.name.to_string())), readers_of(None)].concat();
        let summary = |object: &Object| {
            let values: Vec<_> = references.iter().map(|reference| value(reference, object).ok()).collect();
            (values, object.meta.labels.clone(), object.meta.controller().map(|owner| owner.uid.clone()))
        };
        if !readers.is_empty() && old.map(summary) != new.map(summary) {
            readers.iter().for_each(|uid| self.index.wake(uid));
        }
    }

    /// Forgets which objects of other providers `referrer` has read.
    pub(crate) fn forget_reads(&self, queue: &Arc<Queue<Key>>, referrer: &Key) {
        self.watches.lock().values().for_each(|(watch, _)| watch.clear(queue, referrer));
    }

    /// Reads an object of another provider's `kind`, and from now on queues `referrer` whenever it changes.
    pub(super) async fn read(
        &self,
        kind: &ApiResource,
        (queue, referrer): (&Arc<Queue<Key>>, &Key),
        target: &Key,
    ) -> Result<Option<Object>, ApiError> {
        let known = self.watches.lock().get(&gvk(kind)).map(|(watch, _)| watch.clone());
        if let Some(watch) = known {
            return watch.read(queue, referrer, target).await;
        }
        let api = self.api(kind);
        api.get(target).await?;
        let start = || {
            let watch = DependencyWatch::optional(api, &self.share);
            (watch.clone(), AbortOnDropHandle::new(tokio::spawn(watch.run())))
        };
        let watch = self.watches.lock().entry(gvk(kind)).or_insert_with(start).0.clone();
        watch.read(queue, referrer, target).await
    }

    pub(crate) fn begin_rehearsal(&self) {
        self.is_rehearsal.store(true, Ordering::Relaxed);
    }

    /// The objects in `namespace` that may match the label selector `labels`.
    pub(super) async fn list(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        match self.index.store(&gvk(kind)).filter(|_| self.is_rehearsal.load(Ordering::Relaxed)) {
            Some(store) => Ok(store.all().into_iter().filter(|it| it.meta.namespace.as_deref() == namespace).collect()),
            None => Ok(self.api(kind).list(namespace, labels).await?.into_iter().map(Arc::new).collect()),
        }
    }

    /// What the references of `object` point at, unless their values are the user's own.
    pub(crate) fn dependencies(&self, object: &Managed, references: &[Reference]) -> Vec<Dependency> {
        let (own, mut all) = (object.meta.namespace.as_deref(), Vec::new());
        for reference in references {
            let sites = sites(object, reference).into_iter().filter(|it| it.need != Need::Keep);
            all.extend(sites.flat_map(|it| it.pointers).map(|pointer| Dependency {
                gvk: gvk(&self.kind(reference, own.is_some())),
                namespace: pointer.namespace(own).map(Into::into),
                name: pointer.name,
                labels: pointer.match_labels,
            }));
        }
        all
    }

    pub(super) fn api(&self, kind: &ApiResource) -> Api {
        Api::new(&self.client, kind.clone())
    }
}

/// The value that `target` gives the parameter. The error says why it gives none yet.
pub(super) fn value(reference: &Reference, target: &Object) -> Result<Value> {
    let (kind, name) = (reference.kind, &target.meta.name);
    let status = || target.status::<Status>().with_context(|| format!("the status of {kind} {name} cannot be read"));
    if reference.needs_ready {
        ensure!(!target.meta.is_deleting(), "{kind} {name} is being deleted");
        ensure!(status()?.conditions.is_true("Ready"), "{kind} {name} is not Ready yet");
    }
    let (what, text) = match reference.status_field {
        None => ("external name".into(), target.meta.annotation(keys::EXTERNAL_NAME).map(String::from)),
        Some(path) => {
            let state = status()?.at_provider.unwrap_or_default();
            let text = match path.split('.').fold(&state, |value, step| &value[step]) {
                Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
                Value::Number(number) => Some(number.to_string()),
                _ => None,
            };
            (format!("status.atProvider.{path}"), text)
        }
    };
    let text = text.with_context(|| format!("{kind} {name} has no {what} yet"))?;
    match text.parse::<i64>() {
        _ if !reference.integer => Ok(json!(text)),
        Ok(number) => Ok(json!(number)),
        Err(_) => bail!("the {what} of {kind} {name} is {text:?}, not a number yet"),
    }
}
