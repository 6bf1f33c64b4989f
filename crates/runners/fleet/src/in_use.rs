//! Finalizers on the Secrets and ConfigMaps that a fleet needs until its own deletion ends, such as its credential.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use longeron_kube::internal::{
    cluster::{Api, Filter, Key, Object, Store},
    controller::{Context, Next, Reconciler},
    finalizers::InUse,
    queue::{Due, Queue},
};

use crate::{
    evidence::finalizer_error,
    identity::{FleetIdentity, is_abandoned},
    keys,
};

/// The objects of one kind that have a fleet's finalizer.
pub(crate) struct InUseObjects {
    pub(crate) store: Arc<Store>,
    queue: Arc<Queue<Key>>,
    finalizers: InUse,
}

impl InUseObjects {
    pub(crate) fn new(context: &Context, api: Api) -> Arc<Self> {
        let (queue, filter) = (context.queue(), Filter::Label(keys::IN_USE_LABEL, keys::FLEETS.into()));
        let changed = queue.clone();
        let store = Store::new(api, filter.within(context.flags.share.namespaces()), move |it| {
            changed.push(it.key, Due::now(false))
        });
        let finalizers = InUse::shared(keys::IN_USE_LABEL, keys::FLEETS, keys::IN_USE_PREFIX);
        Arc::new(Self { store, queue, finalizers })
    }

    pub(crate) fn kind(&self) -> &str {
        &self.store.api.resource.kind
    }

    pub(crate) fn in_namespace_of(&self, fleet: &Key) -> impl Iterator<Item = Arc<Object>> {
        self.store.all().into_iter().filter(|it| it.meta.namespace.as_deref() == fleet.namespace.as_deref())
    }

    /// Queues the objects that may have the finalizer of a fleet that has gone.
    pub(crate) fn enqueue_for(&self, fleet: &Key) {
        self.in_namespace_of(fleet).for_each(|object| self.queue.push(&object.key(), Due::now(true)));
    }

    pub(crate) async fn add(&self, object: &Object, finalizers: &[&str]) -> Result<()> {
        self.finalizers.add(&self.store, object, finalizers).await.with_context(|| finalizer_error(&self.store, object))
    }

    pub(crate) async fn remove(&self, object: &Object, finalizers: &[&str]) -> Result<()> {
        let removed = self.finalizers.remove(&self.store, object, finalizers).await;
        removed.with_context(|| finalizer_error(&self.store, object))
    }
}

/// Removes the finalizers of fleets that were abandoned, or left out of a restore. A fleet that is restored later
/// adds its own again.
pub(crate) struct StaleFinalizers {
    pub(crate) objects: Arc<InUseObjects>,
    pub(crate) fleets: [Arc<Store>; 2],
}

impl Reconciler for StaleFinalizers {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.objects.store, &self.objects.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let Some(object) = self.objects.store.get(key) else { return Ok(Next::Sync) };
        let all = object.meta.finalizers.iter().map(String::as_str);
        let mut stale: Vec<_> = all.filter(|it| self.objects.finalizers.includes(it)).collect();
        for store in &self.fleets {
            let cached = store.all().into_iter().filter(|it| it.meta.namespace == object.meta.namespace);
            drop_live(&mut stale, store, cached)?;
        }
        // The cache may lag, and lacks the fleets of other shares. So only a live list shows that a fleet does not exist.
        for store in &self.fleets {
            if !stale.is_empty() {
                let live = store.api.list(key.namespace.as_deref(), "").await?;
                drop_live(&mut stale, store, live.into_iter().map(|fleet| store.offer(fleet)))?;
            }
        }
        if !stale.is_empty() {
            self.objects.remove(&object, &stale).await?;
        }
        Ok(Next::Sync)
    }
}

/// Takes the finalizers of these fleets out of `stale`, unless the fleet is abandoned.
fn drop_live(stale: &mut Vec<&str>, store: &Store, fleets: impl Iterator<Item = Arc<Object>>) -> Result<()> {
    for fleet in fleets.filter(|fleet| !is_abandoned(fleet)) {
        let finalizer = FleetIdentity::of(&store.api.resource.kind, &fleet)?.in_use_finalizer();
        stale.retain(|it| *it != finalizer);
    }
    Ok(())
}
