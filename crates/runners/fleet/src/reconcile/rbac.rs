//! The pods' ServiceAccount, Role and RoleBinding.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use longeron_core::wire::OwnerRef;
use longeron_kube::internal::{
    children::Children,
    cluster::{Metadata, Object, Write},
};
use serde::Serialize;

use super::children;
use crate::{
    Fleet,
    evidence::{Deletable, Owned},
    keys,
};

/// Creates or updates all three and returns the ServiceAccount, unless the template names one of the user's.
pub(super) async fn ensure(fleet: &Fleet<'_>, rules: Option<&Vec<PolicyRule>>) -> Result<Option<Arc<Object>>> {
    if has_user_account(fleet) {
        return Ok(None);
    }
    let ([accounts, roles, bindings], name) = (&fleet.caches.rbac, fleet.caches.kind.account(&fleet.meta().name));
    // The ServiceAccount has no owner: its tokens stop working a minute after the garbage collector deletes it.
    let account = ensure_one(fleet, accounts, &[], ServiceAccount::default(), |_| true).await?;
    let (owners, role) = ([children::controller_ref(fleet)], Role { rules: rules.cloned(), ..Role::default() });
    ensure_one(fleet, roles, &owners, role, |it| rules.is_none() || it.spec().ok().as_ref() == rules).await?;
    let namespace = Some(fleet.namespace().into());
    let subjects =
        Some(vec![Subject { kind: "ServiceAccount".into(), name: name.clone(), namespace, api_group: None }]);
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name };
    let binding = RoleBinding { role_ref, subjects: subjects.clone(), ..RoleBinding::default() };
    ensure_one(fleet, bindings, &owners, binding, |it| it.spec().ok() == subjects).await?;
    Ok(Some(account))
}

pub(super) fn has_user_account(fleet: &Fleet<'_>) -> bool {
    ["serviceAccountName", "serviceAccount"].iter().filter_map(|field| fleet.template_field(field)).any(|it| it != "")
}

/// Deletes all three. Call it only once no pod needs them.
pub(super) async fn delete(fleet: &Fleet<'_>) -> Result<()> {
    let key = fleet.key_for(&fleet.caches.kind.account(&fleet.meta().name));
    for children in fleet.caches.rbac.iter().rev() {
        // A deleted fleet has no later reconcile to find what the cache has missed.
        let child =
            if fleet.meta().is_deleting() { children.store.find(&key).await? } else { children.store.get(&key) };
        if let Some(child) = child.and_then(|child| Owned::by(&fleet.identity, child)) {
            Deletable::child(&child).finalize(children).await?;
        }
    }
    Ok(())
}

/// Creates `desired`, or patches the existing object with it unless that `is_up_to_date`.
async fn ensure_one(
    fleet: &Fleet<'_>,
    children: &Children,
    owners: &[OwnerRef],
    desired: impl Serialize,
    is_up_to_date: impl Fn(&Object) -> bool,
) -> Result<Arc<Object>> {
    let key = fleet.key_for(&fleet.caches.kind.account(&fleet.meta().name));
    let metadata = children::metadata(fleet, Metadata::default());
    let body = children::new(&metadata, children::with_finalizer().owners(owners.into()).with(&desired));
    let Some(mut child) = children.store.find(&key).await? else {
        return children.create(&key, body).await;
    };
    let owned = Owned::by(&fleet.identity, child.clone()).with_context(|| {
        let fix = "rename one of them, or set spec.template.spec.serviceAccountName";
        format!("the {} {} is not this fleet's: {fix}", children.kind(), key.name)
    })?;
    if child.meta.is_deleting() {
        // A dry run shows whether it could be replaced. In a terminating namespace it cannot, and pods still need it.
        match children.store.api.create(&key, &body, Write::DryRun).await {
            Err(error) if error.is_refusal() => return Ok(child),
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ if child.meta.finalizers != [keys::FINALIZER] => return Ok(child),
            _ => Deletable::child(&owned).finalize(children).await?,
        }
        return children.create(&key, body).await;
    }
    if !is_up_to_date(&child) {
        // A binding's `roleRef` is immutable, and a patch with another one would be refused whole.
        let mut patch = serde_json::to_value(desired)?;
        patch.as_object_mut().and_then(|fields| fields.remove("roleRef"));
        child = children.patch(&child, patch).await?;
    }
    children.apply_metadata(&child, &metadata, owners).await?;
    Ok(child)
}
