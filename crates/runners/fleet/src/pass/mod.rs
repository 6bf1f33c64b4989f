//! One pass over one fleet.

mod access;
mod carry;
mod identity;
mod leftovers;
mod muster;
mod revision;
mod roster;
mod strays;
mod tend;

use std::sync::Arc;

use anyhow::{Context, Result};
pub use leftovers::{Leftover, Vacated};
use longeron_core::wire::keys::PAUSED;
use longeron_kube::internal::{
    Lifecycle,
    cluster::{Key, Object, is_stale, merge},
    controller::Next,
    queue::Due,
    text::describe,
};
use runners_api_types::status::FleetStatus;

use crate::{
    Fleet,
    children::let_go,
    controller::{Fleets, is_given_up},
    keys,
    lineage::Lineage,
    listener::Listening,
    memory::Memory,
    plan::Size,
    report::{Outcome, unattended},
};

pub(crate) async fn run(fleets: &Fleets, key: &Key) -> Result<Next> {
    fleets.clear_wires(key);
    let object = fleets.store.get(key).filter(|it| !is_given_up(it));
    let mut memory = fleets.memories.lock().remove(key);
    if let Some(former) = memory.take_if(|it| object.as_ref().is_none_or(|object| object.meta.uid != it.uid)) {
        fleets.shared.metrics.forget(fleets.kind_name(), key);
        if let Some(listening) = former.listening {
            listening.stop().await;
        }
    }
    let next = match object {
        Some(object) => reconcile(fleets, object, &mut memory).await,
        None => strays::remove(fleets, key, None).await.map(|again_at| {
            // What a reconcile returns counts only for an object that exists.
            let wait = again_at.and_then(|at| (at - fleets.shared.host.now()).to_std().ok());
            again_at.iter().for_each(|_| fleets.queue.push(key, Due::after(wait.unwrap_or_default(), false)));
            Next::Sync
        }),
    };
    fleets.memories.lock().extend(memory.map(|memory| (key.clone(), memory)));
    next
}

async fn reconcile(fleets: &Fleets, object: Arc<Object>, memory: &mut Option<Memory>) -> Result<Next> {
    let key = object.key();
    if object.meta.is_deleting() {
        // A fleet that was restored in its place would have the same children.
        fleets.store.confirm(&object).await?;
    }
    if identity::was_collected(&object.meta) {
        return identity::hand_over(fleets, &object).await.map(|()| Next::Sync);
    }
    let (object, lineage) = identity::save(fleets, object).await?;
    strays::remove(fleets, &key, Some(&lineage)).await?;
    let next = attend(fleets, object, lineage, memory).await;
    strays::remember(fleets, &key);
    next
}

async fn attend(fleets: &Fleets, object: Arc<Object>, lineage: Lineage, memory: &mut Option<Memory>) -> Result<Next> {
    let opened = fleets.kind.decode(&object).and_then(|(size, spec)| {
        if memory.is_none() {
            let pool = fleets.shared.backends.iter().find_map(|backend| backend.pool(&spec));
            let pool = pool.context("the spec names no CI server that this version of the controller knows")?;
            let (uid, knowledge) = (object.meta.uid.clone(), Default::default());
            *memory = Some(Memory { uid, pool, listening: None, knowledge, is_cleared: false, failures_to_clear: 0 });
        }
        Ok((size, spec))
    });
    let ((size, spec), memory) = match (opened, memory) {
        _ if object.meta.annotation(PAUSED) == Some("true") => {
            return leave_alone(
                fleets,
                &object,
                "Synced",
                "ReconcilePaused",
                "the annotation crossplane.io/paused is \"true\"",
            )
            .await;
        }
        (Ok(opened), Some(memory)) => (opened, memory),
        (opened, _) => {
            let why = opened.err().map(|error| describe(&error, None)).unwrap_or_default();
            return leave_alone(fleets, &object, "Synced", "UnknownSpec", &why).await;
        }
    };
    let mut fleet =
        Fleet { spec, status: object.status()?, fleets, object, lineage, size, trouble: None, is_waiting: false };

    if is_another_s(&fleet, memory) {
        return Ok(Next::Sync);
    }
    let (mut outcome, next) = tend::tend(&mut fleet, memory).await?;
    if fleet.meta().is_deleting() {
        outcome.ending = match outcome.members {
            0 => match wind_up(&mut fleet, memory).await {
                Ok(None) => return let_go(&fleets.store, &fleet.object, keys::FINALIZER).await.map(|()| Next::Sync),
                Ok(why) => why,
                Err(error) => Some(describe(fleet.trouble.insert(error), None)),
            },
            left => Some(format!("waiting for {left} pods to finish their jobs and go")),
        };
    }
    conclude(fleet, outcome, next).await
}

