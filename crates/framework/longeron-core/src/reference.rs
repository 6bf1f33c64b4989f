use crate::ManagedKind;

/// A parameter `x` that `xRef` or `xSelector` can fill in from another object.
///
/// The two sibling fields are added to the CRD, and are resolved before the connector is called. The value is the
/// target's external name, unless it is taken [from status](Self::from_status).
///
/// The parameter is named by its path in JSON, such as `auditor.role`. A path that passes through a list applies to
/// each item.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reference {
    /// The parameter's path.
    pub field: &'static str,
    /// The target's kind.
    pub kind: &'static str,
    /// The target's plural.
    pub plural: &'static str,
    /// The target's `apiVersion` for a cluster-scoped referrer. It is empty if the target is given by type.
    pub cluster_api: &'static str,
    /// The target's `apiVersion` for a namespaced referrer. It is empty if the target is given by type.
    pub namespaced_api: &'static str,
    /// Whether the parameter is an integer, not a string.
    pub integer: bool,
    /// The [group](ManagedKind::GROUP) and version of a target that is given by type.
    pub own: Option<(Option<&'static str>, &'static str)>,
    /// Whether the parameter is a list, with a value for each target.
    pub is_list: bool,
    /// The path in the target's `status.atProvider` that has the value.
    pub status_field: Option<&'static str>,
    /// Whether the target must be `Ready`.
    pub needs_ready: bool,
    /// What the names of the sibling fields begin with, if not with the parameter's name.
    pub stem: Option<&'static str>,
}

impl Reference {
    /// A string parameter that refers to another provider's `kind`, served under `api_version`.
    pub const fn new(field: &'static str, api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self {
            field,
            kind,
            plural,
            cluster_api: api_version,
            namespaced_api: api_version,
            integer: false,
            own: None,
            is_list: false,
            status_field: None,
            needs_ready: false,
            stem: None,
        }
    }

    /// A string parameter that refers to a kind of this provider, in the referrer's scope and under any `--api-domain`.
    ///
    /// The value follows the target for as long as the user does not edit it, or set the policy `IfNotPresent`.
    pub const fn to<K: ManagedKind>(field: &'static str) -> Self {
        Self { own: Some((K::GROUP, K::VERSION)), ..Self::new(field, "", K::KIND, K::PLURAL) }
    }

    /// Has namespaced referrers look under another API version, in their own namespace.
    #[must_use]
    pub const fn namespaced(self, api_version: &'static str) -> Self {
        Self { namespaced_api: api_version, ..self }
    }

    /// Names the kind of another provider to refer to, in a binary that does not serve the target's type.
    #[must_use]
    pub const fn or_elsewhere(self, cluster_api: &'static str, namespaced_api: &'static str) -> Self {
        Self { cluster_api, namespaced_api, ..self }
    }

    /// Makes the parameter an integer.
    #[must_use]
    pub const fn integer(self) -> Self {
        Self { integer: true, ..self }
    }

    /// Makes the parameter a list. `xRefs` then names several targets, and `xSelector` takes all that match.
    #[must_use]
    pub const fn list(self) -> Self {
        Self { is_list: true, ..self }
    }

    /// Takes the value from this path in the target's `status.atProvider`. The target must be in the referrer's
    /// namespace.
    #[must_use]
    pub const fn from_status(self, path: &'static str) -> Self {
        Self { status_field: Some(path), ..self }
    }

    /// Waits until the target is `Ready`.
    #[must_use]
    pub const fn when_ready(self) -> Self {
        Self { needs_ready: true, ..self }
    }

    /// Begins the names of the sibling fields with `stem`, such as `role` for `roleRefs` beside `roles`.
    #[must_use]
    pub const fn named(self, stem: &'static str) -> Self {
        Self { stem: Some(stem), ..self }
    }

    /// The steps of the path to the object that has the parameter, and the parameter's name there.
    #[doc(hidden)]
    pub fn path(&self) -> (Vec<&'static str>, &'static str) {
        match self.field.rsplit_once('.') {
            Some((parents, name)) => (parents.split('.').collect(), name),
            None => (Vec::new(), self.field),
        }
    }

    /// The names of `xRef` and `xSelector`.
    #[doc(hidden)]
    pub fn siblings(&self) -> [String; 2] {
        let stem = self.stem.unwrap_or(self.path().1);
        [format!("{stem}{}", if self.is_list { "Refs" } else { "Ref" }), format!("{stem}Selector")]
    }
}
