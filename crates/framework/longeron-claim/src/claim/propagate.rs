//! What passes from a claim down to its XR, and from the XR's spec and metadata back up.

use anyhow::{Context, Result, ensure};
use longeron_core::{
    Time,
    wire::{
        Meta, StringMap,
        keys::{EXTERNAL_NAME, PAUSED},
        seconds,
    },
};
use longeron_kube::internal::{
    cluster::{Object, applied, merge},
    tracking::TrackingKeys,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{SELECTION, SPEC_MACHINERY, Shape};
use crate::{
    keys,
    reference::{ChildRef, ObjectRef},
    restore::{self, Window},
    secret,
};

/// Labels and annotations that steer a controller of the XR, and so are not a claim's to set.
const MACHINERY_KEYS: [&str; 14] = [
    applied::FIELDS,
    keys::CLAIM_NAME,
    keys::CLAIM_NAMESPACE,
    keys::CLAIM_REF,
    keys::CLAIMABLE_BY,
    keys::COMPOSED_BY,
    keys::COMPOSITE,
    keys::GENERATED_NAME,
    keys::ORIGINAL_UID,
    keys::RESOURCE_REFS,
    keys::ROLE,
    keys::UNCONFIRMED,
    EXTERNAL_NAME,
    PAUSED,
];

/// The deepest spec that still decodes as part of a whole object, with its `managedFields`. The decoder stops at 128.
const MAX_DEPTH: usize = 120;

/// The XR as its claim wants it.
pub(super) struct Wanted {
    /// Follows the claim, removals included.
    pub(super) followed: Value,
    /// Is set, and never removed.
    pinned: Value,
}

impl Wanted {
    /// `xr` is the content of the XR, or null before it exists.
    pub(super) fn new(shape: &Shape, tracking: &TrackingKeys, claim: &Object, xr: &Value) -> Result<Self> {
        let passed = |all: &StringMap| -> Map<_, _> {
            let kept = all.iter().filter(|(key, _)| !is_reserved(key) && !tracking.contains(key));
            kept.map(|(key, value)| (key.into(), json!(value))).collect()
        };
        let mut metadata =
            json!({"labels": passed(&claim.meta.labels), "annotations": passed(&claim.meta.annotations)});
        // A typed XR never chooses its own external name, so a claim can correct or withdraw it.
        if let Some(name) = claim.meta.annotation(EXTERNAL_NAME).filter(|_| shape.is_typed()) {
            metadata["annotations"][EXTERNAL_NAME] = json!(name);
        }
        let followed = json!({"metadata": metadata, "spec": spec(shape, claim, &xr["spec"])?});
        Ok(Self { followed: merge::stored(&followed)?, pinned: pinned(shape, claim, xr)? })
    }

    /// A new XR. It has its back-reference from the start, so it never exists unclaimed.
    ///
    /// `children` are those of the XR that it replaces, from [`former_children`].
    pub(super) fn body(self, children: Option<String>, now: Time) -> Value {
        let mut body = applied::first(&self.followed);
        merge::extend(&mut body, self.pinned);
        body["metadata"]["annotations"][keys::UNCONFIRMED] = json!(seconds(now));
        if let Some(children) = children {
            body["metadata"]["annotations"][keys::RESOURCE_REFS] = json!(children);
        }
        body
    }

    /// The patch to an existing XR, which also confirms it.
    pub(super) fn patch(self, xr: &Value) -> Option<Value> {
        let followed = applied::patch(xr, &self.followed);
        let pinned = (!applied::covers(xr, &self.pinned)).then_some(self.pinned);
        let confirmed = xr["metadata"]["annotations"].get(keys::UNCONFIRMED).map(|_| confirmation());
        combine([followed, pinned, confirmed])
    }
}

/// The children that the claim's last XR had, for a new one to take back.
pub(super) fn former_children(shape: &Shape, claim: &Meta) -> Result<Option<String>> {
    if !shape.is_typed() {
        return Ok(None);
    }
    ChildRef::to_annotation(&ChildRef::in_annotation(claim, claim.namespace.as_deref())?)
}

/// The patch that records a typed XR's children on its claim, where a backup of the namespace includes them.
fn record_children(shape: &Shape, claim: &Meta, xr: &Value) -> Result<Option<Value>> {
    // A new XR has none until it has taken back those that the claim records.
    let Some(saved) = xr["spec"].get("resourceRefs").filter(|_| shape.is_typed()) else { return Ok(None) };
    let saved = Vec::deserialize(saved).context("the composite resource's spec.resourceRefs does not decode")?;
    let value = ChildRef::to_annotation(&ChildRef::within(saved, claim.namespace.as_deref()))?;
    Ok((claim.annotation(keys::RESOURCE_REFS) != value.as_deref())
        .then(|| annotation(keys::RESOURCE_REFS, value.as_deref())))
}

/// The patch that confirms an XR.
pub(super) fn confirmation() -> Value {
    annotation(keys::UNCONFIRMED, None)
}

fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    MACHINERY_KEYS.contains(&key)
        || key.starts_with("crossplane.io/external-create-")
        || is_under("kubernetes.io")
        || is_under("k8s.io")
}

