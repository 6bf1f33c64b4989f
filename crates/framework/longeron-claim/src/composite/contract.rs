//! What the author of a typed composite implements, and the values that go in and out.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::core::ApiResource;
use longeron_core::{Column, ConnectionDetails};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{keys, status};

/// A cluster-scoped kind that stands for other objects, its children.
pub trait Composite: Send + Sync + 'static {
    /// The XR's own part of `spec`. Doc comments on its fields become the CRD's descriptions.
    type Spec: DeserializeOwned + JsonSchema + Send + Sync;
    /// The XR's own part of `status`, which its claim shows too.
    type Status: Serialize + JsonSchema + Send + Sync;

    /// The API group.
    const GROUP: &str;
    /// The API version.
    const VERSION: &str = "v1alpha1";
    /// The kind, such as `XDatabase`.
    const KIND: &str;
    /// Its lower-case plural.
    const PLURAL: &str;
    /// What `kubectl explain` says about it.
    const DESCRIPTION: &str;
    /// Printer columns beyond the usual ones.
    const COLUMNS: &[Column] = &[];
    /// The kind and plural of its claim, whose CRD the `crds` command then writes too. A `ClaimOffer` named like the
    /// plural takes that CRD over. Let the controller `get` these claims, so that it can tell when their namespace has
    /// been lost or restored.
    const CLAIM: Option<[&str; 2]> = None;
    /// When the XR is deleted, its other children stay until those of these kinds have gone.
    const DELETED_FIRST: &[&str] = &[];

    /// Every kind that a child may have, or may once have had. Each is watched, and need not be installed yet.
    fn child_kinds(&self) -> Vec<ApiResource>;

    /// Says what should exist, given what does. It runs whenever the XR, a child or a child's Secret changes.
    ///
    /// It must do no I/O, and give the same answer for the same input. A child that it leaves out is deleted.
    ///
    /// # Errors
    ///
    /// An error leaves every child as it is. The XR and its claim show it.
    fn compose(&self, xr: &Xr<Self::Spec>, children: &Children) -> Result<Desired<Self::Status>>;
}

/// A composite resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Xr<S> {
    /// Its name.
    pub name: String,
    /// Its annotations, which include its claim's.
    pub annotations: BTreeMap<String, String>,
    /// The namespace of its claim, if it has one. The claim cannot forge this.
    pub claim_namespace: Option<String>,
    /// Its spec.
    pub spec: S,
}

impl<S> Xr<S> {
    /// An XR with no claim.
    pub fn new(name: impl Into<String>, spec: S) -> Self {
        Self { name: name.into(), annotations: BTreeMap::new(), claim_namespace: None, spec }
    }

    /// What was last given to [`Desired::with_imported_name`].
    pub fn imported_name(&self) -> Option<&str> {
        self.annotations.get(keys::IMPORTED_NAME).map(String::as_str)
    }
}

/// The children that exist and are not being deleted, by role.
pub type Children = BTreeMap<String, Observed>;

/// A child as it is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observed {
    /// Its generated name.
    pub name: String,
    /// Its annotation `crossplane.io/external-name`. Unlike its status, this survives a restore from a backup.
    pub external_name: Option<String>,
    /// What it was last given with [`Child::with_external_name`].
    pub requested_name: Option<String>,
    /// Its `metadata.generation`.
    pub generation: i64,
    /// Its status.
    pub status: Value,
    /// The data of the Secret in its `spec.writeConnectionSecretToRef`, if it has published one.
    pub connection_details: Option<ConnectionDetails>,
}

impl Observed {
    /// Why its condition of this type is not `True` for its present spec, or `None` if it is.
    pub fn trouble(&self, condition: &str) -> Option<String> {
        match status::condition(&self.status, condition) {
            Some(_) if self.is_outdated() => Some(format!("{} has not been reconciled since it changed", self.name)),
            Some(it) if it.status == "True" => None,
            Some(it) => Some(it.message.unwrap_or_else(|| format!("{} is not {condition}: {}", self.name, it.reason))),
            None => Some(format!("{} has not been reconciled yet", self.name)),
        }
    }

    fn is_outdated(&self) -> bool {
        status::is_outdated(&self.status, self.generation)
    }
}

/// Why a child is not `Synced`.
#[derive(Clone, Debug)]
pub(super) struct ChildFailure {
    pub(super) message: String,
    pub(super) is_stalled: bool,
}

