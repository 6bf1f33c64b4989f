//! Reconciles the fleets of one kind.
//!
//! A reconcile saves the fleet's identity ([`restore`]), deletes [`orphans`], and then [`sync`]s the replicas: it
//! [`observe`]s them, asks the planner, and [`apply`]s the plan. It ends by writing status, or by finalizing the fleet.

mod apply;
mod children;
mod cleanup;
mod cordons;
mod disruption;
mod observe;
mod orphans;
mod pod_security;
mod rbac;
mod replica_client;
mod requests;
mod restore;
mod revision;
mod state;
mod sync;

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use futures::future::join_all;
use longeron_core::wire::keys::PAUSED;
use longeron_kube::internal::{
    cluster::{Key, Object, Store, is_stale, is_stalled, merge},
    controller::{Next, Reconciler},
    queue::{Due, Queue},
    salvage,
    text::describe,
};
use parking_lot::Mutex;
use runners_api_types::status::FleetStatus;

use self::{orphans::OrphanCollector, state::FleetState};
use crate::{
    Backend, Fleet,
    caches::{Caches, Shared},
    evidence::remove_finalizer,
    identity::{FleetIdentity, is_abandoned},
    keys,
    schedule::Scheduled,
    status::{Summary, set_not_ready},
};

pub(crate) type Backends = Arc<[Box<dyn Backend>]>;

pub(crate) struct FleetReconciler {
    pub(crate) caches: Caches,
    pub(crate) shared: Arc<Shared>,
    backends: Backends,
    /// A reconcile takes its fleet's state out, and puts it back when it ends.
    states: Mutex<HashMap<Key, FleetState>>,
    orphans: OrphanCollector,
}

impl Reconciler for FleetReconciler {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.caches.store, &self.caches.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let Self { caches, shared, .. } = self;
        shared.clear_watches(caches, key);
        let object = caches.store.get(key).filter(|it| !is_abandoned(it));
        let mut state = self.states.lock().remove(key);
        if let Some(former) = state.take_if(|it| object.as_ref().is_none_or(|object| object.meta.uid != it.uid)) {
            shared.metrics.forget(&caches.resource().kind, key);
            if let Some(listener) = former.listener {
                listener.stop().await;
            }
        }
        let Some(object) = object else {
            if let Some(at) = self.orphans.run(caches, key, None).await? {
                // The dispatcher ignores `Next` for an object that does not exist.
                caches.queue.push(key, Due::after((at - caches.context.now()).to_std().unwrap_or_default(), false));
            }
            return Ok(Next::Sync);
        };
        let next = self.reconcile_existing(object, &mut state).await;
        self.states.lock().extend(state.map(|state| (key.clone(), state)));
        next
    }
}

impl FleetReconciler {
    pub(crate) fn new(shared: Arc<Shared>, caches: Caches, backends: Backends) -> Arc<Self> {
        Arc::new(Self { caches, shared, backends, states: Mutex::default(), orphans: OrphanCollector::default() })
    }

    /// Reconciles until the process stops. Then stops each listener, and says so in its fleet's status.
    pub(crate) async fn run(self: Arc<Self>) {
        let context = &self.caches.context;
        context.reconcile(&context.lifecycle, self.clone()).await;
        let states = std::mem::take(&mut *self.states.lock());
        join_all(states.into_iter().map(|(key, state)| self.stop_listener(key, state))).await;
    }

    async fn stop_listener(&self, key: Key, state: FleetState) {
        let Some(listener) = state.listener else { return };
        listener.stop().await;
        if let Some(object) = self.caches.store.get(&key).filter(|_| self.caches.context.lifecycle.leader.is_valid())
            && let Err(error) = self.skip(&object, "Listening", "NotListening", "the controller has stopped").await
        {
            tracing::debug!(object = %key, %error, "Cannot say that the listener has stopped");
        }
    }

    async fn reconcile_existing(&self, object: Arc<Object>, state: &mut Option<FleetState>) -> Result<Next> {
        let (caches, key) = (&self.caches, object.key());
        if object.meta.is_deleting() {
            // The cached fleet may have been replaced by a restored one, which would have the same children.
            caches.store.confirm(&object).await?;
        }
        if restore::was_garbage_collected(&object.meta) {
            restore::write_handover(caches, &object).await?;
            self.orphans.forget(&key);
            return remove_finalizer(&caches.store, &object).await.map(|()| Next::Sync);
        }
        let (object, identity) = restore::save_identity(caches, object).await?;
        self.orphans.run(caches, &key, Some(&identity)).await?;
        let next = self.reconcile_spec(object, identity, state).await;
        self.orphans.record_children(caches, &key);
        next
    }