fn decode_spec(claim: &Object) -> Result<Map<String, Value>> {
    let spec: Map<_, _> = claim.spec().context("the spec does not decode")?;
    ensure!(spec.values().all(|it| depth(it) < MAX_DEPTH), "the spec is nested more than {MAX_DEPTH} levels deep");
    Ok(spec)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn spec(shape: &Shape, claim: &Object, xr: &Value) -> Result<Map<String, Value>> {
    let mut spec = decode_spec(claim)?;
    spec.retain(|field, _| !SPEC_MACHINERY.contains(&field.as_str()));
    if shape.enforced {
        spec.remove("compositionRef");
    }
    if follows_revisions(&spec, shape.selection(xr)) {
        spec.remove("compositionRevisionRef");
    }
    if shape.nests_selection() {
        let selection: Map<_, _> = SELECTION.iter().filter_map(|field| spec.remove_entry(*field)).collect();
        spec.extend((!selection.is_empty()).then(|| ("crossplane".into(), selection.into())));
    }
    Ok(spec)
}

/// Whether Crossplane chooses the revision, and the claim only shows it.
fn follows_revisions(claim: &Map<String, Value>, selection: &Value) -> bool {
    claim.get("compositionUpdatePolicy").unwrap_or(&selection["compositionUpdatePolicy"]) == "Automatic"
}

fn pinned(shape: &Shape, claim: &Object, xr: &Value) -> Result<Value> {
    let labels = json!({keys::CLAIM_NAME: claim.meta.name, keys::CLAIM_NAMESPACE: claim.meta.namespace});
    let mut pinned = json!({"metadata": {"labels": labels}});
    let reference = json!(ObjectRef::new(&shape.claim, &claim.key()));
    match shape.has_claim_ref() {
        true => pinned["spec"]["claimRef"] = reference,
        false => pinned["metadata"]["annotations"][keys::CLAIM_REF] = json!(reference.to_string()),
    }
    if let Some(name) = claim.meta.annotation(EXTERNAL_NAME).filter(|_| external_name(xr).is_none()) {
        pinned["metadata"]["annotations"][EXTERNAL_NAME] = json!(name);
    }
    let lacks_secret = shape.has_secret_ref() && xr["spec"]["writeConnectionSecretToRef"].is_null();
    if let Some(namespace) = shape.secret_namespace.as_ref().filter(|_| lacks_secret)
        && secret::place(claim)?.is_some()
    {
        pinned["spec"]["writeConnectionSecretToRef"] = json!({"namespace": namespace, "name": claim.meta.uid});
    }
    Ok(pinned)
}

fn external_name(content: &Value) -> Option<&str> {
    content["metadata"]["annotations"][EXTERNAL_NAME].as_str().filter(|name| !name.is_empty())
}

/// The patch to a claim that is bound to `xr`: our finalizer, and what the XR has decided.
pub(super) fn up(shape: &Shape, claim: &Object, xr: &Value, window: Window) -> Result<Option<Value>> {
    let (meta, spec) = (&claim.meta, decode_spec(claim)?);
    let (selection, outline) = (shape.selection(&xr["spec"]), applied::outline_of(xr));
    let was_removed = |field: &str| !shape.selection(&outline["spec"])[field].is_null();
    let taken = [
        // Even if it was removed, as `kubectl replace` does: the XR would otherwise choose again.
        ("compositionRef", shape.enforced || !spec.contains_key("compositionRef")),
        (
            "compositionRevisionSelector",
            !spec.contains_key("compositionRevisionSelector") && !was_removed("compositionRevisionSelector"),
        ),
        ("compositionRevisionRef", follows_revisions(&spec, selection)),
    ];
    let fields = taken.into_iter().filter(|(_, taken)| *taken).filter_map(|(field, _)| {
        let patch = merge::diff(spec.get(field).unwrap_or(&Value::Null), selection.get(field)?)?;
        Some(json!({"spec": {field: patch}}))
    });
    let claim_sets_name = shape.is_typed()
        && (meta.annotation(EXTERNAL_NAME).is_some() || !outline["metadata"]["annotations"][EXTERNAL_NAME].is_null());
    let name = external_name(xr).filter(|name| !claim_sets_name && meta.annotation(EXTERNAL_NAME) != Some(name));
    // It passes down again like any other annotation, and so reaches an XR that is made again.
    let imported = xr["metadata"]["annotations"][keys::IMPORTED_NAME].as_str();
    let imported = imported.filter(|name| meta.annotation(keys::IMPORTED_NAME) != Some(name));
    Ok(combine(fields.map(Some).chain([
        (!meta.has_finalizer(keys::CLAIM_FINALIZER)).then(|| restore::add_finalizer(meta, keys::CLAIM_FINALIZER)),
        window.missing_uid(meta),
        record_children(shape, meta, xr)?,
        imported.map(|name| annotation(keys::IMPORTED_NAME, Some(name))),
        name.map(|name| annotation(EXTERNAL_NAME, Some(name))),
        meta.annotations.get(keys::GENERATED_NAME).map(|_| annotation(keys::GENERATED_NAME, None)),
    ])))
}

fn annotation(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn combine(patches: impl IntoIterator<Item = Option<Value>>) -> Option<Value> {
    patches.into_iter().flatten().reduce(|mut all, patch| {
        merge::extend(&mut all, patch);
        all
    })
}
