//! Finds, creates, updates, adopts and deletes the objects that another object owns.
//!
//! This module makes the requests. Each controller decides by its own evidence whether a child is its own, and
//! whether to delete it. [`Owner`] answers what owner references alone can show.
//!
//! ```no_run
//! # use k8s_openapi::api::core::v1::ServiceAccount;
//! # use longeron_kube::internal::{children::{self, Children, Owner}, cluster::{Key, Metadata}};
//! # async fn example(accounts: &Children, owner: Owner<'_>, key: &Key) -> anyhow::Result<()> {
//! let owners = vec![owner.controller_ref()];
//! let Some(child) = accounts.store.find(key).await? else {
//!     let body = Metadata::default().owners(owners).with(ServiceAccount::default());
//!     return accounts.create(key, body).await.map(drop);
//! };
//! anyhow::ensure!(owner.other_controller(&child.meta).is_none(), "{key} belongs to another object");
//! // A restore leaves the child with no owner reference, or with the owner's old UID.
//! if let Some(owners) = children::adoption(&child.meta, &owners) {
//!     accounts.patch(&child, Metadata::default().owners(owners).patch()).await?;
//! }
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;

use anyhow::{Context, Result};
use kube::core::ApiResource;
use longeron_core::wire::{Meta, OwnerRef};
use serde::Serialize;
use serde_json::{Value, json};

use super::cluster::{Api, ApiError, Change, Filter, Index, Key, Object, Store, Write, applied, merge};

/// An object that owns others.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub kind: &'a ApiResource,
    pub meta: &'a Meta,
}

impl Owner<'_> {
    /// A reference that makes it an owner, and not the controller.
    pub fn reference(self) -> OwnerRef {
        OwnerRef {
            api_version: self.kind.api_version.clone(),
            kind: self.kind.kind.clone(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
            controller: None,
            block_owner_deletion: None,
        }
    }

    /// A reference that makes it the controller.
    pub fn controller_ref(self) -> OwnerRef {
        OwnerRef { controller: Some(true), ..self.reference() }
    }

    /// A controller reference that also makes a foreground deletion wait for the child. Setting it needs the right to
    /// update the owner's finalizers.
    pub fn blocking_controller_ref(self) -> OwnerRef {
        OwnerRef { block_owner_deletion: Some(true), ..self.controller_ref() }
    }

    pub fn controls(self, child: &Meta) -> bool {
        child.controller().is_some_and(|controller| controller.uid == self.meta.uid)
    }

    /// Whether `reference` has this owner's group, kind and name, but another UID, as a restore leaves it.
    pub fn is_predecessor(self, reference: &OwnerRef) -> bool {
        let group = reference.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let is_of_kind = reference.kind == self.kind.kind && group == self.kind.group;
        is_of_kind && reference.name == self.meta.name && reference.uid != self.meta.uid
    }

    /// The child's controller, unless that is this owner or its predecessor.
    pub fn other_controller(self, child: &Meta) -> Option<&OwnerRef> {
        child.controller().filter(|controller| self.is_other(controller))
    }

    /// The child's owner references, without those to this owner and its predecessors.
    pub fn other_owners(self, child: &Meta) -> Vec<OwnerRef> {
        child.owner_references.iter().filter(|reference| self.is_other(reference)).cloned().collect()
    }

    fn is_other(self, reference: &OwnerRef) -> bool {
        reference.uid != self.meta.uid && !self.is_predecessor(reference)
    }
}

/// The owner references that give a child its `wanted` owners back, in place of earlier objects of their kinds and
/// names. Returns `None` if the child has them all, or has another controller.
pub fn adoption(child: &Meta, wanted: &[OwnerRef]) -> Option<Vec<OwnerRef>> {
    let is_replaced = |it: &&OwnerRef| wanted.iter().any(|own| own.kind == it.kind && own.name == it.name);
    let others: Vec<_> = child.owner_references.iter().filter(|it| !is_replaced(it)).cloned().collect();
    let is_missing = wanted.iter().any(|own| child.owner_references.iter().all(|it| it.uid != own.uid));
    (is_missing && others.iter().all(|it| it.controller != Some(true))).then(|| [wanted, &others].concat())
}

/// Patches `current` with `body`, or creates the object if there is none. Either conflicts if `current` is out of date.
pub async fn create_or_patch(
    api: &Api,
    key: &Key,
    current: Option<&Object>,
    body: impl Serialize,
    how: Write,
) -> Result<Object, ApiError> {
    match current {
        Some(current) => api.patch(current, body, how).await,
        None => {
            let body = merge::stored(&body).map_err(ApiError::undecodable)?;
            api.create(key, body, how).await
        }
    }
}

