//! Saves a fleet's identity, and keeps it across a restore.
//!
//! `kubectl apply` of a dump keeps stale owner references. The garbage collector then deletes a fleet that has an owner,
//! and the restored owner makes another of the same name. Nobody asked for the scale set or the pods to go, so the
//! first fleet leaves its annotations in a Secret, and the second takes them over.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use longeron_core::wire::Meta;
use longeron_kube::internal::{
    cluster::{Key, Metadata, Object, Write},
    finalizers,
};
use runners_api_types::status::FleetStatus;
use serde_json::json;

use crate::{
    caches::Caches,
    evidence::{Deletable, Owned},
    identity::{FleetIdentity, is_handover},
    keys,
};

/// How soon after a restore the garbage collector acts on a stale owner reference.
const COLLECTED_WITHIN: TimeDelta = TimeDelta::minutes(5);
/// The annotations that say who a fleet is, and which scale set it has.
const HANDED_OVER: [&str; 2] = ["longeron.dev/", "crossplane.io/external-"];

/// Gives the fleet its finalizer and its first UID before it has any child. `kubectl replace` drops both.
pub(super) async fn save_identity(caches: &Caches, mut object: Arc<Object>) -> Result<(Arc<Object>, FleetIdentity)> {
    if let Some(annotations) = read_handover(caches, &object).await? {
        object =
            caches.store.patch(&object, Metadata { annotations, ..Metadata::default() }.patch(), Write::Plain).await?;
    }
    let identity = FleetIdentity::of(&caches.resource().kind, &object)?;
    let first_uid = identity.annotation();
    if identity.is_restored && object.status::<FleetStatus>()?.first_uid.as_ref() != Some(&first_uid) {
        object = caches.store.patch(&object, json!({"status": {"firstUid": first_uid}}), Write::Status).await?;
    }
    let meta = &object.meta;
    let wanted = finalizers::metadata(meta, keys::FINALIZER, true)
        .annotation(keys::FIRST_UID, Some(&first_uid))
        .annotation(keys::CONTROLLED_AS, controlled_as(meta).as_deref());
    if !meta.has_finalizer(keys::FINALIZER)
        || wanted.annotations.iter().any(|(key, it)| meta.annotation(key) != it.as_deref())
    {
        object = caches.store.patch(&object, wanted.patch(), Write::Plain).await?;
    }
    let handover = caches.secrets.store.get(&handover_key(caches, &object)).filter(|it| is_handover(it));
    if let Some(handover) = handover.and_then(|it| Owned::by(&identity, it)) {
        Deletable::child(&handover).delete(&caches.secrets).await?;
    }
    Ok((object, identity))
}

/// The value that [`keys::CONTROLLED_AS`] should have. It changes only with the controller.
fn controlled_as(fleet: &Meta) -> Option<String> {
    let controller = &fleet.controller()?.uid;
    let saved = fleet.annotation(keys::CONTROLLED_AS).filter(|it| it.split(' ').nth(1) == Some(controller));
    Some(saved.map_or_else(|| format!("{} {controller}", fleet.uid), Into::into))
}

/// Whether the fleet was deleted just after a restore, while it still had the owner reference from its backup.
pub(super) fn was_garbage_collected(fleet: &Meta) -> bool {
    let saved = fleet.annotation(keys::CONTROLLED_AS).and_then(|it| it.split_once(' '));
    fleet.deletion_timestamp.is_some_and(|at| at < fleet.creation_timestamp + COLLECTED_WITHIN)
        && saved.zip(fleet.controller()).is_some_and(|((uid, owner), now)| uid != fleet.uid && owner == now.uid)
}

/// Saves the annotations of a fleet that [was garbage collected](was_garbage_collected) in a Secret, for its successor.
pub(super) async fn write_handover(caches: &Caches, fleet: &Object) -> Result<()> {
    let (kind, identity) = (&caches.resource().kind, FleetIdentity::of(&caches.resource().kind, fleet)?);
    let kept = fleet.meta.annotations.iter().filter(|(key, _)| HANDED_OVER.iter().any(|it| key.starts_with(it)));
    let mut kept: BTreeMap<_, _> = kept.filter(|(key, _)| *key != keys::CONTROLLED_AS).collect();
    let first_uid = identity.annotation();
    kept.insert(keys::FIRST_UID, &first_uid);
    let body = Metadata::default()
        .label(keys::KIND, Some(kind))
        .label(keys::NAME, Some(&fleet.meta.name))
        .label(keys::UID, Some(&identity.first_uid))
        .annotation(keys::HANDOVER, Some(&json!(kept).to_string()))
        .patch();
    let key = handover_key(caches, fleet);
    match caches.secrets.store.refresh(&key).await?.filter(|it| is_handover(it)) {
        Some(earlier) => caches.secrets.patch(&earlier, body).await?,
        None => caches.secrets.create(&key, body).await?,
    };
    Ok(())
}

/// The annotations that an earlier fleet of this name left, if this fleet is new and has an owner.
async fn read_handover(caches: &Caches, fleet: &Object) -> Result<Option<BTreeMap<String, Option<String>>>> {
    let meta = &fleet.meta;
    if meta.has_finalizer(keys::FINALIZER) || meta.annotation(keys::FIRST_UID).is_some() || meta.controller().is_none()
    {
        return Ok(None);
    }
    let key = handover_key(caches, fleet);
    let secret = caches.secrets.store.refresh(&key).await?;
    let Some(text) = secret.as_ref().and_then(|it| it.meta.annotation(keys::HANDOVER)) else { return Ok(None) };
    let why = || format!("the annotation {} of the Secret {key} does not decode: delete that Secret", keys::HANDOVER);
    let mut annotations: BTreeMap<String, String> = serde_json::from_str(text).with_context(why)?;
    annotations.retain(|key, _| HANDED_OVER.iter().any(|it| key.starts_with(it)) && meta.annotation(key).is_none());
    Ok(Some(annotations.into_iter().map(|(key, value)| (key, Some(value))).collect()))
}

fn handover_key(caches: &Caches, fleet: &Object) -> Key {
    Key::new(fleet.meta.namespace.as_deref(), &caches.kind.child_name(&fleet.meta.name, "-handover"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_early_deletion_under_a_stale_owner_is_the_garbage_collector_s() {
        for (rule, controlled_as, deleted_after, is_collected) in [
            ("restored, and deleted at once under the old owner", "old owner", Some(1), true),
            ("it is not being deleted", "old owner", None, false),
            ("a later deletion is a person's", "old owner", Some(5), false),
            ("it was never restored", "new owner", Some(1), false),
            ("the restored owner has adopted it", "old former", Some(1), false),
        ] {
            let owners = json!([{"apiVersion": "v1", "kind": "K", "name": "a", "uid": "owner", "controller": true}]);
            let meta =
                json!({"uid": "new", "annotations": {keys::CONTROLLED_AS: controlled_as}, "ownerReferences": owners});
            let mut meta: Meta = serde_json::from_value(meta).unwrap();
            meta.deletion_timestamp = deleted_after.map(|it| meta.creation_timestamp + TimeDelta::minutes(it));
            assert_eq!(was_garbage_collected(&meta), is_collected, "{rule}");
        }
    }
}
