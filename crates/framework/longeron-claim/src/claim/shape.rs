//! Which fields belong to the machinery, and where one kind of XR keeps them.

use kube::core::ApiResource;
use serde_json::Value;

/// They choose a Composition. A claim has them in its spec.
pub(crate) const SELECTION: [&str; 5] = [
    "compositionRef",
    "compositionSelector",
    "compositionRevisionRef",
    "compositionRevisionSelector",
    "compositionUpdatePolicy",
];

/// Fields of a spec that are not the same on a claim and its XR, and never pass from one to the other.
pub(crate) const SPEC_MACHINERY: [&str; 7] = [
    "claimRef",
    "compositeDeletePolicy",
    "crossplane",
    "publishConnectionDetailsTo",
    "resourceRef",
    "resourceRefs",
    "writeConnectionSecretToRef",
];

/// The same, of a status.
pub(crate) const STATUS_MACHINERY: [&str; 5] =
    ["claimConditionTypes", "conditions", "connectionDetails", "crossplane", "observedGeneration"];

/// All that binding needs to know of an offer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape {
    pub(crate) claim: ApiResource,
    pub(crate) composite: ApiResource,
    pub(crate) duty: Duty,
    /// The schema of the XR's spec.
    pub(crate) schema: Value,
    /// Whether the XRD leaves claims no choice of Composition.
    pub(crate) enforced: bool,
    /// Where XRs are told to write their Secrets.
    pub(crate) secret_namespace: Option<String>,
}

/// What is done for the claims of an offer. Deletions are completed in every case.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Duty {
    Bind,
    /// Tell them why nothing can be bound.
    Refuse(String),
    /// Leave them to Crossplane.
    StandAside,
}

impl Shape {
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

    /// The object that holds the selection fields of an XR's `spec`.
    pub(super) fn selection<'a>(&self, spec: &'a Value) -> &'a Value {
        if self.nests_selection() { &spec["crossplane"] } else { spec }
    }
}
