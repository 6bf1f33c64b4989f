//! The pods' ServiceAccount, Role and RoleBinding.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use longeron_kube::internal::cluster::Object;

use super::children::{self, delete_one, ensure_one};
use crate::{Fleet, JobObjects, Rules, replica::data_of};

/// Creates or updates all three and returns the ServiceAccount, unless the template names one of the user's.
pub(super) async fn ensure(fleet: &Fleet<'_>, rules: &Rules) -> Result<Option<Arc<Object>>> {
    if fleet.has_user_account() {
        return Ok(None);
    }
    let ([accounts, roles, bindings], name) = (&fleet.caches.rbac, fleet.account_key().name.to_string());
    // The ServiceAccount has no owner: its tokens stop working a minute after the garbage collector deletes it.
    let account = ensure_one(fleet, accounts, &[], ServiceAccount::default(), |_| true).await?;
    let (owners, rules) = ([children::controller_ref(fleet)], wanted_rules(fleet, rules)?);
    let role = Role { rules: Some(rules.clone()), ..Role::default() };
    ensure_one(fleet, roles, &owners, role, |it| rules_of(it).is_ok_and(|own| own == rules)).await?;
    let namespace = Some(fleet.namespace().into());
    let subjects =
        Some(vec![Subject { kind: "ServiceAccount".into(), name: name.clone(), namespace, api_group: None }]);
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name };
    let binding = RoleBinding { role_ref, subjects: subjects.clone(), ..RoleBinding::default() };
    ensure_one(fleet, bindings, &owners, binding, |it| it.spec().ok() == subjects).await?;
    Ok(Some(account))
}

fn wanted_rules(fleet: &Fleet<'_>, rules: &Rules) -> Result<Vec<PolicyRule>> {
    let (ours, are_needed) = match rules {
        Rules::Exactly(rules) => return Ok(rules.clone()),
        Rules::ForJobObjects { rules, are_needed } => (rules, *are_needed),
    };
    let [_, roles, _] = &fleet.caches.rbac;
    let mut rules = roles.store.get(&fleet.account_key()).as_deref().map(rules_of).transpose()?.unwrap_or_default();
    let makes_job_objects = |secret: &Arc<Object>| JobObjects::of(&data_of(secret)).is_some();
    let has_ours = ours.iter().all(|rule| rules.contains(rule));
    if are_needed {
        rules.extend(ours.iter().filter(|rule| !rules.contains(rule)).cloned().collect::<Vec<_>>());
    } else if has_ours && !fleet.caches.secrets.of(&fleet.object.key()).iter().any(makes_job_objects) {
        rules.retain(|rule| !ours.contains(rule));
    }
    Ok(rules)
}

/// A Role with no rules has no such field, or null.
fn rules_of(role: &Object) -> Result<Vec<PolicyRule>> {
    Ok(if role.spec_text() == "{}" { Vec::new() } else { role.spec()? })
}

/// Deletes all three. Call it only once no pod needs them.
pub(super) async fn delete(fleet: &Fleet<'_>) -> Result<()> {
    for children in fleet.caches.rbac.iter().rev() {
        delete_one(fleet, children).await?;
    }
    Ok(())
}
