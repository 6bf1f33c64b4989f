//! The objects that fleets make: how they are cached, labelled and let go.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use longeron_core::wire::{Meta, OwnerRef, StringMap};
use longeron_kube::internal::{
    cluster::{Api, Filter, Index, Key, Object, Store, Write, applied},
    queue::{Due, Queue},
};
use serde_json::{Value, json};

use crate::{
    Fleet,
    evidence::{Deletable, Owned},
    keys,
    lineage::Lineage,
};

/// Keys that speak of the object that carries them, and so are not passed on.
const OWN_PREFIXES: [&str; 2] = ["crossplane.io/", "longeron.dev/"];
/// Except these labels, which say whose jobs a pod runs.
const PASSED_ON: &str = "longeron.dev/github-";

/// The children of one kind, of all fleets of one kind.
pub(crate) struct Children {
    pub(crate) store: Arc<Store>,
    by_fleet: Arc<Index>,
}

impl Children {
    pub(crate) fn new(api: Api, fleet_kind: &str, queue: &Arc<Queue<Key>>) -> Self {
        let by_fleet = Arc::<Index>::default();
        let (index, queue) = (by_fleet.clone(), queue.clone());
        let store = Store::new(api, Filter::Label(keys::KIND, fleet_kind.into()), move |change| {
            let fleet_of = |it: &Object| Some(Key::new(it.meta.namespace.as_deref(), it.meta.labels.get(keys::NAME)?));
            let [old, new] = [change.old, change.new].map(|child| fleet_of(child?));
            index.update(change.key, &old, &new);
            old.iter().chain(&new).for_each(|fleet| queue.push(fleet, Due::now(true)));
        });
        Self { store, by_fleet }
    }

    /// Those that name this fleet, whether they are its own or an earlier namesake's.
    pub(crate) fn of(&self, fleet: &Key) -> Vec<Arc<Object>> {
        self.by_fleet.referrers(fleet).iter().filter_map(|key| self.store.get(key)).collect()
    }

    /// The child of this name if it is the fleet's. A miss in the cache is confirmed with the API server.
    pub(crate) async fn find_owned(&self, key: &Key, fleet: &Lineage) -> Result<Option<Owned>> {
        Ok(self.store.find(key).await?.and_then(|child| Owned::by(fleet, child)))
    }

    /// An error names the child.
    pub(crate) async fn create(&self, key: &Key, body: Value) -> Result<Arc<Object>> {
        let created = self.store.api.create(key, body, Write::Strict).await;
        if created.as_ref().is_err_and(|error| error.is_conflict()) {
            // Most likely an earlier create whose reply was lost.
            self.store.refresh(key).await?;
        }
        let created = created.with_context(|| format!("cannot create the {} {}", self.kind(), key.name))?;
        Ok(self.store.offer(created))
    }

    /// Gives it the `desired` metadata and these `owners`, and leaves what others wrote.
    pub(crate) async fn keep(&self, child: &Object, desired: &Value, owners: &[OwnerRef]) -> Result<()> {
        let current = json!({"metadata": {"labels": child.meta.labels, "annotations": child.meta.annotations}});
        let mut patch = applied::patch(&current, desired);
        if let Some(owners) = with_owners(&child.meta, owners) {
            patch.get_or_insert_default()["metadata"]["ownerReferences"] = json!(owners);
        }
        match patch {
            Some(patch) => self.patch(child, patch).await.map(drop),
            None => Ok(()),
        }
    }

    pub(crate) async fn patch(&self, child: &Object, patch: Value) -> Result<Arc<Object>> {
        let patched = self.store.patch(child, patch, Write::Plain).await;
        patched.with_context(|| format!("cannot update the {} {}", self.kind(), child.meta.name))
    }

    /// Asks for its deletion, unless that is under way, and returns what is left of it.
    pub(crate) async fn delete(&self, child: &Deletable) -> Result<Option<Arc<Object>>> {
        let child = child.object();
        if child.meta.is_deleting() {
            return Ok(Some(child.clone()));
        }
        let left = self.store.delete(child).await;
        let left = left.with_context(|| format!("cannot delete the {} {}", self.kind(), child.meta.name))?;
        Ok(left.filter(|left| left.meta.uid == child.meta.uid))
    }

