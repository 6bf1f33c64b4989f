//! A fleet's identity across restores. No I/O, no clock.

use anyhow::Result;
use longeron_kube::internal::cluster::Object;
use serde::Deserialize;

use crate::keys;

/// The UID that a fleet had before any restore, and its name.
///
/// A tenant can write the UID, so it counts only for objects in the fleet's own namespace.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FleetIdentity {
    pub(crate) first_uid: String,
    pub(crate) is_restored: bool,
    name: String,
    /// `KIND/NAMESPACE/NAME`.
    address: String,
}

impl FleetIdentity {
    /// A saved UID counts only under the address that it was saved for, so a copied manifest makes a new fleet.
    pub(crate) fn of(kind: &str, fleet: &Object) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            first_uid: Option<String>,
        }
        let (meta, Status { first_uid: in_status }) = (&fleet.meta, fleet.status()?);
        let address = format!("{kind}/{}", fleet.key());
        let saved = [in_status.as_deref(), meta.annotation(keys::FIRST_UID)].into_iter().flatten().find_map(|saved| {
            saved.split_once(' ').filter(|(uid, saved_for)| *saved_for == address && is_uid(uid)).map(|(uid, _)| uid)
        });
        let first_uid = saved.unwrap_or(&meta.uid).to_owned();
        Ok(Self { is_restored: first_uid != meta.uid, first_uid, name: meta.name.clone(), address })
    }

    /// The value of [`keys::FIRST_UID`].
    pub(crate) fn annotation(&self) -> String {
        format!("{} {}", self.first_uid, self.address)
    }

    /// The fleet's finalizer on a Secret or ConfigMap that it needs until it is deleted.
    pub(crate) fn in_use_finalizer(&self) -> String {
        format!("{}{}", keys::IN_USE_PREFIX, self.first_uid)
    }

    /// Whether `child` has the fleet's UID or, after a restore, its saved UID and its name. The annotations are for a
    /// child whose labels a person has taken off.
    pub(crate) fn owns(&self, child: &Object) -> bool {
        [&child.meta.labels, &child.meta.annotations].iter().any(|pairs| {
            pairs.get(keys::UID) == Some(&self.first_uid)
                && (!self.is_restored || pairs.get(keys::NAME) == Some(&self.name))
        })
    }
}

/// Whether the fleet is being deleted without our finalizer, in which case it is no longer reconciled.
pub(crate) fn is_abandoned(fleet: &Object) -> bool {
    fleet.meta.is_deleting() && !fleet.meta.has_finalizer(keys::FINALIZER)
}

/// Whether this Secret passes an identity from a fleet to its successor, and so is not a replica's.
pub(crate) fn is_handover(secret: &Object) -> bool {
    secret.meta.annotation(keys::HANDOVER).is_some()
}

/// Whether `text` is safe to put in a label, a selector and a finalizer's name.
fn is_uid(text: &str) -> bool {
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.len() <= 36 && text.split('-').all(is_word)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(object: Value) -> Object {
        Object::parse(&object.to_string()).unwrap()
    }

    fn identity(annotation: &str, in_status: Option<&str>) -> FleetIdentity {
        let metadata =
            json!({"name": "ci", "namespace": "a", "uid": "new", "annotations": {keys::FIRST_UID: annotation}});
        FleetIdentity::of("Kind", &object(json!({"metadata": metadata, "status": {"firstUid": in_status}}))).unwrap()
    }

    #[test]
    fn a_saved_uid_counts_only_for_the_fleet_that_it_was_saved_for() {
        for (annotation, in_status, first_uid) in [
            ("old Kind/a/ci", None, "old"),
            ("", Some("old Kind/a/ci"), "old"),
            ("old Kind/a/copy", None, "new"),
            ("old Kind/b/ci", None, "new"),
            ("old Other/a/ci", None, "new"),
            ("old,x!=y Kind/a/ci", None, "new"),
        ] {
            assert_eq!(identity(annotation, in_status).first_uid, first_uid, "{annotation}");
        }
    }

    #[test]
    fn a_restored_fleet_needs_both_the_saved_uid_and_its_name() {
        let child = |uid, name| object(json!({"metadata": {"labels": {keys::UID: uid, keys::NAME: name}}}));
        let children = [child("old", "ci"), child("old", "other"), child("another", "ci")];
        assert_eq!(children.map(|it| identity("old Kind/a/ci", None).owns(&it)), [true, false, false]);
    }
}
