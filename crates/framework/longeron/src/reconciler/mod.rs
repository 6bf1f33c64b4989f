//! The controller of each managed kind, which performs the steps that the planner decides on.

mod batch;
mod connection_secret;
mod context;
mod dependents;
mod error;
mod external;
mod handover;
mod issuing;
mod object;
mod poll_interval;
mod reconcile;
mod references;
mod rehearsal;
mod secrets;
mod slots;
mod startup;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use kube::core::ApiResource;
use longeron_core::{plan::Event, wire::keys};
use longeron_kube::internal::{
    cluster::{Api, Change, Filter, Key, Object, Store, gvk},
    dispatch::{Reconciled, Worker},
    queue::{Done, Due, Queue, WorkItem},
};
use tokio_util::task::AbortOnDropHandle;

use self::{
    batch::BatchObserver,
    external::needs_attention,
    reconcile::Reconcile,
    slots::{BUSY_CONFIGS, Slots},
    startup::Deferred,
};
pub(crate) use self::{
    connection_secret::secret_key,
    context::KindContext,
    object::decode,
    rehearsal::{Rehearsed, Scene},
    secrets::Secrets,
};
use crate::{
    configs::Configs,
    context::Context,
    erased::AnyConnector,
    family::Scope,
    index::{BATCH_DELAY, Entry, Kind, kind_name},
};

/// Reconciles one kind in one scope.
pub(crate) struct Controller {
    pub(crate) context: Arc<KindContext>,
    deferred: Arc<Deferred>,
    slots: Slots,
}

/// The versions that a reconcile last saw, to tell afterwards whether it missed a change.
#[derive(Default)]
pub(crate) struct Seen {
    object: Option<Arc<Object>>,
    secret: Option<(Key, Option<u64>)>,
    /// Events, which are recorded once the worker is free.
    events: Vec<Event>,
}

impl Controller {
    pub(crate) fn new(
        shared: &Arc<Context>,
        configs: &Arc<Configs>,
        secrets: &Arc<Secrets>,
        (position, connector): (usize, &Arc<dyn AnyConnector>),
        scope: Scope,
    ) -> Arc<Self> {
        let resource = connector.resource(&shared.family, scope);
        let cluster_scoped = connector.resource(&shared.family, Scope::Cluster);
        let kind = Arc::new(Kind {
            sealed_as: format!("{}.{}", cluster_scoped.plural, cluster_scoped.group).into(),
            connector: position,
            gvk: gvk(&resource),
            name: kind_name(&resource),
            queue: Queue::new(shared.options.max_reconcile_rate.saturating_mul(BUSY_CONFIGS)),
        });
        let (context, changed, reader) = (Arc::downgrade(shared), kind.clone(), connector.clone());
        shared.dispatcher.declare(&resource);
        let api = Api::new(&shared.client, resource);
        let share = &shared.options.share;
        let filter = if scope == Scope::Namespaced { share.objects() } else { Filter::All.matching(share.selector()) };
        let store = Store::new(api, filter, move |change| {
            context.upgrade().inspect(|shared| on_change(shared, &changed, &*reader, change));
        });
        shared.index.register(&kind, &store);
        let slots = Slots::new(&kind.queue, shared.options.max_reconcile_rate);
        let (shared, configs, secrets) = (shared.clone(), configs.clone(), secrets.clone());
        let context = Arc::new(KindContext { shared, configs, secrets, connector: connector.clone(), kind, store });
        Arc::new(Self { context, deferred: Arc::new(Deferred::new()), slots })
    }

    /// Reconciles until the provider stops. Until the caches have `synced`, it reconciles only new objects.
    pub(crate) async fn run(self: Arc<Self>, synced: impl Future<Output = ()>) {
        let KindContext { shared, store, kind, .. } = &*self.context;
        let polls = async {
            tokio::join!(store.prefetch(|meta| !meta.has_finalizer(keys::FINALIZER)), synced);
            self.deferred.release(&kind.queue);
            let observer = Arc::new(BatchObserver { context: self.context.clone(), deferred: self.deferred.clone() });
            // As a task, it runs on the thread of the tasks that it starts, which saves two wake-ups for each.
            _ = AbortOnDropHandle::new(tokio::spawn(observer.run())).await;
        };
        tokio::select! {
            biased;
            () = polls => {}
            () = shared.dispatcher.run(&shared.lifecycle, self.clone()) => {}
        }
    }
}

