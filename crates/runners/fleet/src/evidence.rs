//! What must be known before a child is deleted.
//!
//! Every deletion takes a [`Deletable`] or a [`JobLeftover`], and only this module makes them.
//!
//! | To delete | Enough | Not enough |
//! |---|---|---|
//! | A live fleet's Secret or RBAC object | It is [`Owned`] | Its name |
//! | A live fleet's pod | That, and the CI server has [`Released`] its agent | That it looks idle |
//! | What an agent made for a job | Its label names the agent's pod, and a later live read shows that pod ended, gone or replaced | That the job looks over |
//! | The child of a fleet that is gone | A live read of the fleet, and no sign of a restore in progress | A 404 for the kind, or an empty cache |

use std::{collections::HashSet, ops::Deref, sync::Arc};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use kube::api::PropagationPolicy;
use longeron_core::{
    Time,
    wire::{Uid, keys::EXTERNAL_NAME},
};
use longeron_kube::internal::{
    children::Children,
    cluster::{Api, Live, Object, Store},
    finalizers,
};

use crate::{identity::FleetIdentity, keys, pod_state::PodState};

/// The shortest time that restored children wait for their fleet. Velero restores custom resources last.
pub(crate) const RESTORE_WINDOW: TimeDelta = TimeDelta::minutes(10);

/// A child that has been shown to be its fleet's.
#[derive(Clone)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct Owned(Arc<Object>);

impl Owned {
    pub(crate) fn by(fleet: &FleetIdentity, child: Arc<Object>) -> Option<Self> {
        fleet.owns(&child).then_some(Self(child))
    }
}

impl Deref for Owned {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

/// Whether a pod may be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It may: it gets no more jobs, or finishes the one that it has before it exits.
    Done,
    /// It has a job, which deleting it would kill.
    Busy,
}

/// Proof that the CI server has said that deleting a replica's pod kills no job.
#[derive(Clone, Copy)]
pub(crate) struct Released(());

impl Released {
    /// Needs [`Release::Done`] for every name that the pod may be registered under.
    pub(crate) fn by(answers: &[Release]) -> Option<Self> {
        (!answers.is_empty() && answers.iter().all(|it| *it == Release::Done)).then_some(Self(()))
    }
}

/// A child that may be deleted, if it is still as it was read.
pub(crate) struct Deletable(Arc<Object>);

impl Deletable {
    /// A Secret, ServiceAccount, Role or RoleBinding. Its finalizer keeps it for as long as a pod needs it.
    pub(crate) fn child(child: &Owned) -> Self {
        Self(child.0.clone())
    }

    pub(crate) fn pod(pod: &Owned, _: Released) -> Self {
        Self(pod.0.clone())
    }

    /// Deletes the child. Returns it if a finalizer or a grace period keeps it for now.
    pub(crate) async fn delete(self, children: &Children) -> Result<Option<Arc<Object>>> {
        children.delete(&self.0).await
    }

    /// Deletes the child, and removes our finalizer from it.
    pub(crate) async fn finalize(self, children: &Children) -> Result<()> {
        let Some(left) = self.delete(children).await? else { return Ok(()) };
        remove_finalizer(&children.store, &left).await
    }
}

/// An object that an agent made for a job, and that no agent will delete any more.
pub(crate) struct JobLeftover(Object);

impl JobLeftover {
    /// `agent` is a live read of the pod that `object` names, made after `object` was read.
    pub(crate) fn of(object: Object, agent: &Live) -> Option<Self> {
        let agent = if let Live::Found(pod) = agent { Some(&**pod) } else { None };
        (!object.meta.is_deleting() && has_outlived(&object, agent)).then_some(Self(object))
    }

    /// `secret` is one that this pod pulls its images with. It counts if it has the type that GitLab's agent gives
    /// it, and no owner but this pod.
    pub(crate) fn pull_secret(&self, secret: Object) -> Option<Self> {
        let is_its_own = secret.meta.owner_references.iter().all(|owner| owner.uid == self.meta.uid);
        (is_its_own && secret.type_.as_deref() == Some("kubernetes.io/dockercfg")).then_some(Self(secret))
    }

    pub(crate) async fn delete(self, api: &Api) -> Result<()> {
        // By default, a Job would leave its pods behind.
        let deleted = api.delete_with(&self, Some(PropagationPolicy::Background)).await;
        deleted.with_context(|| format!("cannot delete the {} {} of an ended job", api.resource.kind, self.meta.name))
    }
}

