//! Saves who a fleet is, and carries that across a restore.
//!
//! `kubectl apply` of a dump keeps stale owner references. The garbage collector then deletes a fleet that has an owner,
//! and the restored owner makes another of the same name. Nobody asked for the scale set or the pods to go, so the
//! first fleet leaves its annotations in a Secret, and the second takes them over.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use longeron_core::wire::Meta;
use longeron_kube::internal::cluster::{Key, Object, Write};
use runners_api_types::status::FleetStatus;
use serde_json::json;

use crate::{
    children::let_go,
    controller::Fleets,
    evidence::{Deletable, Owned},
    keys,
    lineage::Lineage,
};

/// How soon after a restore the garbage collector acts on a stale owner reference.
const COLLECTED_WITHIN: TimeDelta = TimeDelta::minutes(5);
/// The annotations that say who a fleet is, and which scale set it has.
const HANDED_OVER: [&str; 2] = ["longeron.dev/", "crossplane.io/external-"];

/// Gives the fleet its finalizer and its first UID before it has any child. `kubectl replace` drops both.
pub(super) async fn save(fleets: &Fleets, mut object: Arc<Object>) -> Result<(Arc<Object>, Lineage)> {
    if let Some(annotations) = inheritance(fleets, &object).await? {
        object = fleets.store.patch(&object, json!({"metadata": {"annotations": annotations}}), Write::Plain).await?;
    }
    let lineage = Lineage::of(fleets.kind_name(), &object)?;
    let first_uid = lineage.annotation();
    if lineage.is_restored && object.status::<FleetStatus>()?.first_uid.as_ref() != Some(&first_uid) {
        object = fleets.store.patch(&object, json!({"status": {"firstUid": first_uid}}), Write::Status).await?;
    }
    let (meta, controlled_as) = (&object.meta, controlled_as(&object.meta));
    let annotations = BTreeMap::from([(keys::FIRST_UID, Some(first_uid)), (keys::CONTROLLED_AS, controlled_as)]);
    if !meta.has_finalizer(keys::FINALIZER) || annotations.iter().any(|(key, it)| meta.annotation(key) != it.as_deref())
    {
        let metadata = json!({"finalizers": meta.finalizers_with(keys::FINALIZER, true), "annotations": annotations});
        object = fleets.store.patch(&object, json!({"metadata": metadata}), Write::Plain).await?;
    }
    let handover = fleets.secrets.store.get(&handover_key(fleets, &object)).filter(|it| is_handover(it));
    if let Some(handover) = handover.and_then(|it| Owned::by(&lineage, it)) {
        fleets.secrets.delete(&Deletable::record(&handover)).await?;
    }
    Ok((object, lineage))
}

/// The value that [`keys::CONTROLLED_AS`] should have. It changes only with the controller.
fn controlled_as(fleet: &Meta) -> Option<String> {
    let controller = &fleet.controller()?.uid;
    let saved = fleet.annotation(keys::CONTROLLED_AS).filter(|it| it.split(' ').nth(1) == Some(controller));
    Some(saved.map_or_else(|| format!("{} {controller}", fleet.uid), Into::into))
}

/// Whether the fleet was deleted just after a restore, while it still had the owner reference from its backup.
pub(super) fn was_collected(fleet: &Meta) -> bool {
    let saved = fleet.annotation(keys::CONTROLLED_AS).and_then(|it| it.split_once(' '));
    fleet.deletion_timestamp.is_some_and(|at| at < fleet.creation_timestamp + COLLECTED_WITHIN)
        && saved.zip(fleet.controller()).is_some_and(|((uid, owner), now)| uid != fleet.uid && owner == now.uid)
}

/// Lets a fleet that [was collected](was_collected) go, and leaves all that it has for its successor.
pub(super) async fn hand_over(fleets: &Fleets, fleet: &Object) -> Result<()> {
    let (kind, lineage) = (fleets.kind_name(), Lineage::of(fleets.kind_name(), fleet)?);
    let kept = fleet.meta.annotations.iter().filter(|(key, _)| HANDED_OVER.iter().any(|it| key.starts_with(it)));
    let mut kept: BTreeMap<_, _> = kept.filter(|(key, _)| *key != keys::CONTROLLED_AS).collect();
    let first_uid = lineage.annotation();
    kept.insert(keys::FIRST_UID, &first_uid);
    let labels = json!({keys::KIND: kind, keys::NAME: fleet.meta.name, keys::UID: lineage.first_uid});
    let body = json!({"metadata": {"labels": labels, "annotations": {keys::HANDOVER: json!(kept).to_string()}}});
    let key = handover_key(fleets, fleet);
    match fleets.secrets.store.refresh(&key).await?.filter(|it| is_handover(it)) {
        Some(earlier) => fleets.secrets.patch(&earlier, body).await?,
        None => fleets.secrets.create(&key, body).await?,
    };
    fleets.last_children.lock().remove(&fleet.key());
    let_go(&fleets.store, fleet, keys::FINALIZER).await
}

/// What an earlier fleet of this name left for this one, if this is new and has an owner.
async fn inheritance(fleets: &Fleets, fleet: &Object) -> Result<Option<BTreeMap<String, String>>> {
    let meta = &fleet.meta;
    if meta.has_finalizer(keys::FINALIZER) || meta.annotation(keys::FIRST_UID).is_some() || meta.controller().is_none()
    {
        return Ok(None);
    }
    let key = handover_key(fleets, fleet);
    let secret = fleets.secrets.store.refresh(&key).await?;
    let Some(text) = secret.as_ref().and_then(|it| it.meta.annotation(keys::HANDOVER)) else { return Ok(None) };
    let why = || format!("the annotation {} of the Secret {key} does not decode: delete that Secret", keys::HANDOVER);
    let mut annotations: BTreeMap<String, String> = serde_json::from_str(text).with_context(why)?;
    annotations.retain(|key, _| HANDED_OVER.iter().any(|it| key.starts_with(it)) && meta.annotation(key).is_none());
    Ok(Some(annotations))
}

fn handover_key(fleets: &Fleets, fleet: &Object) -> Key {
    Key::new(fleet.meta.namespace.as_deref(), &format!("{}-handover", fleets.kind.account(&fleet.meta.name)))
}

/// Whether this Secret is a handover, and not a member's.
pub(super) fn is_handover(secret: &Object) -> bool {
    secret.meta.annotation(keys::HANDOVER).is_some()
}
