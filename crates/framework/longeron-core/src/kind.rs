use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Reference, Rule};

/// A kind of managed resource, apart from its API group and scope.
///
/// One implementation yields both the cluster-scoped and the namespaced CRD. A mistake in these constants, such as a
/// path that leads to no field, is an error when the CRDs are generated.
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
    /// The API version that the provider uses. Objects are stored in it, unless another is [stored](Version::stored).
    const VERSION: &str = "v1alpha1";
    /// More API versions to serve, which have the same fields.
    const OTHER_VERSIONS: &[Version] = &[];
    /// A label to put before the provider's API group, such as `storage`.
    const GROUP: Option<&str> = None;
    /// Printer columns beyond Crossplane's usual ones.
    const COLUMNS: &[Column] = &[];
    /// Parameters that can be filled in from another object.
    const REFERENCES: &[Reference] = &[];
    /// Checks that the API server makes on `spec.forProvider`.
    const RULES: &[Rule] = &[];
    /// Set if the external system shows a secret only when it issues it.
    const TOKEN: Option<TokenSpec> = None;
    /// Whether a create, an update or a deletion may return an operation that is still running.
    const HAS_OPERATIONS: bool = false;
    /// Whether the spec alone says which resource is meant, and another provider of this kind stores no external name.
    ///
    /// The connector [chooses](../longeron/trait.Connector.html#method.external_name) the name. An object that the other
    /// provider has managed, or that only observes, is given that name with no import by its user. Once its resource
    /// is gone, an object follows its spec to a new name.
    const HAS_IMPLICIT_NAME: bool = false;
}

/// An API version that is served beside a kind's main one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Version {
    /// Such as `v1alpha1`.
    pub name: &'static str,
    /// Whether objects are stored in this version.
    pub is_stored: bool,
    /// Whether the API server warns the clients that use it.
    pub is_deprecated: bool,
}

impl Version {
    /// A version that is only served.
    pub const fn new(name: &'static str) -> Self {
        Self { name, is_stored: false, is_deprecated: false }
    }

    /// Stores objects in this version, so that a release which knows only this one can still be rolled back to.
    #[must_use]
    pub const fn stored(self) -> Self {
        Self { is_stored: true, ..self }
    }

    /// Has the API server warn the clients that use this version.
    #[must_use]
    pub const fn deprecated(self) -> Self {
        Self { is_deprecated: true, ..self }
    }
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
    /// How a new token is had.
    pub replacement: Replacement,
    /// Whether none of the token's settings can be changed. See [`immutable`](Self::immutable).
    pub is_immutable: bool,
    /// Whether `status.renewAt` repeats `status.tokenRenewAt`.
    pub has_renew_at: bool,
}

/// How a token is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replacement {
    /// The external resource gets a new token, through the connector's `reissue`.
    Reissue,
    /// The external resource is the token. Another is created, and the old one is deleted after an overlap.
    Successor,
    /// The external system cannot replace it.
    Never,
}

impl TokenSpec {
    /// A token published under `key`.
    pub const fn new(key: &'static str) -> Self {
        Self { key, mirror: None, replacement: Replacement::Reissue, is_immutable: false, has_renew_at: false }
    }

    /// Says how it is replaced, if not by `reissue`.
    #[must_use]
    pub const fn replaced_by(self, replacement: Replacement) -> Self {
        Self { replacement, ..self }
    }

    /// For a token that cannot be edited. It has [successors](Replacement::Successor), and one is also created when the
    /// token differs from the spec. The connector's `update` is never called.
    #[must_use]
    pub const fn immutable(self) -> Self {
        Self { is_immutable: true, replacement: Replacement::Successor, ..self }
    }

    /// Repeats the renewal time in `status.renewAt`, where another provider of the kind shows it.
    #[must_use]
    pub const fn with_renew_at(self) -> Self {
        Self { has_renew_at: true, ..self }
    }

    /// Keeps the token's dates in two annotations too, and reads them for a token that another provider issued.
    #[must_use]
    pub const fn mirrored(mut self, issued_at: &'static str, expires_at: &'static str) -> Self {
        self.mirror = Some([issued_at, expires_at]);
        self
    }
}
