//! Deletes the children of a fleet that went without its finalizer. Our finalizers stop the garbage collector from it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use chrono::TimeDelta;
use longeron_core::{Time, wire::Uid};
use longeron_kube::internal::cluster::{Key, Live, Object};
use parking_lot::Mutex;

use crate::{
    JobObjects,
    caches::{Caches, span},
    evidence::Orphan,
    identity::{FleetIdentity, is_handover},
    keys,
    replica::{data_of, first_uid_of},
};

/// How long the children of another share's fleet are left alone, with no request, however often they change.
const RECHECK_AFTER: TimeDelta = TimeDelta::minutes(10);

#[derive(Default)]
pub(super) struct OrphanCollector {
    /// By fleet, the UIDs of the children that it was last seen with. These cannot be part of a restore in progress.
    seen: Mutex<HashMap<Key, HashSet<Uid>>>,
    /// The fleets that were seen to be in another share, and when to read each again.
    elsewhere: Mutex<HashMap<Key, Time>>,
}

impl OrphanCollector {
    /// Deletes the children that name `key` and are not the cached `fleet`'s. If some may be part of a restore,
    /// or are another share's to deal with, returns when to look again.
    pub(super) async fn run(&self, caches: &Caches, key: &Key, fleet: Option<&FleetIdentity>) -> Result<Option<Time>> {
        let is_orphan = |child: &Arc<Object>| fleet.is_none_or(|fleet| !fleet.owns(child));
        if !caches.children().flat_map(|children| children.of(key)).any(|child| is_orphan(&child)) {
            self.forget(key);
            return Ok(None);
        }
        let now = caches.context.now();
        if let Some(until) = self.elsewhere.lock().get(key).filter(|until| fleet.is_none() && now < **until) {
            return Ok(Some(*until));
        }
        let mut not_restored = self.seen.lock().get(key).cloned().unwrap_or_default();
        not_restored.extend(never_restored(caches, key));
        let (kind, window, mut waits) = (&caches.resource().kind, span(caches.context.restore_window()), Vec::new());
        for children in caches.children() {
            for orphan in children.of(key).into_iter().filter(is_orphan) {
                let live = caches.store.lookup(key).await?;
                if matches!(&live, Live::Found(fleet) if !caches.store.admits(fleet)) {
                    self.forget(key);
                    self.elsewhere.lock().insert(key.clone(), now + RECHECK_AFTER);
                    return Ok(Some(now + RECHECK_AFTER));
                }
                match Orphan::decide(&orphan, kind, &live, &not_restored, caches.context.now(), window)? {
                    Orphan::Keep => {}
                    Orphan::Wait(until) => waits.push(until),
                    Orphan::Delete(deletable) => {
                        if let Some(job_objects) = JobObjects::of(&data_of(&orphan)) {
                            job_objects.delete_leftovers(caches, &orphan.key()).await?;
                        }
                        deletable.finalize(children).await?;
                    }
                }
            }
            // Terminating pods still need their Secrets and RBAC.
            if caches.pods.of(key).iter().any(is_orphan) {
                break;
            }
        }
        Ok(waits.into_iter().min())
    }

    /// Records the children of a cached fleet. Pods are left out: one may have a job, so it needs better evidence.
    pub(super) fn record_children(&self, caches: &Caches, key: &Key) {
        let children =
            caches.rbac.iter().chain([&caches.secrets, &caches.budgets]).flat_map(|children| children.of(key));
        self.seen.lock().insert(key.clone(), children.map(|child| child.meta.uid.clone()).collect());
    }

    pub(super) fn forget(&self, key: &Key) {
        self.seen.lock().remove(key);
        self.elsewhere.lock().remove(key);
    }
}

/// The UIDs of the replicas' Secrets that still have their first UID, and of their pods.
fn never_restored(caches: &Caches, key: &Key) -> Vec<Uid> {
    let mut uids = Vec::new();
    for secret in caches.secrets.of(key).iter().filter(|it| first_uid_of(it) == it.meta.uid && !is_handover(it)) {
        let is_its_pod = |pod: &Arc<Object>| pod.meta.annotation(keys::SECRET_UID) == Some(&secret.meta.uid);
        uids.extend(caches.pods.store.get(&secret.key()).filter(is_its_pod).map(|pod| pod.meta.uid.clone()));
        uids.push(secret.meta.uid.clone());
    }
    uids
}
