//! The metadata of a fleet's children, and the children of which it has only one.

use std::sync::Arc;

use anyhow::{Context, Result};
use longeron_core::wire::OwnerRef;
use longeron_kube::internal::{
    children::{Children, Owner},
    cluster::{Body, Metadata, Object, Write, applied, merge},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Fleet,
    evidence::{Deletable, Owned},
    keys,
};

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

/// Creates the fleet's only child of a kind as `desired`, or patches it with that unless it `is_up_to_date`.
pub(super) async fn ensure_one(
    fleet: &Fleet<'_>,
    children: &Children,
    owners: &[OwnerRef],
    desired: impl Serialize,
    is_up_to_date: impl Fn(&Object) -> bool,
) -> Result<Arc<Object>> {
    let key = fleet.account_key();
    let metadata = metadata(fleet, Metadata::default());
    let body = new(&metadata, with_finalizer().owners(owners.into()).with(&desired));
    let Some(mut child) = children.store.find(&key).await? else {
        return children.create(&key, body).await;
    };
    let owned = Owned::by(&fleet.identity, child.clone()).with_context(|| {
        let fix = match children.kind() {
            "PodDisruptionBudget" => "rename one of them, or set spec.evictBusyPods",
            _ => "rename one of them, or set spec.template.spec.serviceAccountName",
        };
        format!("the {} {} is not this fleet's: {fix}", children.kind(), key.name)
    })?;
    if child.meta.is_deleting() {
        // A dry run shows whether it could be replaced. In a terminating namespace it cannot, and pods still need it.
        match children.store.api.create(&key, &body, Write::DryRun).await {
            Err(error) if error.is_refusal() => return Ok(child),
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ if child.meta.finalizers != [keys::FINALIZER] => return Ok(child),
            _ => Deletable::child(&owned).finalize(children).await?,
        }
        return children.create(&key, body).await;
    }
    if !is_up_to_date(&child) {
        // A binding's `roleRef` is immutable, and a patch with another one would be refused whole.
        let mut patch = serde_json::to_value(desired)?;
        patch.as_object_mut().and_then(|fields| fields.remove("roleRef"));
        child = children.patch(&child, patch).await?;
    }
    children.apply_metadata(&child, &metadata, owners).await?;
    Ok(child)
}

/// Deletes the child that [`ensure_one`] made.
pub(super) async fn delete_one(fleet: &Fleet<'_>, children: &Children) -> Result<()> {
    let key = fleet.account_key();
    // A deleted fleet has no later reconcile to find what the cache has missed.
    let child = if fleet.meta().is_deleting() { children.store.find(&key).await? } else { children.store.get(&key) };
    let Some(child) = child.and_then(|child| Owned::by(&fleet.identity, child)) else { return Ok(()) };
    Deletable::child(&child).finalize(children).await
}