impl Deref for JobLeftover {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

/// Whether the agent that made `object` for a job has ended, given the pod that now has that agent's name.
pub(crate) fn has_outlived(object: &Object, agent: Option<&Object>) -> bool {
    agent
        .is_none_or(|pod| object.meta.creation_timestamp < pod.meta.creation_timestamp || PodState::of(pod).has_ended())
}

/// Removes [`keys::FINALIZER`] from a fleet or a child. An error names the object.
pub(crate) async fn remove_finalizer(store: &Store, object: &Object) -> Result<()> {
    finalizers::remove(store, object, keys::FINALIZER).await.with_context(|| finalizer_error(store, object))
}

pub(crate) fn finalizer_error(store: &Store, object: &Object) -> String {
    format!("cannot change the finalizers of the {} {}", store.api.resource.kind, object.meta.name)
}

/// What to do with a child whose fleet is not in the cache.
pub(crate) enum Orphan {
    /// It has a fleet after all, or is about to.
    Keep,
    /// Its fleet may still be restored until this time.
    Wait(Time),
    Delete(Deletable),
}

impl Orphan {
    /// `fleet` is a live read of the fleet that the child names. `not_restored` has the UIDs of the children that are known
    /// to have existed together with their fleet, and so are not part of a restore. `window` is `--restore-window`.
    pub(crate) fn decide(
        child: &Arc<Object>,
        kind: &str,
        fleet: &Live,
        not_restored: &HashSet<Uid>,
        now: Time,
        window: TimeDelta,
    ) -> Result<Self> {
        let (meta, delete) = (&child.meta, Self::Delete(Deletable(child.clone())));
        let restored_by =
            meta.creation_timestamp.checked_add_signed(window.max(RESTORE_WINDOW)).unwrap_or(Time::MAX_UTC);
        Ok(match fleet {
            Live::Found(fleet) if fleet.meta.has_finalizer(keys::FINALIZER) => {
                if FleetIdentity::of(kind, fleet)?.owns(child) { Self::Keep } else { delete }
            }
            // The fleet is new, and its first reconcile decides which children are its own.
            Live::Found(fleet) if !fleet.meta.is_deleting() => Self::Keep,
            // This handover Secret is the only record of a scale set that still exists.
            _ if meta.annotation(keys::HANDOVER).is_some_and(|it| it.contains(EXTERNAL_NAME)) => Self::Keep,
            _ if not_restored.contains(&meta.uid) || meta.is_deleting() || restored_by <= now => delete,
            _ => Self::Wait(restored_by),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_orphan_is_deleted_only_once_no_fleet_can_claim_it() {
        let object = |metadata| Arc::new(Object::parse(&json!({"metadata": metadata}).to_string()).unwrap());
        let child = || object(json!({"uid": "child", "labels": {keys::UID: "a"}}));
        let handover = object(json!({"uid": "child", "annotations": {keys::HANDOVER: EXTERNAL_NAME}}));
        let fleet = |uid| object(json!({"uid": uid, "finalizers": [keys::FINALIZER]}));
        let abandoned = || object(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}));
        for (rule, child, fleet, was_seen, action) in [
            ("the live fleet owns it", child(), fleet("a"), true, "keep"),
            ("another fleet has taken the name", child(), fleet("b"), false, "delete"),
            ("a new fleet has not been reconciled yet", child(), object(json!({"uid": "b"})), true, "keep"),
            ("it was seen with its fleet, which has gone", child(), abandoned(), true, "delete"),
            ("it may be part of a restore", child(), abandoned(), false, "wait"),
            ("it is the only record of a scale set", handover, abandoned(), true, "keep"),
        ] {
            let (seen, now) =
                (was_seen.then(|| child.meta.uid.clone()).into_iter().collect(), child.meta.creation_timestamp);
            let decided = match Orphan::decide(&child, "Kind", &Live::Found(fleet), &seen, now, RESTORE_WINDOW).unwrap()
            {
                Orphan::Keep => "keep",
                Orphan::Wait(_) => "wait",
                Orphan::Delete(_) => "delete",
            };
            assert_eq!(decided, action, "{rule}");
        }
    }

    #[test]
    fn a_restored_child_waits_for_the_longer_of_the_two_windows() {
        let child = Arc::new(Object::default());
        let mut abandoned = Object::default();
        abandoned.meta.deletion_timestamp = Some(child.meta.creation_timestamp);
        let (fleet, at) = (Live::Found(abandoned.into()), |it| child.meta.creation_timestamp + TimeDelta::minutes(it));
        for (window, now, waits_until) in [(5, 9, Some(10)), (5, 10, None), (30, 10, Some(30)), (30, 30, None)] {
            let orphan = Orphan::decide(&child, "Kind", &fleet, &HashSet::new(), at(now), TimeDelta::minutes(window));
            let until = if let Orphan::Wait(until) = orphan.unwrap() { Some(until) } else { None };
            assert_eq!(until, waits_until.map(at), "a window of {window} minutes, after {now}");
        }
    }
}
