//! What must be known before a child is deleted. No I/O, no clock.
//!
//! Every deletion takes a [`Deletable`], and only this module makes one.
//!
//! | To delete | Enough | Not enough |
//! |---|---|---|
//! | A live fleet's Secret or RBAC object | It is [`Owned`] | Its name |
//! | A live fleet's pod | That, and the CI server has [`Released`] its agent | That it looks idle |
//! | The child of a fleet that is gone | A live read of the fleet, and no sign of a restore in progress | A 404 for the kind, or an empty cache |

use std::{collections::HashSet, ops::Deref, sync::Arc};

use anyhow::Result;
use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Uid, keys::EXTERNAL_NAME},
};
use longeron_kube::internal::cluster::{Live, Object};

use crate::{Release, keys, lineage::Lineage};

/// The least that restored children wait for their fleet. Velero restores custom resources after everything else.
pub(crate) const RESTORE_WINDOW: TimeDelta = TimeDelta::minutes(10);

/// A child that has been shown to be its fleet's.
#[derive(Clone)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct Owned(Arc<Object>);

impl Owned {
    pub(crate) fn by(fleet: &Lineage, child: Arc<Object>) -> Option<Self> {
        fleet.owns(&child).then_some(Self(child))
    }
}

impl Deref for Owned {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

/// The CI server's word that deleting a member's pod kills no job.
#[derive(Clone, Copy)]
pub(crate) struct Released(());

impl Released {
    /// From the answer for each seat that the pod may have.
    pub(crate) fn by(answers: &[Release]) -> Option<Self> {
        (!answers.is_empty() && answers.iter().all(|it| *it == Release::Done)).then_some(Self(()))
    }
}

/// A child that may be deleted, if it is still as it was read.
pub(crate) struct Deletable(Arc<Object>);

impl Deletable {
    /// A Secret, ServiceAccount, Role or RoleBinding. Its finalizer keeps it for as long as a pod needs it.
    pub(crate) fn record(child: &Owned) -> Self {
        Self(child.0.clone())
    }

    pub(crate) fn pod(pod: &Owned, _: Released) -> Self {
        Self(pod.0.clone())
    }

    pub(crate) fn object(&self) -> &Arc<Object> {
        &self.0
    }
}

/// What becomes of a child that the cache shows no fleet for.
pub(crate) enum Stray {
    /// It has a fleet after all, or is about to.
    Keep,
    /// Its fleet may still be restored until this time.
    Wait(Time),
    Delete(Deletable),
}

impl Stray {
    /// `fleet` is a live read of the fleet that the child names. `outlived` has the UIDs of the children that are known
    /// to have existed together with their fleet, and so are not part of a restore. `window` is `--restore-window`.
    pub(crate) fn judge(
        child: &Arc<Object>,
        kind: &str,
        fleet: &Live,
        outlived: &HashSet<Uid>,
        now: Time,
        window: TimeDelta,
    ) -> Result<Self> {
        let (meta, delete) = (&child.meta, Self::Delete(Deletable(child.clone())));
        let restored_by =
            meta.creation_timestamp.checked_add_signed(window.max(RESTORE_WINDOW)).unwrap_or(Time::MAX_UTC);
        Ok(match fleet {
            Live::Found(fleet) if fleet.meta.has_finalizer(keys::FINALIZER) => {
                if Lineage::of(kind, fleet)?.owns(child) { Self::Keep } else { delete }
            }
            // Its first reconcile settles what is its own.
            Live::Found(fleet) if !fleet.meta.is_deleting() => Self::Keep,
            // It is the only record of a scale set that still exists.
            _ if meta.annotation(keys::HANDOVER).is_some_and(|it| it.contains(EXTERNAL_NAME)) => Self::Keep,
            _ if outlived.contains(&meta.uid) || meta.is_deleting() || restored_by <= now => delete,
            _ => Self::Wait(restored_by),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_child_waits_for_the_longer_of_the_two_windows() {
        let child = Arc::new(Object::default());
        let mut given_up = Object::default();
        given_up.meta.deletion_timestamp = Some(child.meta.creation_timestamp);
        let (fleet, at) = (Live::Found(given_up.into()), |it| child.meta.creation_timestamp + TimeDelta::minutes(it));
        for (window, now, waits_until) in [(5, 9, Some(10)), (5, 10, None), (30, 10, Some(30)), (30, 30, None)] {
            let stray = Stray::judge(&child, "Kind", &fleet, &HashSet::new(), at(now), TimeDelta::minutes(window));
            let until = if let Stray::Wait(until) = stray.unwrap() { Some(until) } else { None };
            assert_eq!(until, waits_until.map(at), "a window of {window} minutes, after {now}");
        }
    }
}
