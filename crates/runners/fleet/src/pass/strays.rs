//! Removes what is left of a fleet whose finalizer was taken away. Ours would keep the garbage collector from it.

use longeron_core::wire::Uid;
use std::sync::Arc;

use anyhow::Result;
use longeron_core::Time;
use longeron_kube::internal::cluster::{Key, Object};

use super::identity::is_handover;
use crate::{
    controller::{Fleets, span},
    evidence::Stray,
    keys,
    lineage::Lineage,
    member::first_uid_of,
};

/// `fleet` is the cached fleet of this name. Returns when to look again, if some children may be part of a restore.
pub(super) async fn remove(fleets: &Fleets, key: &Key, fleet: Option<&Lineage>) -> Result<Option<Time>> {
    let is_stray = |child: &Arc<Object>| fleet.is_none_or(|fleet| !fleet.owns(child));
    if !fleets.children().flat_map(|children| children.of(key)).any(|child| is_stray(&child)) {
        fleets.last_children.lock().remove(key);
        return Ok(None);
    }
    let mut outlived = fleets.last_children.lock().get(key).cloned().unwrap_or_default();
    outlived.extend(never_restored(fleets, key));
    let (host, mut again_at) = (&fleets.shared.host, Vec::new());
    for children in fleets.children() {
        for stray in children.of(key).into_iter().filter(is_stray) {
            let live = fleets.store.lookup(key).await?;
            match Stray::judge(&stray, fleets.kind_name(), &live, &outlived, host.now(), span(host.restore_window()))? {
                Stray::Keep => {}
                Stray::Wait(until) => again_at.push(until),
                Stray::Delete(stray) => children.discard(&stray).await?,
            }
        }
        // Pods that drain still need their rights.
        if fleets.pods.of(key).iter().any(is_stray) {
            break;
        }
    }
    Ok(again_at.into_iter().min())
}

/// Notes the children of a fleet that exists. A pod may have a job, so a cached fleet is not enough to vouch for it.
pub(super) fn remember(fleets: &Fleets, key: &Key) {
    let children = fleets.access.iter().chain([&fleets.secrets]).flat_map(|children| children.of(key));
    fleets.last_children.lock().insert(key.clone(), children.map(|child| child.meta.uid.clone()).collect());
}

/// The UIDs of the members' Secrets that still have their first UID, and of their pods.
fn never_restored(fleets: &Fleets, key: &Key) -> Vec<Uid> {
    let mut uids = Vec::new();
    for secret in fleets.secrets.of(key).iter().filter(|it| first_uid_of(it) == it.meta.uid && !is_handover(it)) {
        let is_its_pod = |pod: &Arc<Object>| pod.meta.annotation(keys::SECRET_UID) == Some(&secret.meta.uid);
        uids.extend(fleets.pods.store.get(&secret.key()).filter(is_its_pod).map(|pod| pod.meta.uid.clone()));
        uids.push(secret.meta.uid.clone());
    }
    uids
}
