//! Tells when a claim or an XR has just been restored from a backup.
//!
//! A restore creates objects one at a time and in any order, so an object that is missing may only be late. Nothing says
//! when a restore has ended, so it is given a fixed time: the restore window.

use std::time::Duration;

use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Meta, seconds},
};
use longeron_kube::internal::{cluster::Metadata, finalizers};

use crate::keys;

/// The time, and how long a restore may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RestoreWindow {
    pub(crate) now: Time,
    pub(crate) length: Duration,
}

/// A reason to change nothing yet: the cluster may have only part of a backup.
#[derive(Clone, Debug)]
pub(crate) struct Wait {
    /// Tells the user how long the wait is, and how to end it.
    pub(crate) message: String,
    pub(crate) duration: Duration,
}

impl RestoreWindow {
    /// What is left of the window that opened when `object` was created.
    pub(crate) fn left_for(self, object: &Meta) -> Option<Duration> {
        self.length.checked_sub(age(object, self.now)).filter(|left| !left.is_zero())
    }

    /// Fails if `object`, which gets `finalizer` from us, was restored less than a window ago.
    pub(crate) fn check(self, kind: &str, object: &Meta, finalizer: &str) -> Result<(), Wait> {
        let Some(duration) = self.left_for(object).filter(|_| is_restored(object, finalizer)) else { return Ok(()) };
        // Not `now + duration`, so that the message stays the same from one reconcile to the next.
        let end = TimeDelta::from_std(self.length).ok().and_then(|it| object.creation_timestamp.checked_add_signed(it));
        let (Meta { name, uid, .. }, end, key) = (object, seconds(end.unwrap_or(Time::MAX_UTC)), keys::ORIGINAL_UID);
        let message = format!(
            "the {kind} {name} was restored from a backup, and the rest may follow until {end}: if the restore has \
             ended, set its annotation {key} to {uid}"
        );
        Err(Wait { message, duration })
    }

    /// Whether to record the UID of an object from an earlier version, which is now too old to be part of a restore.
    pub(crate) fn needs_uid(self, object: &Meta) -> bool {
        object.annotation(keys::ORIGINAL_UID).is_none() && self.left_for(object).is_none()
    }

    /// Whether the garbage collector may have deleted `object` because a restore left it with stale owner references.
    pub(crate) fn may_be_collected(self, object: &Meta, finalizer: &str) -> bool {
        let is_early = object.deletion_timestamp.is_some_and(|at| age(object, at) < self.length);
        is_early && is_restored(object, finalizer) && !object.owner_references.is_empty()
    }
}

/// An object that our clock shows to be from the future counts as new.
fn age(object: &Meta, at: Time) -> Duration {
    (at - object.creation_timestamp).to_std().unwrap_or(Duration::ZERO)
}

/// Whether `object` was ever restored. Earlier versions recorded no UID, so the finalizer alone also counts.
pub(crate) fn is_restored(object: &Meta, finalizer: &str) -> bool {
    object.annotation(keys::ORIGINAL_UID).map_or(object.has_finalizer(finalizer), |uid| uid != object.uid)
}

/// Adds the UID of `object` to `metadata`. Once that is written, the object does not count as restored.
pub(crate) fn record_uid(metadata: Metadata, object: &Meta) -> Metadata {
    metadata.annotation(keys::ORIGINAL_UID, Some(&object.uid))
}

/// The metadata that adds `finalizer`. It also records the UID, unless that would hide a restore.
pub(crate) fn add_finalizer(object: &Meta, finalizer: &str) -> Metadata {
    let metadata = finalizers::metadata(object, finalizer, true);
    if is_restored(object, finalizer) { metadata } else { record_uid(metadata, object) }
}

#[cfg(test)]
mod tests;
