//! Checks the promises, at each write of the reconciler and at the end of a history.

use chrono::TimeDelta;
use longeron_core::wire::{Action, Record};

use super::World;
use crate::model::{
    cluster::StoredSecret,
    history::{Faults, TENANTS, Tenant},
    server::{Request, Resource},
};

impl World {
    pub(in crate::model) fn check_request(&mut self, tenant: Tenant, request: &Request) -> Result<(), String> {
        let secret = self.restoring[tenant].secret.as_ref().or(self.namespaces[tenant].secret.current.as_ref());
        self.oracle.check(tenant, request, &self.server, secret.and_then(StoredSecret::token), self.now)
    }

    pub(in crate::model) fn check_deletion(&self, tenant: Tenant) -> Result<(), String> {
        let is_unasked = self.restoring[tenant].is_collected && !self.oracle.expectations[tenant].is_forged;
        if is_unasked { Err(format!("tenant {tenant} deleted its resource after a restore")) } else { Ok(()) }
    }

    /// Only the object's deletion may revoke the token that is in its Secret.
    pub(in crate::model) fn check_revocation(&self, tenant: Tenant, name: &str) -> Result<(), String> {
        let published = self.namespaces[tenant].secret.current.as_ref().and_then(StoredSecret::token);
        let is_published = self.server.primary.resources.get(name).is_some_and(|it| Some(it.token) == published);
        let is_excused =
            self.object(tenant).is_none_or(|it| it.meta.is_deleting()) || self.oracle.expectations[tenant].is_forged;
        if is_published && !is_excused { Err(format!("tenant {tenant} revoked its published token")) } else { Ok(()) }
    }

    /// A working token may leave a Secret only for another, and a Secret may not take the place of one on its way back.
    pub(in crate::model) fn check_secret_write(
        &self,
        tenant: Tenant,
        new: Option<&StoredSecret>,
    ) -> Result<(), String> {
        let (expected, resources) = (&self.oracle.expectations[tenant], &self.server.primary.resources);
        let old = self.namespaces[tenant].secret.current.as_ref().or(self.restoring[tenant].secret.as_ref());
        let (old, new) = (old.and_then(StoredSecret::token), new.and_then(StoredSecret::token));
        let is_needed =
            resources.values().any(|resource| Some(resource.token) == old && expected.manages == Some(resource.serial));
        let is_successor = |it: &Resource| self.has_successors && Some(it.token) == new && it.maker == Some(tenant);
        if is_needed && new != old && !resources.values().any(is_successor) {
            Err(format!("tenant {tenant} lost a working token"))
        } else {
            Ok(())
        }
    }

    /// Reconciles with no faults until nothing changes, then checks the final state.
    pub(super) fn settle(&mut self) -> Result<(), String> {
        const PAUSE: TimeDelta = TimeDelta::seconds(130);
        for _ in 0..12 {
            self.wait(PAUSE);
            let mut writes = 0;
            for tenant in 0..TENANTS {
                writes += self.reconcile(tenant, Faults::default(), None)?;
            }
            let is_searching = |tenant: Tenant| {
                // A refused object never looks at a list that was forged into its status.
                let is_refused = self.object(tenant).is_some_and(|it| !it.status.conditions.is_true("Synced"));
                let is_forged = self.oracle.expectations[tenant].is_forged && is_refused;
                let is_open =
                    |record: &Record| !record.unsettled.is_empty() || (record.replaced.is_some() && !is_forged);
                self.object(tenant).is_some_and(|it| is_open(&it.status.external))
            };
            let is_waiting = |tenant: Tenant| self.restoring[tenant].is_collected || is_searching(tenant);
            if writes == 0 && !(0..TENANTS).any(is_waiting) {
                return (0..TENANTS).try_for_each(|tenant| self.check_end(tenant)).and_then(|()| self.check_leaks());
            }
        }
        Err("one more reconcile never does nothing".into())
    }

    fn check_end(&self, tenant: Tenant) -> Result<(), String> {
        let (Some(object), expected) = (self.object(tenant), &self.oracle.expectations[tenant]) else { return Ok(()) };
        let conditions = &object.status.conditions;
        let sync_error =
            conditions.get("Synced").filter(|_| !conditions.is_true("Synced")).and_then(|it| it.message.as_ref());
        let is_observer = object.spec.management_policies == [Action::Observe];
        let fail = |what: &str| Err(format!("tenant {tenant} {what}: {sync_error:?}"));
        if object.meta.is_deleting() && !expected.is_forged {
            return fail("is never deleted");
        }
        let has_own = self.server.primary.resources.values().any(|resource| expected.manages == Some(resource.serial));
        // An object that asked for nothing but a resource of its own needs no person.
        let is_plain = expected.imports.is_none() && !expected.is_forged && !self.chooses_names;
        if sync_error.is_some() || is_observer {
            return if is_plain && !has_own { fail("is stuck") } else { Ok(()) };
        }
        let Some((_, resource)) = self.recorded(tenant) else { return fail("has no resource, and does not say so") };
        let is_sharing = |other| {
            other != tenant
                && self.recorded(other).is_some_and(|(_, theirs)| theirs.serial == resource.serial)
                && self.object(other).is_some_and(|it| it.status.conditions.is_true("Synced"))
        };
        if (0..TENANTS).any(is_sharing) || (!expected.is_forged && expected.manages != Some(resource.serial)) {
            return fail("manages another's resource");
        }
        let published = self.namespaces[tenant].secret.current.as_ref().and_then(StoredSecret::token);
        if conditions.is_true("TokenPublished") && published != Some(resource.token) {
            return fail("says that a dead token is current");
        }
        if conditions.is_true("Ready") && resource.token_expires_at < self.now {
            return fail("is Ready with an expired token");
        }
        Ok(())
    }

    fn check_leaks(&self) -> Result<(), String> {
        for (name, resource) in &self.server.primary.resources {
            let Some(maker) = resource.maker.filter(|_| !self.oracle.may_leak.contains(&resource.serial)) else {
                continue;
            };
            let is_managed = (0..TENANTS).any(|tenant| self.recorded(tenant).is_some_and(|(_, it)| it == resource));
            if !is_managed && !self.oracle.expectations[maker].is_forged {
                return Err(format!("tenant {maker} leaked {name}"));
            }
        }
        Ok(())
    }
}
