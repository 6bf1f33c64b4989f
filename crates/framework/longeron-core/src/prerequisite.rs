use crate::ManagedKind;

/// Another resource of the provider that a resource is put in or draws on, such as the project of a variable.
///
/// A `ClusterProviderConfig` with no access rules lets an object use only what its own namespace created.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prerequisite {
    /// The parameter that names it.
    pub field: &'static str,
    /// Its [kind](ManagedKind::KIND).
    pub kind: &'static str,
    /// Its kind's [plural](ManagedKind::PLURAL).
    pub plural: &'static str,
    /// Its kind's [group](ManagedKind::GROUP).
    pub group: Option<&'static str>,
    /// Its external name.
    pub external_name: String,
    /// Whether an update draws on it too, and not only a create.
    pub applies_to_updates: bool,
}

impl Prerequisite {
    /// The resource of the kind `K` that has this external name, and that the parameter `field` names.
    pub fn of<K: ManagedKind>(field: &'static str, external_name: impl Into<String>) -> Self {
        let external_name = external_name.into();
        Self { field, kind: K::KIND, plural: K::PLURAL, group: K::GROUP, external_name, applies_to_updates: true }
    }

    /// Says that only a create draws on it, as with a parent that cannot change.
    #[must_use]
    pub fn only_to_create(self) -> Self {
        Self { applies_to_updates: false, ..self }
    }
}
