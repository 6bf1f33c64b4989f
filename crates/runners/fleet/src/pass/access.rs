//! The pods' ServiceAccount, Role and RoleBinding.

use std::sync::Arc;

use anyhow::{Context, Result};
use longeron_core::wire::{OwnerRef, Uid};
use longeron_kube::internal::cluster::{Object, Write, merge};
use serde_json::{Value, json};

use crate::{
    Fleet,
    children::{self, Children},
    evidence::{Deletable, Owned},
    keys,
};

/// The pods' own ServiceAccount. Their tokens are bound to its UID.
pub(super) struct Account {
    pub(super) name: String,
    pub(super) uid: Uid,
}

/// Makes all three, unless the template names a ServiceAccount.
pub(super) async fn grant(fleet: &Fleet<'_>, rules: Option<&Value>) -> Result<Option<Account>> {
    if is_user_s(fleet) {
        return Ok(None);
    }
    let ([accounts, roles, bindings], name) = (&fleet.fleets.access, fleet.fleets.kind.account(&fleet.meta().name));
    // Its tokens stop working a minute after its deletion is asked for, which the garbage collector must not do.
    let account = ensure(fleet, accounts, &name, &[], None, json!({})).await?;
    let owners = [fleet.as_owner()];
    ensure(fleet, roles, &name, &owners, rules.map(|rules| ("rules", rules)), json!({})).await?;
    let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": fleet.namespace()}]);
    let role = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}});
    ensure(fleet, bindings, &name, &owners, Some(("subjects", &subjects)), role).await?;
    Ok(Some(Account { name, uid: account.meta.uid.clone() }))
}

pub(super) fn is_user_s(fleet: &Fleet<'_>) -> bool {
    ["serviceAccountName", "serviceAccount"].iter().filter_map(|field| fleet.template_field(field)).any(|it| it != "")
}

/// Removes all three. No pod may need them any more.
pub(super) async fn revoke(fleet: &Fleet<'_>) -> Result<()> {
    let key = fleet.beside(&fleet.fleets.kind.account(&fleet.meta().name));
    for children in fleet.fleets.access.iter().rev() {
        // There is no later pass to catch what the cache has missed.
        let child =
            if fleet.meta().is_deleting() { children.store.find(&key).await? } else { children.store.get(&key) };
        if let Some(child) = child.and_then(|child| Owned::by(&fleet.lineage, child)) {
            children.discard(&Deletable::record(&child)).await?;
        }
    }
    Ok(())
}

/// `list` is the field that is kept as it should be, and `fixed` has those that are set only at creation.
async fn ensure(
    fleet: &Fleet<'_>,
    children: &Children,
    name: &str,
    owners: &[OwnerRef],
    list: Option<(&str, &Value)>,
    fixed: Value,
) -> Result<Arc<Object>> {
    let (key, metadata) = (fleet.beside(name), fleet.metadata_for(Default::default()));
    let mut body = children::first(&metadata, owners, true);
    merge::extend(&mut body, fixed);
    list.into_iter().for_each(|(field, value)| body[field] = value.clone());
    let Some(mut child) = children.store.find(&key).await? else { return children.create(&key, body).await };
    let owned = Owned::by(&fleet.lineage, child.clone()).with_context(|| {
        let fix = "rename one of them, or set spec.template.spec.serviceAccountName";
        format!("the {} {name} is not this fleet's: {fix}", children.kind())
    })?;
    if child.meta.is_deleting() {
        // If the whole namespace is going, no other could be made, and the pods need this one to finish their jobs.
        match children.store.api.create(&key, body.clone(), Write::DryRun).await {
            Err(error) if error.is_refusal() => return Ok(child),
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ if child.meta.finalizers != [keys::FINALIZER] => return Ok(child),
            _ => children.discard(&Deletable::record(&owned)).await?,
        }
        return children.create(&key, body).await;
    }
    if let Some((field, value)) = list.filter(|(_, value)| child.spec::<Value>().ok().as_ref() != Some(value)) {
        child = children.patch(&child, json!({field: value})).await?;
    }
    children.keep(&child, &metadata, owners).await?;
    Ok(child)
}