impl Worker for Controller {
    type Key = Key;
    type State = Seen;

    fn queue(&self) -> &Queue<Key> {
        &self.context.kind.queue
    }

    fn kind(&self, _: &Key) -> &ApiResource {
        &self.context.store.api.resource
    }

    async fn reconcile(&self, item: &WorkItem<Key>, seen: &mut Seen) -> Result<Reconciled> {
        let KindContext { shared, store, secrets, .. } = &*self.context;
        let granted = self.slots.take_granted(&item.key);
        seen.object = store.get(&item.key);
        let Some(object) = seen.object.clone() else { return Ok(Reconciled::Skipped(None)) };
        let config = shared.index.config_of(&object.meta.uid);
        let Some(slot) = self.slots.acquire(granted, config, &item.key, item.urgent) else {
            return Ok(Reconciled::Skipped(Some(Due::after(Duration::MAX, false))));
        };
        let mut reconcile = Reconcile::new(&self.context, &self.deferred, item, object);
        // Boxed, so that the many tasks that only get in line stay small.
        let reconciled = Box::pin(reconcile.run(slot)).await;
        let Reconcile { object, secret, events, .. } = reconcile;
        let secret = secret_key(&object.facts.object).map(|key| (key, secrets.version(secret.current.as_deref())));
        *seen = Seen { object: Some(object.latest), secret, events };
        Ok(reconciled)
    }

    /// A change during a reconcile does not queue the object, so this looks for any that the reconcile did not see.
    async fn finish(&self, key: &Key, done: Done, seen: Seen) {
        let KindContext { shared, store, secrets, .. } = &*self.context;
        let (object, failing) = (store.get(key), matches!(done, Done::Unsettled(_)));
        let object_changed =
            object.as_ref().is_some_and(|now| needs_reconcile(seen.object.as_deref(), now, || failing));
        let secret_changed = seen.secret.is_some_and(|(key, version)| secrets.cached_version(&key) != version);
        if object_changed || (secret_changed && object.is_some()) {
            self.queue().enqueue_if_idle(key, Due::now(true));
        }
        let Some(about) = &seen.object else { return };
        for event in &seen.events {
            shared.recorder.record(&store.api.resource, &about.meta, event).await;
        }
    }
}

fn on_change(shared: &Context, kind: &Arc<Kind>, connector: &dyn AnyConnector, change: Change<'_>) {
    let (Context { index, sources, targets, .. }, other_shares) = (shared, shared.other_shares.as_deref());
    targets.note_change(&kind.gvk, &change);
    let Change { key, old, new } = change;
    if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)) {
        index.set(&old.meta.uid, None);
        sources.set(&old.meta.uid, &[]);
        targets.set(&old.meta.uid, None, &[]);
        targets.forget_reads(&kind.queue, key);
        other_shares.inspect(|it| it.own.remove(&old.meta.uid));
    }
    let Some(new) = new else { return kind.queue.enqueue_if_idle(key, Due::now(false)) };
    let (object, _) = decode(new);
    let spec_info = connector.spec_info(&object, shared.options.token_overlap);
    sources.set(&new.meta.uid, &spec_info.sources);
    targets.set(&new.meta.uid, Some(&object).filter(|it| !it.meta.is_deleting()), connector.references());
    let entry = Entry::new(kind, key, &object, &spec_info.placement);
    other_shares.inspect(|it| it.own.set(kind.connector, &object, spec_info.chosen_name));
    let urgent = old.is_some() || needs_attention(&object);
    index.set(&new.meta.uid, Some(entry));
    // Deletion raises the generation too.
    if old.is_some_and(|old| old.meta.generation != new.meta.generation) {
        kind.queue.reset_backoff(key);
    }
    if needs_reconcile(old, new, || kind.queue.is_failing(key)) {
        kind.queue.enqueue_if_idle(key, if urgent { Due::now(true) } else { Due::batched(BATCH_DELAY) });
    }
}

/// Whether `new` needs a reconcile. A status change does not queue a failing object, or two overlapping controllers
/// would wake each other with every new error message.
fn needs_reconcile(old: Option<&Object>, new: &Object, is_failing: impl FnOnce() -> bool) -> bool {
    old.is_none_or(|old| {
        old.meta.resource_version != new.meta.resource_version && (new.is_edit_of(old) || !is_failing())
    })
}