/// The cached children of one kind, by owner. Its errors name the child.
pub struct Children {
    pub store: Arc<Store>,
    by_owner: Arc<Index>,
}

impl Children {
    /// `owner_of` gives the owner that a child names. `on_change` is called with each owner that a change concerns.
    pub fn new(
        api: Api,
        filter: Filter,
        owner_of: impl Fn(&Object) -> Option<Key> + Send + Sync + 'static,
        on_change: impl Fn(&Key, &Change<'_>) + Send + Sync + 'static,
    ) -> Self {
        let by_owner = Arc::<Index>::default();
        let index = by_owner.clone();
        let store = Store::new(api, filter, move |change| {
            let [old, new] = [change.old, change.new].map(|child| owner_of(child?));
            index.update(change.key, &old, &new);
            old.iter().chain(&new).for_each(|owner| on_change(owner, &change));
        });
        Self { store, by_owner }
    }

    pub fn kind(&self) -> &str {
        &self.store.api.resource.kind
    }

    /// The cached children that name `owner`. Some may belong to an earlier object of that name.
    pub fn of(&self, owner: &Key) -> Vec<Arc<Object>> {
        self.by_owner.referrers(owner).iter().filter_map(|key| self.store.get(key)).collect()
    }

    /// Creates a child, with strict field validation. If the name is taken, as after a create whose reply was lost,
    /// that object is cached for the next reconcile, and the conflict is returned.
    pub async fn create(&self, key: &Key, body: impl Serialize) -> Result<Arc<Object>> {
        let created = self.store.api.create(key, body, Write::Strict).await;
        if created.as_ref().is_err_and(ApiError::is_conflict) {
            self.store.refresh(key).await?;
        }
        let created = created.with_context(|| format!("cannot create the {} {}", self.kind(), key.name))?;
        Ok(self.store.offer(created))
    }

    pub async fn patch(&self, child: &Object, patch: impl Serialize) -> Result<Arc<Object>> {
        let patched = self.store.patch(child, patch, Write::Plain).await;
        patched.with_context(|| format!("cannot update the {} {}", self.kind(), child.meta.name))
    }

    /// Gives the child the `desired` labels and annotations by the rules of [`applied`], and [adopts](adoption) it for
    /// `owners`. That takes one patch, or none.
    pub async fn apply_metadata(&self, child: &Object, desired: &Value, owners: &[OwnerRef]) -> Result<()> {
        let current = json!({"metadata": {"labels": child.meta.labels, "annotations": child.meta.annotations}});
        let mut patch = applied::patch(&current, desired);
        if let Some(owners) = adoption(&child.meta, owners) {
            patch.get_or_insert_default()["metadata"]["ownerReferences"] = json!(owners);
        }
        let Some(patch) = patch else { return Ok(()) };
        self.patch(child, patch).await.map(drop)
    }

    /// Deletes the child, unless that is under way. Returns it if a finalizer or a grace period keeps it for now.
    pub async fn delete(&self, child: &Arc<Object>) -> Result<Option<Arc<Object>>> {
        if child.meta.is_deleting() {
            return Ok(Some(child.clone()));
        }
        let left = self.store.delete(child).await;
        let left = left.with_context(|| format!("cannot delete the {} {}", self.kind(), child.meta.name))?;
        Ok(left.filter(|left| left.meta.uid == child.meta.uid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::cluster::resource;

    #[test]
    fn a_child_is_adopted_unless_it_has_its_owner_or_another_controller() {
        let meta = serde_json::from_value(json!({"name": "a", "uid": "new"})).unwrap();
        let owner = Owner { kind: &resource("e.org", "v2", "Jar", "jars"), meta: &meta };
        let by = |name, uid| json!([{"apiVersion": "e.org/v1", "kind": "Jar", "name": name, "uid": uid, "controller": true}]);
        for (references, is_adopted, is_foreign) in [
            (json!([]), true, false),
            (by("a", "old"), true, false),
            (by("a", "new"), false, false),
            (by("b", "b"), false, true),
        ] {
            let child = serde_json::from_value(json!({"ownerReferences": references})).unwrap();
            let wanted = vec![owner.controller_ref()];
            assert_eq!(adoption(&child, &wanted), is_adopted.then_some(wanted), "{references}");
            assert_eq!(owner.other_controller(&child).is_some(), is_foreign, "{references}");
        }
    }
}
