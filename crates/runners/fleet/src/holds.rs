//! Keeps the Secrets and ConfigMaps that a fleet needs to the end from disappearing before it does, and no longer.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};
use longeron_kube::internal::{
    cluster::{Api, Filter, Key, Object, Store, Write},
    controller::{Next, Reconciler},
    queue::{Due, Queue},
};
use serde_json::json;

use crate::{
    Fleet,
    children::patch_to_release,
    controller::{Shared, is_given_up},
    host::Host,
    keys,
    lineage::Lineage,
};

/// The objects of one kind that fleets hold.
pub(crate) struct Held {
    pub(crate) store: Arc<Store>,
    queue: Arc<Queue<Key>>,
}

impl Held {
    pub(crate) fn new(host: &dyn Host, kind: &str) -> Arc<Self> {
        let (queue, filter) = (host.queue(), Filter::Label(keys::HELD_BY, keys::FLEETS.into()));
        let changed = queue.clone();
        let store = Store::new(Api::core(host.client(), kind), filter, move |it| changed.push(it.key, Due::now(false)));
        Arc::new(Self { store, queue })
    }

    fn beside(&self, fleet: &Key) -> impl Iterator<Item = Arc<Object>> {
        self.store.all().into_iter().filter(|it| it.meta.namespace.as_deref() == fleet.namespace.as_deref())
    }

    /// Has the objects beside a fleet checked, since the fleet has gone.
    pub(crate) fn check_beside(&self, fleet: &Key) {
        self.beside(fleet).for_each(|object| self.queue.push(&object.key(), Due::now(true)));
    }

    fn kind(&self) -> &str {
        &self.store.api.resource.kind
    }

    /// Removes these finalizers, and our label with the last of its sort.
    async fn release(&self, object: &Object, finalizers: &[String]) -> Result<()> {
        let left: Vec<_> = object.meta.finalizers.iter().filter(|it| !finalizers.contains(it)).collect();
        let label = left.iter().any(|it| it.starts_with(keys::HOLD)).then_some(keys::FLEETS);
        let patch = json!({"metadata": {"finalizers": left, "labels": {keys::HELD_BY: label}}});
        patch_to_release(&self.store, object, patch).await
    }
}

impl Fleet<'_> {
    /// Holds exactly these objects, each given once and with its kind, and lets any others go.
    ///
    /// A fleet that is being deleted takes no new ones, and keeps those that it has to the end.
    pub async fn hold(&mut self, inputs: &[(&str, &Object)]) -> Result<()> {
        let (finalizer, is_deleting) = (self.lineage.hold(), self.meta().is_deleting());
        for (kind, object) in inputs {
            let (held, meta) = (self.held(kind).context("only a Secret or a ConfigMap can be held")?, &object.meta);
            let is_wanted = meta.has_finalizer(&finalizer) || !(is_deleting || meta.is_deleting());
            let finalizers = meta.finalizers_with(&finalizer, is_wanted);
            // The label is how a finalizer is found again, whatever becomes of its fleet.
            if finalizers.iter().any(|it| it.starts_with(keys::HOLD))
                && (finalizers != meta.finalizers || meta.labels.get(keys::HELD_BY) != Some(keys::FLEETS))
            {
                let patch = json!({"metadata": {"finalizers": finalizers, "labels": {keys::HELD_BY: keys::FLEETS}}});
                let patched = held.store.patch(object, patch, Write::Plain).await;
                patched.with_context(|| format!("cannot change the finalizers of the {kind} {}", meta.name))?;
            }
        }
        let wanted = inputs.iter().map(|(kind, object)| format!("{kind}/{}", object.meta.name));
        if is_deleting { Ok(()) } else { self.hold_only(wanted.collect()).await }
    }

    /// Each object that may have its finalizer, as `Kind/name`. Status alone would miss those of a restored fleet.
    pub(crate) fn holdings(&self) -> BTreeSet<String> {
        let (finalizer, key) = (self.lineage.hold(), self.object.key());
        let mut all = BTreeSet::from_iter(self.status.held.iter().cloned());
        for held in &self.fleets.shared.held {
            let own = held.beside(&key).filter(|it| it.meta.has_finalizer(&finalizer));
            all.extend(own.map(|it| format!("{}/{}", held.kind(), it.meta.name)));
        }
        all
    }

    /// Takes its finalizer off all but these objects, each given as `Kind/name`.
    pub(crate) async fn hold_only(&mut self, wanted: Vec<String>) -> Result<()> {
        let finalizer = self.lineage.hold();
        for former in self.holdings().iter().filter(|it| !wanted.contains(it)) {
            let Some((held, name)) = former.split_once('/').and_then(|(kind, name)| Some((self.held(kind)?, name)))
            else {
                continue;
            };
            let object = held.store.refresh(&self.beside(name)).await?;
            if let Some(object) = object.filter(|it| it.meta.has_finalizer(&finalizer)) {
                held.release(&object, std::slice::from_ref(&finalizer)).await?;
            }
        }
        self.status.held = wanted;
        Ok(())
    }

    fn held(&self, kind: &str) -> Option<&Held> {
        self.fleets.shared.held.iter().find(|it| it.kind() == kind).map(Arc::as_ref)
    }
}

/// Removes the finalizers of fleets that do not exist: those that were given up, or were not part of a restore.
///
/// A fleet that is restored later puts its own back.
pub(crate) struct StaleHolds {
    pub(crate) shared: Arc<Shared>,
    pub(crate) held: Arc<Held>,
}

impl Reconciler for StaleHolds {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.held.store, &self.held.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let Some(object) = self.held.store.get(key) else { return Ok(Next::Sync) };
        let mut stale: Vec<_> =
            object.meta.finalizers.iter().filter(|it| it.starts_with(keys::HOLD)).cloned().collect();
        for store in self.shared.fleet_stores() {
            let cached = store.all().into_iter().filter(|it| it.meta.namespace == object.meta.namespace);
            drop_live(&mut stale, store, cached)?;
        }
        // A cache that lacks a fleet proves nothing.
        for store in self.shared.fleet_stores() {
            if !stale.is_empty() {
                let live = store.api.list(key.namespace.as_deref(), "").await?;
                drop_live(&mut stale, store, live.into_iter().map(|fleet| store.offer(fleet)))?;
            }
        }
        if !stale.is_empty() {
            self.held.release(&object, &stale).await?;
        }
        Ok(Next::Sync)
    }
}

/// Takes the finalizers of these fleets out of `stale`, except those of fleets that have been given up.
fn drop_live(stale: &mut Vec<String>, store: &Store, fleets: impl Iterator<Item = Arc<Object>>) -> Result<()> {
    for fleet in fleets.filter(|fleet| !is_given_up(fleet)) {
        let finalizer = Lineage::of(&store.api.resource.kind, &fleet)?.hold();
        stale.retain(|it| *it != finalizer);
    }
    Ok(())
}