/// A child as it should be. Fields that it does not give are left to others.
#[derive(Clone, Debug)]
#[must_use]
pub struct Child {
    pub(super) kind: ApiResource,
    pub(super) namespace: Option<String>,
    pub(super) content: Value,
    pub(super) external_name: Option<String>,
}

impl Child {
    /// A cluster-scoped child. Nulls in `spec` count as absent.
    pub fn new(kind: &ApiResource, spec: Value) -> Self {
        Self { kind: kind.clone(), namespace: None, content: json!({"spec": spec}), external_name: None }
    }

    /// Puts it in a namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Has a managed resource import the external resource of this name.
    ///
    /// Unlike an annotation, it never replaces a name that the provider gave, as it does when it creates the resource.
    pub fn with_external_name(self, name: impl Into<String>) -> Self {
        Self { external_name: Some(name.into()), ..self }
    }

    /// Adds a label. If `--selector` tests this label, the child gets the XR's value instead.
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.content["metadata"]["labels"][key] = value.into();
        self
    }

    pub(super) fn remove_label(&mut self, key: &str) {
        if let Some(Value::Object(labels)) = self.content.pointer_mut("/metadata/labels") {
            labels.remove(key);
        }
    }

    /// Adds an annotation.
    pub fn with_annotation(mut self, key: &str, value: &str) -> Self {
        self.content["metadata"]["annotations"][key] = value.into();
        self
    }
}

/// What [`Composite::compose`] decides.
#[derive(Clone, Debug)]
#[must_use]
pub struct Desired<S> {
    pub(super) status: S,
    pub(super) children: BTreeMap<String, Child>,
    pub(super) kept: Vec<String>,
    pub(super) ready: bool,
    pub(super) child_failure: Option<ChildFailure>,
    pub(super) details: Option<ConnectionDetails>,
    pub(super) conditions: BTreeMap<&'static str, Option<String>>,
    pub(super) imported_name: Option<String>,
}

impl<S> Desired<S> {
    /// No children, and not ready.
    pub fn new(status: S) -> Self {
        let (children, conditions) = Default::default();
        Self {
            status,
            children,
            kept: Vec::new(),
            ready: false,
            child_failure: None,
            details: None,
            conditions,
            imported_name: None,
        }
    }

    /// Adds a child. Its role identifies it: another role, kind or namespace replaces it.
    pub fn with_child(mut self, role: impl Into<String>, child: Child) -> Self {
        self.children.insert(role.into(), child);
        self
    }

    /// Leaves the child in this role as it is, such as one that must serve until its successor is ready.
    pub fn keeping(mut self, role: impl Into<String>) -> Self {
        self.kept.push(role.into());
        self
    }

    /// Records that the import of this external name is over, for [`Xr::imported_name`]. The claim keeps a copy, so the
    /// record survives a restore. A child that is made again should not ask for that name, whose resource may be gone.
    pub fn with_imported_name(self, name: impl Into<String>) -> Self {
        Self { imported_name: Some(name.into()), ..self }
    }

    /// Says whether the XR is ready.
    pub fn ready(self, ready: bool) -> Self {
        Self { ready, ..self }
    }

    /// Makes the XR and its claim show `Synced=False` while `child` does, with its message, and `Stalled` too. Of several
    /// such children, the first is shown.
    pub fn failing_with(self, child: &Observed) -> Self {
        let has_failed =
            !child.is_outdated() && status::condition(&child.status, "Synced").is_some_and(|it| it.status == "False");
        let is_stalled = status::is_true(&child.status, "Stalled");
        let failure =
            child.trouble("Synced").filter(|_| has_failed).map(|message| ChildFailure { message, is_stalled });
        Self { child_failure: self.child_failure.or(failure), ..self }
    }

    /// Sets the whole data of the XR's connection Secret. `None` leaves the Secret as it is.
    pub fn with_connection_details(self, details: impl Into<Option<ConnectionDetails>>) -> Self {
        Self { details: details.into(), ..self }
    }

    /// Adds a condition that the claim shows too. It is `True` unless there is `trouble`, which becomes its message.
    pub fn with_condition(mut self, type_: &'static str, trouble: Option<impl Into<String>>) -> Self {
        self.conditions.insert(type_, trouble.map(Into::into));
        self
    }
}
