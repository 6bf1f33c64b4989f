//! What binding knows about one offer: its kinds, and where its XRs have the fields of Crossplane's machinery.

use anyhow::{Result, bail, ensure};
use kube::core::ApiResource;
use longeron_kube::internal::cluster::{Key, Object, is_name};
use serde::Deserialize;
use serde_json::Value;

use crate::reference::ObjectRef;

/// The fields of a claim's spec that choose a Composition.
pub(crate) const SELECTION: [&str; 5] = [
    "compositionRef",
    "compositionSelector",
    "compositionRevisionRef",
    "compositionRevisionSelector",
    "compositionUpdatePolicy",
];

/// Fields of a spec that are not the same on a claim and its XR, and are never copied from one to the other.
pub(crate) const SPEC_MACHINERY: [&str; 7] = [
    "claimRef",
    "compositeDeletePolicy",
    "crossplane",
    "publishConnectionDetailsTo",
    "resourceRef",
    "resourceRefs",
    "writeConnectionSecretToRef",
];

/// Fields of an XR's status that are not copied to its claim.
pub(crate) const STATUS_MACHINERY: [&str; 5] =
    ["claimConditionTypes", "conditions", "connectionDetails", "crossplane", "observedGeneration"];

/// All that binding needs to know of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    pub(crate) claim: ApiResource,
    pub(crate) composite: ApiResource,
    pub(crate) mode: Mode,
    /// The schema of the XR's spec.
    pub(crate) schema: Value,
    /// Whether the XRD leaves claims no choice of Composition.
    pub(crate) enforced: bool,
    /// Where XRs are told to write their Secrets.
    pub(crate) secret_namespace: Option<String>,
}

/// What is done for the claims of an offer. Deletions are completed in every case.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mode {
    Bind,
    /// Report on each claim why nothing can be bound.
    Refuse(String),
    /// Leave the claims to Crossplane.
    DeferToCrossplane,
}

impl Config {
    /// The XR that a claim's `spec.resourceRef` names.
    pub(super) fn resource_ref(&self, claim: &Object) -> Result<Option<Key>> {
        #[derive(Deserialize)]
        struct Spec {
            #[serde(rename = "resourceRef")]
            xr: Option<ObjectRef>,
        }
        let Ok(Spec { xr }) = claim.spec() else { bail!("spec.resourceRef needs an apiVersion, a kind and a name") };
        let (Some(xr), kind) = (xr, &self.composite) else { return Ok(None) };
        ensure!(xr.is_a(kind), "spec.resourceRef must have apiVersion {} and kind {}", kind.api_version, kind.kind);
        ensure!(
            is_name(&xr.name),
            "spec.resourceRef.name must be lower-case letters and digits, with '-' or '.' between"
        );
        Ok(Some(Key::new(None, &xr.name)))
    }

    fn has(&self, field: &str, parts: &[&str]) -> bool {
        parts.iter().all(|part| self.schema["properties"][field]["properties"][part].is_object())
    }

    pub(super) fn has_claim_ref(&self) -> bool {
        self.has("claimRef", &["apiVersion", "kind", "namespace", "name"])
    }

    pub(super) fn has_secret_ref(&self) -> bool {
        self.has("writeConnectionSecretToRef", &["namespace", "name"])
    }

    /// Whether the XR is a [`Composite`](crate::Composite), whose references to its children have roles.
    pub(super) fn is_typed(&self) -> bool {
        self.schema["properties"]["resourceRefs"]["items"]["properties"]["role"].is_object()
    }

    /// Whether the selection fields are under `spec.crossplane`, as on Crossplane v2's XRs.
    pub(super) fn nests_selection(&self) -> bool {
        self.has("crossplane", &["compositionRef"])
    }

    /// The object that has the selection fields of an XR's `spec`.
    pub(super) fn selection<'a>(&self, spec: &'a Value) -> &'a Value {
        if self.nests_selection() { &spec["crossplane"] } else { spec }
    }
}
