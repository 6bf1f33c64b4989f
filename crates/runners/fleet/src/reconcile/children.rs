//! The metadata of a fleet's children.

use longeron_core::wire::OwnerRef;
use longeron_kube::internal::{
    children::Owner,
    cluster::{Body, Metadata, applied, merge},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Fleet, keys};

/// Labels and annotations with these prefixes describe the fleet itself, so children do not inherit them.
const NOT_INHERITED: [&str; 2] = ["crossplane.io/", "longeron.dev/"];
/// The exception: these labels say whose jobs a pod runs.
const INHERITED: &str = "longeron.dev/github-";

/// The labels and annotations to apply to a child: the fleet's, then `own`, then those that name the fleet.
pub(super) fn metadata(fleet: &Fleet<'_>, mut own: Metadata) -> Value {
    let (meta, tracking) = (fleet.meta(), fleet.caches.context.tracking_keys());
    let is_inherited = |key: &str| key.starts_with(INHERITED) || !NOT_INHERITED.iter().any(|it| key.starts_with(it));
    for (pairs, from) in [(&mut own.labels, &meta.labels), (&mut own.annotations, &meta.annotations)] {
        for (key, value) in from.iter().filter(|(key, _)| is_inherited(key) && !tracking.contains(key)) {
            pairs.entry(key.into()).or_insert_with(|| Some(value.into()));
        }
        pairs.insert(keys::NAME.into(), Some(meta.name.clone()));
        pairs.insert(keys::UID.into(), Some(fleet.first_uid().into()));
    }
    json!(own.label(keys::KIND, Some(&fleet.caches.resource().kind)).patch())
}

/// The controller reference to the fleet.
///
/// A foreground deletion at once deletes each child that has no other owner. So a replica's Secret and the
/// ServiceAccount have no owner, and a pod has its Secret as a second one.
pub(super) fn controller_ref(fleet: &Fleet<'_>) -> OwnerRef {
    Owner { kind: fleet.caches.resource(), meta: fleet.meta() }.controller_ref()
}

/// Metadata with our finalizer, which keeps a child for as long as a pod needs it.
pub(super) fn with_finalizer() -> Metadata {
    Metadata { finalizers: Some(vec![keys::FINALIZER.into()]), ..Metadata::default() }
}

/// The body that creates a child: `body`, and the [`metadata`] that later reconciles keep applied.
pub(super) fn new(metadata: &Value, body: Body<impl Serialize>) -> Value {
    let mut object = applied::first(metadata);
    merge::extend(&mut object, json!(body));
    object
}