    async fn reconcile_spec(
        &self,
        object: Arc<Object>,
        identity: FleetIdentity,
        state: &mut Option<FleetState>,
    ) -> Result<Next> {
        let (caches, shared) = (&self.caches, &*self.shared);
        if object.meta.annotation(PAUSED) == Some("true") {
            let why = "the annotation crossplane.io/paused is \"true\"";
            return self.skip(&object, "Synced", "ReconcilePaused", why).await;
        }
        let decoded = caches.kind.decode(&object).and_then(|(sizing, spec)| {
            let pool = || self.backends.iter().find_map(|backend| backend.pool(&spec));
            let known = state.take().or_else(|| Some(FleetState::new(object.meta.uid.clone(), pool()?)));
            let known = known.context("the spec names no CI server that this version of the controller knows")?;
            Ok((sizing, spec, state.insert(known)))
        });
        let (sizing, spec, state) = match decoded {
            Ok(decoded) => decoded,
            Err(error) => return self.skip(&object, "Synced", "UnknownSpec", &describe(&error, None)).await,
        };
        let salvaged = || object.meta.is_deleting().then(|| salvage::decode(object.status_text())).flatten();
        let status = object.status().or_else(|error| salvaged().ok_or(error))?;
        let Scheduled { size, changes_at, problems: ignored } = sizing.at(caches.context.now());
        let mut fleet =
            Fleet { spec, status, shared, caches, object, identity, size, ignored, error: None, is_waiting: false };
        if state.session_held_elsewhere(&fleet) {
            return Ok(Next::Sync);
        }
        let (mut summary, next) = sync::sync(&mut fleet, state, changes_at).await?;
        if fleet.meta().is_deleting() {
            summary.deleting = match summary.replicas {
                0 if state.cleanup.is_running() => Some("waiting for its pods' records to be removed".into()),
                0 => match finalize(&mut fleet, state).await {
                    Ok(None) => return remove_finalizer(&caches.store, &fleet.object).await.map(|()| Next::Sync),
                    Ok(why) => why,
                    Err(error) => Some(describe(fleet.error.insert(error), None)),
                },
                left if left == summary.cleaning_up => Some(format!("waiting for {left} pods' records to be removed")),
                left => Some(format!("waiting for {left} pods to finish their jobs and go")),
            };
        }
        write_status(fleet, summary, next).await
    }

    /// Says in status why the fleet is not being reconciled.
    async fn skip(&self, object: &Object, type_: &str, reason: &str, why: &str) -> Result<Next> {
        let (context, mut status) = (&self.caches.context, object.status::<FleetStatus>()?);
        set_not_ready(&mut status, type_, (reason, why), object.meta.generation, context.now());
        context.report(&self.caches.store, object, &merge::stored(&status)?, "Synced").await.map(|()| Next::Sync)
    }
}

/// The last steps of a deletion, once no replica is cached. Returns why it has to wait, if it does.
async fn finalize(fleet: &mut Fleet<'_>, state: &mut FleetState) -> Result<Option<String>> {
    // A create whose reply was lost may not have reached the cache, and no later reconcile would find it.
    let Some(drained) = fleet.drained().await? else {
        fleet.requeue();
        return Ok(Some("waiting for its pods to go".into()));
    };
    if !fleet.status.torn_down {
        state.remove_leftovers_before_teardown(fleet).await?;
        if let Some(why) = state.pool.teardown(fleet, &drained).await? {
            fleet.requeue();
            return Ok(Some(why));
        }
    }
    if !fleet.in_use().is_empty() {
        // The credential may be deleted as soon as it is released, and a retry could then not ask the CI server.
        fleet.status.torn_down = true;
        fleet.save().await?;
    }
    fleet.release_in_use_except(Vec::new()).await?;
    disruption::delete_budget(fleet).await?;
    rbac::delete(fleet).await.map(|()| None)
}

async fn write_status(mut fleet: Fleet<'_>, mut summary: Summary, next: Next) -> Result<Next> {
    let (shared, caches, meta) = (fleet.shared, fleet.caches, &fleet.object.meta);
    let (context, store, kind) = (&caches.context, &caches.store, &caches.resource().kind);
    shared.metrics.set(kind, &fleet.object.key(), &summary.counts, summary.demand.clone().and_then(Result::ok));
    // A conflict only means that the cache lagged, so it is retried without being shown.
    if let Some(error) = fleet.error.take_if(|error| is_stale(error)) {
        return Err(error);
    }
    summary.error = fleet.error.as_ref().map(|error| describe(error, None));
    fleet.status.selector = Some(format!("{}={kind},{}={}", keys::KIND, keys::NAME, meta.name));
    summary.write(&mut fleet.status, meta.generation, context.now());
    let needs_edit = fleet.error.as_ref().map_or(!summary.ignored.is_empty(), is_stalled);
    fleet.status.conditions.set_progress(needs_edit, meta.generation, context.now());
    context.report(store, &fleet.object, &merge::stored(&fleet.status)?, "Synced").await?;
    fleet.error.map_or(Ok(if fleet.is_waiting { Next::Poll } else { next }), Err)
}
