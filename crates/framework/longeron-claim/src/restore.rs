//! Tells when a claim or an XR has just been restored from a backup.
//!
//! A restore creates objects one at a time and in any order, so an object that is missing may only be late. Nothing says
//! when a restore has ended, so it is given a fixed time: the restore window.

use std::time::Duration;

use longeron_core::{
    Time,
    wire::{Meta, seconds},
};
use longeron_kube::internal::controller::Context;
use serde_json::{Value, json};

use crate::keys;

/// The time, and how long a restore may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub(crate) now: Time,
    pub(crate) length: Duration,
}

/// A restore that may still be under way.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Restoring {
    /// The rest of the window.
    pub(crate) left: Duration,
    /// Says how long the wait is, and how to end it.
    pub(crate) message: String,
}

impl Window {
    pub(crate) fn of(context: &Context) -> Self {
        Self { now: context.now(), length: context.restore_window() }
    }

    /// What is left of the window that opened when `object` was created.
    pub(crate) fn left_for(self, object: &Meta) -> Option<Duration> {
        self.length.checked_sub(age(object, self.now)).filter(|left| !left.is_zero())
    }

    /// Whether `object`, which gets `finalizer` from us, was restored less than a window ago.
    pub(crate) fn restoring(self, kind: &str, object: &Meta, finalizer: &str) -> Option<Restoring> {
        let left = self.left_for(object).filter(|_| is_restored(object, finalizer))?;
        // Not `now + left`, so that the message stays the same from one reconcile to the next.
        let end = chrono::TimeDelta::from_std(self.length)
            .ok()
            .and_then(|it| object.creation_timestamp.checked_add_signed(it));
        let message = format!(
            "the {kind} {} was restored from a backup, and the rest may follow until {}: if the restore has ended, set \
             its annotation {} to {}",
            object.name,
            seconds(end.unwrap_or(Time::MAX_UTC)),
            keys::ORIGINAL_UID,
            object.uid,
        );
        Some(Restoring { left, message })
    }

    /// The patch that gives its UID to an object from an earlier version, once it is too old to be part of a restore.
    pub(crate) fn missing_uid(self, object: &Meta) -> Option<Value> {
        (object.annotation(keys::ORIGINAL_UID).is_none() && self.left_for(object).is_none()).then(|| end(object))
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

/// Whether `object` was ever restored. So may be one with the finalizer and no annotation, as earlier versions left it.
pub(crate) fn is_restored(object: &Meta, finalizer: &str) -> bool {
    object.annotation(keys::ORIGINAL_UID).map_or(object.has_finalizer(finalizer), |uid| uid != object.uid)
}

/// The patch after which `object` no longer counts as restored.
pub(crate) fn end(object: &Meta) -> Value {
    json!({"metadata": {"annotations": {keys::ORIGINAL_UID: object.uid}}})
}

/// The patch that adds `finalizer`. With the first one goes the UID, by which a restored copy is known.
pub(crate) fn add_finalizer(object: &Meta, finalizer: &str) -> Value {
    let mut patch = json!({"metadata": {"finalizers": object.finalizers_with(finalizer, true)}});
    if !is_restored(object, finalizer) {
        patch["metadata"]["annotations"][keys::ORIGINAL_UID] = json!(object.uid);
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_copy_of_an_object_that_we_knew_is_being_restored() {
        for (original, finalizers, seconds, left) in [
            (None, vec![], 10, None),
            (Some("own"), vec!["ours"], 10, None),
            (Some("earlier"), vec!["ours"], 10, Some(290)),
            (Some("earlier"), vec![], -5, Some(300)),
            (Some("earlier"), vec!["ours"], 300, None),
            (None, vec!["ours"], 10, Some(290)),
            (None, vec!["ours"], 86_400, None),
        ] {
            let annotations = original.map(|uid| (keys::ORIGINAL_UID, uid)).into_iter().collect();
            let finalizers = finalizers.into_iter().map(Into::into).collect();
            let object = Meta { uid: "own".into(), annotations, finalizers, ..Meta::default() };
            let now = object.creation_timestamp + chrono::TimeDelta::seconds(seconds);
            let restoring = Window { now, length: Duration::from_secs(300) }.restoring("Db", &object, "ours");
            assert_eq!(restoring.map(|it| it.left.as_secs()), left, "{object:?}");
        }
    }

    #[test]
    fn an_object_from_an_earlier_version_gains_its_uid_once_the_window_has_closed() {
        for (original, seconds, gains) in [(None, 300, true), (None, 10, false), (Some("earlier"), 300, false)] {
            let annotations = original.map(|uid| (keys::ORIGINAL_UID, uid)).into_iter().collect();
            let object = Meta { uid: "own".into(), annotations, ..Meta::default() };
            let now = object.creation_timestamp + chrono::TimeDelta::seconds(seconds);
            let patch = Window { now, length: Duration::from_secs(300) }.missing_uid(&object);
            assert_eq!(patch, gains.then(|| json!({"metadata": {"annotations": {keys::ORIGINAL_UID: "own"}}})));
        }
    }
}
