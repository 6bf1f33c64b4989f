//! What is copied from a claim to its XR, and from the XR's spec and metadata back to the claim.

use anyhow::{Context, Result, anyhow};
use longeron_core::{
    ErrorClass, Time,
    wire::{
        Meta, StringMap,
        keys::{EXTERNAL_NAME, PAUSED},
        seconds,
    },
};
use longeron_kube::internal::{
    cluster::{Metadata, Object, applied, merge},
    salvage,
    tracking::TrackingKeys,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Config, SELECTION, SPEC_MACHINERY};
use crate::{
    keys,
    reference::{ChildRef, ObjectRef},
    restore::{self, RestoreWindow},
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
/// With its `managedFields`, a larger XR might not fit in etcd.
const MAX_SPEC_KIB: usize = 768;

/// The XR as its claim wants it.
pub(super) struct DesiredXr {
    /// The fields that follow the claim. One that leaves the claim is removed from the XR.
    pub(super) applied: Value,
    /// The fields that are set, and never removed.
    pinned: Value,
}

impl DesiredXr {
    /// `xr` is the content of the XR, or null before it exists.
    pub(super) fn new(config: &Config, tracking: &TrackingKeys, claim: &Object, xr: &Value) -> Result<Self> {
        let copied = |all: &StringMap| -> Map<_, _> {
            let kept = all.iter().filter(|(key, _)| !is_reserved(key) && !tracking.contains(key));
            kept.map(|(key, value)| (key.into(), json!(value))).collect()
        };
        let mut metadata =
            json!({"labels": copied(&claim.meta.labels), "annotations": copied(&claim.meta.annotations)});
        // A typed XR never chooses its own external name, so a claim can correct or withdraw it.
        if let Some(name) = claim.meta.annotation(EXTERNAL_NAME).filter(|_| config.is_typed()) {
            metadata["annotations"][EXTERNAL_NAME] = json!(name);
        }
        let applied = json!({"metadata": metadata, "spec": spec(config, claim, &xr["spec"])?});
        Ok(Self { applied: merge::stored(&applied)?, pinned: pinned(config, claim, xr)? })
    }

    /// A new XR. It has its back-reference from the start, so it never exists unclaimed.
    ///
    /// `children` are those of the XR that it replaces, from [`former_children`].
    pub(super) fn body(self, children: Option<String>, now: Time) -> Value {
        let mut body = applied::first(&self.applied);
        merge::extend(&mut body, self.pinned);
        body["metadata"]["annotations"][keys::UNCONFIRMED] = json!(seconds(now));
        if let Some(children) = children {
            body["metadata"]["annotations"][keys::RESOURCE_REFS] = json!(children);
        }
        body
    }

    /// The patch to an existing XR, which also confirms it.
    pub(super) fn patch(self, xr: &Value) -> Option<Value> {
        let applied = applied::patch(xr, &self.applied);
        let pinned = (!applied::covers(xr, &self.pinned)).then_some(self.pinned);
        let confirmed = xr["metadata"]["annotations"].get(keys::UNCONFIRMED).map(|_| confirmation());
        [applied, pinned, confirmed].into_iter().flatten().reduce(|mut all, patch| {
            merge::extend(&mut all, patch);
            all
        })
    }
}

/// The children that the claim's last XR had, for a new one to take back.
pub(super) fn former_children(config: &Config, claim: &Meta) -> Result<Option<String>> {
    if !config.is_typed() {
        return Ok(None);
    }
    ChildRef::to_annotation(&ChildRef::in_annotation(claim, claim.namespace.as_deref())?)
}

/// The patch that confirms an XR.
pub(super) fn confirmation() -> Value {
    json!(Metadata::default().annotation(keys::UNCONFIRMED, None).patch())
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
    let invalid = |error| ErrorClass::Invalid.wrap(error);
    if claim.spec_text().len() > MAX_SPEC_KIB << 10 {
        return Err(invalid(anyhow!("the spec is larger than {MAX_SPEC_KIB} KiB")));
    }
    if salvage::depth(claim.spec_text()) > MAX_DEPTH {
        return Err(invalid(anyhow!("the spec is nested more than {MAX_DEPTH} levels deep")));
    }
    claim.spec().context("the spec does not decode").map_err(invalid)
}

fn spec(config: &Config, claim: &Object, xr: &Value) -> Result<Map<String, Value>> {
    let mut spec = decode_spec(claim)?;
    spec.retain(|field, _| !SPEC_MACHINERY.contains(&field.as_str()));
    if config.enforced {
        spec.remove("compositionRef");
    }
    if follows_revisions(&spec, config.selection(xr)) {
        spec.remove("compositionRevisionRef");
    }
    if config.nests_selection() {
        let selection: Map<_, _> = SELECTION.iter().filter_map(|field| spec.remove_entry(*field)).collect();
        spec.extend((!selection.is_empty()).then(|| ("crossplane".into(), selection.into())));
    }
    Ok(spec)
}

/// Whether Crossplane chooses the revision, and the claim only shows it.
fn follows_revisions(claim: &Map<String, Value>, selection: &Value) -> bool {
    claim.get("compositionUpdatePolicy").unwrap_or(&selection["compositionUpdatePolicy"]) == "Automatic"
}

fn pinned(config: &Config, claim: &Object, xr: &Value) -> Result<Value> {
    let labels = json!({keys::CLAIM_NAME: claim.meta.name, keys::CLAIM_NAMESPACE: claim.meta.namespace});
    let mut pinned = json!({"metadata": {"labels": labels}});
    let reference = json!(ObjectRef::new(&config.claim, &claim.key()));
    match config.has_claim_ref() {
        true => pinned["spec"]["claimRef"] = reference,
        false => pinned["metadata"]["annotations"][keys::CLAIM_REF] = json!(reference.to_string()),
    }
    if let Some(name) = claim.meta.annotation(EXTERNAL_NAME).filter(|_| external_name(xr).is_none()) {
        pinned["metadata"]["annotations"][EXTERNAL_NAME] = json!(name);
    }
    let lacks_secret = config.has_secret_ref() && xr["spec"]["writeConnectionSecretToRef"].is_null();
    if let Some(namespace) = config.secret_namespace.as_ref().filter(|_| lacks_secret)
        && secret::key_of(claim)?.is_some()
    {
        pinned["spec"]["writeConnectionSecretToRef"] = json!({"namespace": namespace, "name": claim.meta.uid});
    }
    Ok(pinned)
}

fn external_name(content: &Value) -> Option<&str> {
    content["metadata"]["annotations"][EXTERNAL_NAME].as_str().filter(|name| !name.is_empty())
}

/// The patch to a claim that is bound to `xr`: our finalizer, and what the XR has decided.
pub(super) fn claim_patch(config: &Config, claim: &Object, xr: &Value, window: RestoreWindow) -> Result<Option<Value>> {
    let (meta, spec) = (&claim.meta, decode_spec(claim)?);
    let (selection, outline) = (config.selection(&xr["spec"]), applied::outline_of(xr));
    let was_removed = |field: &str| !config.selection(&outline["spec"])[field].is_null();
    let taken = [
        // Even if it was removed, as `kubectl replace` does: the XR would otherwise choose again.
        ("compositionRef", config.enforced || !spec.contains_key("compositionRef")),
        (
            "compositionRevisionSelector",
            !spec.contains_key("compositionRevisionSelector") && !was_removed("compositionRevisionSelector"),
        ),
        ("compositionRevisionRef", follows_revisions(&spec, selection)),
    ];
    let fields = taken.into_iter().filter(|(_, taken)| *taken).filter_map(|(field, _)| {
        Some((field.into(), merge::diff(spec.get(field).unwrap_or(&Value::Null), selection.get(field)?)?))
    });
    let fields: Map<_, _> = fields.collect();

    let mut metadata = Metadata::default();
    if !meta.has_finalizer(keys::CLAIM_FINALIZER) {
        metadata = restore::add_finalizer(meta, keys::CLAIM_FINALIZER);
    }
    let mut annotate = |key: &str, value: Option<&str>| {
        if meta.annotation(key) != value {
            metadata.annotations.insert(key.into(), value.map(Into::into));
        }
    };
    annotate(keys::GENERATED_NAME, None);
    if window.needs_uid(meta) {
        annotate(keys::ORIGINAL_UID, Some(&meta.uid));
    }
    // A backup of the namespace lacks the XR, so the claim records its children. A new XR has not saved any yet.
    if let Some(saved) = xr["spec"].get("resourceRefs").filter(|_| config.is_typed()) {
        let saved = Vec::deserialize(saved).context("the composite resource's spec.resourceRefs does not decode")?;
        let saved = ChildRef::to_annotation(&ChildRef::within(saved, meta.namespace.as_deref()))?;
        annotate(keys::RESOURCE_REFS, saved.as_deref());
    }
    // This is copied to the XR like any other annotation, and so reaches an XR that is created again.
    if let Some(name) = xr["metadata"]["annotations"][keys::IMPORTED_NAME].as_str() {
        annotate(keys::IMPORTED_NAME, Some(name));
    }
    let claim_sets_name = config.is_typed()
        && (meta.annotation(EXTERNAL_NAME).is_some() || !outline["metadata"]["annotations"][EXTERNAL_NAME].is_null());
    if let Some(name) = external_name(xr).filter(|_| !claim_sets_name) {
        annotate(EXTERNAL_NAME, Some(name));
    }
    let has_changes = !fields.is_empty() || metadata.finalizers.is_some() || !metadata.annotations.is_empty();
    Ok(has_changes.then(|| json!(metadata.with(json!({"spec": fields})))))
}
