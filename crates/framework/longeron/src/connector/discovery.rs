//! What the subcommand `import` asks of a provider.

use std::{error::Error, fmt};

use longeron_core::{ManagedKind, Marker};

/// A flag of `import` that says where to look, such as `--project`. It may be given more than once.
#[derive(Clone, Copy, Debug)]
pub struct AreaFlag {
    /// Its name, without the dashes.
    pub name: &'static str,
    /// What help calls its value. `None` makes it a switch, whose value is empty.
    pub value_name: Option<&'static str>,
    /// One line of help.
    pub help: &'static str,
}

/// One part of an external system that holds resources, such as a project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Area {
    /// What tells connectors which part it is, such as `project/7`.
    pub placement: String,
    /// What people call it, such as `acme/app`. The names of the objects in it begin with this.
    pub path: String,
}

impl Area {
    /// An area.
    pub fn new(placement: impl Into<String>, path: impl Into<String>) -> Self {
        Self { placement: placement.into(), path: path.into() }
    }
}

/// An external resource that could be imported.
#[non_exhaustive]
pub struct Discovered<K: ManagedKind> {
    /// Its external name.
    pub external_name: String,
    /// Other external names that mean the same resource.
    pub aliases: Vec<String>,
    /// Any text. Its object is named after its area's path and this.
    pub name: String,
    /// `spec.forProvider`.
    pub parameters: K::Parameters,
    /// The marker that it carries. It is skipped if the object that made it still exists.
    pub marker: Option<Marker>,
}

impl<K: ManagedKind> Discovered<K> {
    /// One with no alias and no marker.
    pub fn new(external_name: impl Into<String>, name: impl Into<String>, parameters: K::Parameters) -> Self {
        let (external_name, name) = (external_name.into(), name.into());
        Self { external_name, aliases: Vec::new(), name, parameters, marker: None }
    }
}

/// The error of a connector that has no `discover`.
#[derive(Debug)]
pub(crate) struct Undiscoverable;

impl fmt::Display for Undiscoverable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this provider cannot list them: write their manifests by hand")
    }
}

impl Error for Undiscoverable {}