    /// Deletes it, and takes our finalizer off.
    pub(crate) async fn discard(&self, child: &Deletable) -> Result<()> {
        match self.delete(child).await? {
            Some(left) => let_go(&self.store, &left, keys::FINALIZER).await,
            None => Ok(()),
        }
    }

    pub(crate) fn kind(&self) -> &str {
        &self.store.api.resource.kind
    }
}

/// Removes a finalizer. The reply is not cached, since it may show an object that no longer exists.
pub(crate) async fn let_go(store: &Store, object: &Object, finalizer: &str) -> Result<()> {
    if !object.meta.has_finalizer(finalizer) {
        return Ok(());
    }
    let patch = json!({"metadata": {"finalizers": object.meta.finalizers_with(finalizer, false)}});
    patch_to_release(store, object, patch).await
}

/// Applies a patch that may remove the object's last finalizer.
pub(crate) async fn patch_to_release(store: &Store, object: &Object, patch: Value) -> Result<()> {
    match store.api.patch(object, patch, Write::Plain).await {
        Err(error) if !error.is_not_found() => {
            let (kind, name) = (&store.api.resource.kind, &object.meta.name);
            Err(error).with_context(|| format!("cannot change the finalizers of the {kind} {name}"))
        }
        _ => Ok(store.refresh(&object.key()).await.map(drop)?),
    }
}

/// The child's owner references with `wanted` among them, if a restore has dropped those or left them stale.
fn with_owners(child: &Meta, wanted: &[OwnerRef]) -> Option<Vec<OwnerRef>> {
    let is_namesake = |it: &&OwnerRef| wanted.iter().any(|own| own.kind == it.kind && own.name == it.name);
    let others: Vec<_> = child.owner_references.iter().filter(|it| !is_namesake(it)).cloned().collect();
    let is_missing = wanted.iter().any(|own| child.owner_references.iter().all(|it| it.uid != own.uid));
    // An object can have only one controller.
    (is_missing && others.iter().all(|it| it.controller != Some(true))).then(|| [wanted, &others].concat())
}

impl Fleet<'_> {
    /// The labels and annotations of a child: the fleet's, then the given ones, then those that say whose it is.
    pub(crate) fn metadata_for(&self, [labels, annotations]: [BTreeMap<String, String>; 2]) -> Value {
        let (meta, tracking) = (&self.object.meta, self.host().tracking_keys());
        let inherit = |pairs: &StringMap, more: BTreeMap<String, String>| {
            let is_own = |key: &str| OWN_PREFIXES.iter().any(|it| key.starts_with(it)) && !key.starts_with(PASSED_ON);
            let passed = pairs.iter().filter(|(key, _)| !tracking.contains(key) && !is_own(key));
            passed.map(|(key, value)| (key.to_owned(), value.to_owned())).chain(more).collect::<BTreeMap<_, _>>()
        };
        let (mut labels, mut annotations) = (inherit(&meta.labels, labels), inherit(&meta.annotations, annotations));
        labels.insert(keys::KIND.into(), self.resource().kind.clone());
        for pairs in [&mut labels, &mut annotations] {
            pairs.extend([(keys::NAME.into(), meta.name.clone()), (keys::UID.into(), self.first_uid().into())]);
        }
        json!({"metadata": {"labels": labels, "annotations": annotations}})
    }

    /// The owner reference to it.
    ///
    /// A foreground deletion takes whatever has no other owner at once, finalizers or not. So a member's Secret and the
    /// ServiceAccount have none, and a pod has its Secret as a second one.
    pub(crate) fn as_owner(&self) -> OwnerRef {
        let (api_version, kind) = (self.resource().api_version.clone(), self.resource().kind.clone());
        let (name, uid) = (self.meta().name.clone(), self.meta().uid.clone());
        OwnerRef { api_version, kind, name, uid, controller: Some(true), block_owner_deletion: None }
    }
}

/// The body that creates a child with the `desired` content. If `held`, it has our finalizer.
pub(crate) fn first(desired: &Value, owners: &[OwnerRef], held: bool) -> Value {
    let mut body = applied::first(desired);
    body["metadata"]["ownerReferences"] = json!(owners);
    body["metadata"]["finalizers"] = json!(held.then_some([keys::FINALIZER]));
    body
}