/// Whether a second controller, which leader election would have prevented, holds the session and so the fleet.
fn is_another_s(fleet: &Fleet<'_>, memory: &Memory) -> bool {
    let recorded = fleet.status.listener.as_ref().and_then(|it| it.session_id.as_ref());
    let heard = memory.listening.as_ref().map(Listening::heard).filter(|_| !fleet.meta().is_deleting());
    heard.is_some_and(|heard| heard.is_shut_out && recorded.is_some() && recorded != heard.session.as_ref())
}

/// The last steps of a deletion. Returns why it has to wait, if it does.
async fn wind_up(fleet: &mut Fleet<'_>, memory: &mut Memory) -> Result<Option<String>> {
    // A create whose reply was lost may not have reached the cache, and there is no later pass to see to it.
    let Some(vacated) = Vacated::check(fleet).await? else {
        fleet.come_back();
        return Ok(Some("waiting for its pods to go".into()));
    };
    if !fleet.status.torn_down {
        leftovers::clear_at_the_end(fleet, memory).await?;
        if let Some(why) = memory.pool.teardown(fleet, &vacated).await? {
            fleet.come_back();
            return Ok(Some(why));
        }
    }
    if !fleet.holdings().is_empty() {
        // The credential may vanish as it is released, and a later pass could then not find this out again.
        fleet.status.torn_down = true;
        fleet.save().await?;
    }
    fleet.hold_only(Vec::new()).await?;
    access::revoke(fleet).await.map(|()| None)
}

async fn conclude(mut fleet: Fleet<'_>, mut outcome: Outcome, next: Next) -> Result<Next> {
    let (fleets, meta) = (fleet.fleets, &fleet.object.meta);
    let kind = &fleets.store.api.resource.kind;
    let queued = outcome.demand.clone().and_then(Result::ok);
    fleets.shared.metrics.show(kind, &fleet.object.key(), &outcome.counts, queued);
    // The pass worked from an old copy, and the next will know better.
    if let Some(error) = fleet.trouble.take_if(|error| is_stale(error)) {
        return Err(error);
    }
    outcome.error = fleet.trouble.as_ref().map(|error| describe(error, None));
    (outcome.is_fixed, outcome.needed) = match fleet.size {
        Size::Fixed(wanted) => (true, wanted),
        Size::Elastic { min, .. } => (false, min),
    };
    fleet.status.selector = Some(format!("{}={kind},{}={}", keys::KIND, keys::NAME, meta.name));
    outcome.write(&mut fleet.status, meta.generation, fleets.shared.host.now());
    fleet.host().report(&fleets.store, &fleet.object, &merge::stored(&fleet.status)?).await?;
    fleet.trouble.map_or(Ok(if fleet.is_waiting { Next::Poll } else { next }), Err)
}

async fn leave_alone(fleets: &Fleets, object: &Object, type_: &str, reason: &'static str, why: &str) -> Result<Next> {
    let mut status: FleetStatus = object.status()?;
    unattended(&mut status, type_, reason, why, object.meta.generation, fleets.shared.host.now());
    fleets.shared.host.report(&fleets.store, object, &merge::stored(&status)?).await?;
    Ok(Next::Sync)
}

/// Stops a fleet's listener as the process ends, and says so in its status.
pub(crate) async fn hang_up(fleets: &Fleets, term: &Lifecycle, key: Key, memory: Memory) {
    let Some(listening) = memory.listening else { return };
    listening.stop().await;
    if let Some(object) = fleets.store.get(&key).filter(|_| term.leader.is_valid())
        && let Err(error) =
            leave_alone(fleets, &object, "Listening", "NotListening", "the controller has stopped").await
    {
        tracing::debug!(object = %key, %error, "Cannot say that the listener has stopped");
    }
}
