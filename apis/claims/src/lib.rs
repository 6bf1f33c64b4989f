//! The API group `claims.longeron.dev`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The API group.
pub const GROUP: &str = "claims.longeron.dev";
/// Its version.
pub const VERSION: &str = "v1alpha1";

/// The kind of composite resource that can be claimed, and the names of the claim's kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimOfferSpec {
    /// The cluster-scoped custom resource that claims bind to. Only its version can change.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.kind == oldSelf.kind && self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0]",
        "message": "group and kind cannot change: delete the offer and make another",
    }]))]
    pub composite_ref: CompositeRef,
    /// The names of the claim's kind, which has the composite's group and version. `kind` and `plural` cannot change.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.kind == oldSelf.kind && self.plural == oldSelf.plural",
        "message": "kind and plural cannot change: delete the offer and make another",
    }]))]
    pub claim_names: ClaimNames,
    /// Where a composite is told to write its connection Secret when its claim asks for one. Set this if the composite
    /// has `spec.writeConnectionSecretToRef` and nothing else, such as a Composition, fills it in.
    #[schemars(length(max = 63), pattern(LABEL))]
    pub write_connection_secrets_to_namespace: Option<String>,
}

const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// A kind of composite resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CompositeRef {
    /// Its group and version, such as `example.org/v1`.
    #[schemars(length(max = 317), pattern("^[a-z0-9][-a-z0-9.]*/[a-z][-a-z0-9]*$"))]
    pub api_version: String,
    /// Its kind, such as `XDatabase`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
}

/// The names of a kind of claim, as in a CRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimNames {
    /// The kind, such as `Database`.
    #[schemars(length(max = 59), pattern("^[A-Za-z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// Its lower-case plural, such as `databases`.
    #[schemars(length(max = 63), pattern(LABEL))]
    pub plural: String,
    /// Its lower-case singular. By default, the kind in lower case.
    pub singular: Option<String>,
    /// Short names for `kubectl`.
    pub short_names: Option<Vec<String>>,
    /// Categories for `kubectl get`, besides `claim`.
    pub categories: Option<Vec<String>>,
}

impl ClaimNames {
    /// A kind and its plural.
    pub fn new(kind: &str, plural: &str) -> Self {
        Self { kind: kind.into(), plural: plural.into(), singular: None, short_names: None, categories: None }
    }
}
