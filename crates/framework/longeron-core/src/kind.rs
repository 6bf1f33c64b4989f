use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

/// A kind of managed resource, apart from its API group and scope.
///
/// One implementation yields both the cluster-scoped and the namespaced CRD.
pub trait ManagedKind: Send + Sync + 'static {
    /// `spec.forProvider`. Doc comments on its fields become the CRD's descriptions.
    type Parameters: Serialize + DeserializeOwned + JsonSchema + Send + Sync;
    /// `status.atProvider`.
    type State: Serialize + DeserializeOwned + JsonSchema + Send + Sync;

    /// The kind, such as `Bucket`.
    const KIND: &str;
    /// Its lower-case plural.
    const PLURAL: &str;
    /// What `kubectl explain` says about it.
    const DESCRIPTION: &str;
    /// The API version.
    const VERSION: &str = "v1alpha1";
    /// A label to put before the provider's API group, such as `storage`.
    const GROUP: Option<&str> = None;
    /// Printer columns beyond Crossplane's usual ones.
    const COLUMNS: &[Column] = &[];
    /// Parameters that can be filled in from another object.
    const REFERENCES: &[Reference] = &[];
    /// Set if the external system shows a secret only when it issues it.
    const TOKEN: Option<TokenSpec> = None;
}

/// A column of `kubectl get`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Column {
    /// The heading.
    pub name: &'static str,
    /// The JSONPath of the value.
    pub path: &'static str,
}

impl Column {
    /// A text column.
    pub const fn new(name: &'static str, path: &'static str) -> Self {
        Self { name, path }
    }
}

/// A parameter `x` that `xRef` or `xSelector` can set to another object's external name.
///
/// The two sibling fields are added to the CRD and resolved before the connector is called.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reference {
    /// The parameter, as spelled in JSON.
    pub field: &'static str,
    /// The target's kind.
    pub kind: &'static str,
    /// The target's plural.
    pub plural: &'static str,
    /// The target's `apiVersion` for a cluster-scoped referrer.
    pub cluster_api: &'static str,
    /// The target's `apiVersion` for a namespaced referrer.
    pub namespaced_api: &'static str,
    /// Whether the parameter is an integer, not a string.
    pub integer: bool,
}

impl Reference {
    /// A string parameter that refers to `kind`, served under `api_version`.
    pub const fn new(field: &'static str, api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { field, kind, plural, cluster_api: api_version, namespaced_api: api_version, integer: false }
    }

    /// Has namespaced referrers look under another API version, in their own namespace.
    #[must_use]
    pub const fn namespaced(mut self, api_version: &'static str) -> Self {
        self.namespaced_api = api_version;
        self
    }

    /// Makes the parameter an integer.
    #[must_use]
    pub const fn integer(mut self) -> Self {
        self.integer = true;
        self
    }
}

/// A secret that the external system shows once, and that the reconciler keeps alive.
///
/// The kind gains `status.tokenRenewAt`, `status.atProvider.tokenCreatedAt`, `status.atProvider.tokenExpiresAt` and
/// the condition `TokenPublished`, and is never created without a connection Secret.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TokenSpec {
    /// Its key in the connection Secret.
    pub key: &'static str,
    /// Annotations on the managed resource that repeat its `[issue, expiry]` times.
    #[doc(hidden)]
    pub mirror: Option<[&'static str; 2]>,
}

impl TokenSpec {
    /// A token published under `key`.
    pub const fn new(key: &'static str) -> Self {
        Self { key, mirror: None }
    }

    /// Keeps the token's dates in two annotations too, and reads them for a token that another provider issued.
    #[must_use]
    pub const fn mirrored(mut self, issued_at: &'static str, expires_at: &'static str) -> Self {
        self.mirror = Some([issued_at, expires_at]);
        self
    }
}
