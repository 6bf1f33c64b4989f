//! One pass over one fleet.

mod access;
mod carry;
mod muster;
mod revision;
mod roster;
mod tend;

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::Utc;
use longeron_core::wire::keys::PAUSED;
use longeron_kube::{
    cluster::{Key, Object, merge},
    manager::{Next, is_stale},
    text::describe,
};
use runners_api_types::status::FleetStatus;

use crate::{
    Fleet,
    children::{belongs_to, let_go},
    controller::Fleets,
    holds, keys,
    listener::Listening,
    memory::Memory,
    plan::Size,
    report::{Outcome, unattended},
};

pub(crate) async fn run(fleets: &Fleets, key: &Key) -> Result<Next> {
    fleets.clear_wires(key);
    let is_ours = |it: &Arc<Object>| !it.meta.is_deleting() || it.meta.has_finalizer(keys::FINALIZER);
    let object = fleets.store.get(key).filter(is_ours);
    let mut memory = fleets.memories.lock().remove(key);
    let next = async {
        if let Some(former) =
            memory.as_mut().filter(|it| object.as_ref().is_none_or(|object| object.meta.uid != it.uid))
        {
            fleets.shared.metrics.forget(&fleets.store.api.resource.kind, key);
            if let Some(listening) = former.listening.take() {
                listening.stop().await;
            }
            holds::release(&fleets.shared.context.client, key, &former.uid, &former.held).await?;
            memory = None;
        }
        sweep(fleets, key, object.as_deref()).await?;
        match object {
            Some(object) => attend(fleets, object, &mut memory).await,
            None => Ok(Next::Sync),
        }
    }
    .await;
    fleets.memories.lock().extend(memory.map(|memory| (key.clone(), memory)));
    next
}

/// Removes what is left of a fleet whose finalizer was taken away. Ours would keep the garbage collector from it.
async fn sweep(fleets: &Fleets, key: &Key, fleet: Option<&Object>) -> Result<()> {
    let is_stray = |child: &Object| fleet.is_none_or(|fleet| !belongs_to(child, &fleet.meta.uid));
    for children in fleets.children() {
        for stray in children.of(key).iter().filter(|child| is_stray(child)) {
            let live = fleets.store.refresh(key).await?.filter(|it| it.meta.has_finalizer(keys::FINALIZER));
            if live.is_none_or(|live| !belongs_to(stray, &live.meta.uid)) {
                children.discard(stray).await?;
            }
        }
        // Pods that drain still need their rights.
        if fleets.pods.of(key).iter().any(|pod| is_stray(pod)) {
            break;
        }
    }
    Ok(())
}

async fn attend(fleets: &Fleets, mut object: Arc<Object>, memory: &mut Option<Memory>) -> Result<Next> {
    if !object.meta.has_finalizer(keys::FINALIZER) {
        object = fleets.store.hold(&object, keys::FINALIZER, true).await?;
    }
    let opened = fleets.kind.decode(&object).and_then(|(size, spec)| {
        if memory.is_none() {
            let pool = fleets.shared.backends.iter().find_map(|backend| backend.pool(&spec));
            let pool = pool.context("the spec names no CI server that this version of the controller knows")?;
            let (uid, knowledge) = (object.meta.uid.clone(), Default::default());
            *memory = Some(Memory { uid, pool, listening: None, knowledge, held: Vec::new() });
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
    let mut fleet = Fleet { spec, status: object.status()?, fleets, object, size, trouble: None, is_waiting: false };

    if is_another_s(&fleet, memory) {
        return Ok(Next::Sync);
    }
    let tended = tend::tend(&mut fleet, memory).await;
    memory.held.clone_from(&fleet.status.held);
    let (mut outcome, next) = tended?;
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
    if !fleet.status.torn_down
        && let Some(why) = memory.pool.teardown(fleet).await?
    {
        fleet.come_back();
        return Ok(Some(why));
    }
    if !fleet.status.held.is_empty() {
        // The credential may vanish as it is released, and a later pass could then not find this out again.
        fleet.status.torn_down = true;
        fleet.save().await?;
    }
    fleet.hold(&[]).await?;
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
    outcome.write(&mut fleet.status, meta.generation, Utc::now());
    fleet.context().report(&fleets.store, &fleet.object, &merge::stored(&fleet.status)?, "Synced").await?;
    fleet.trouble.map_or(Ok(if fleet.is_waiting { Next::Poll } else { next }), Err)
}

async fn leave_alone(fleets: &Fleets, object: &Object, type_: &str, reason: &'static str, why: &str) -> Result<Next> {
    let mut status: FleetStatus = object.status()?;
    unattended(&mut status, type_, reason, why, object.meta.generation, Utc::now());
    fleets.shared.context.report(&fleets.store, object, &merge::stored(&status)?, "Synced").await?;
    Ok(Next::Sync)
}

/// Stops a fleet's listener as the process ends, and says so in its status.
pub(crate) async fn hang_up(fleets: &Fleets, key: Key, memory: Memory) {
    let Some(listening) = memory.listening else { return };
    listening.stop().await;
    if let Some(object) = fleets.store.get(&key).filter(|_| fleets.shared.context.term.mandate.is_valid())
        && let Err(error) =
            leave_alone(fleets, &object, "Listening", "NotListening", "the controller has stopped").await
    {
        tracing::debug!(object = %key, %error, "Cannot say that the listener has stopped");
    }
}
