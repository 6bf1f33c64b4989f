//! Decides what the provider may do. It works from the events of the history, never from what the planner believes.

use std::collections::{BTreeMap, BTreeSet};

use longeron_core::Time;

use super::{
    history::{TENANTS, Tenant},
    server::{Request, Resource, Serial, Server, TOKEN_LIFE},
};

/// What one tenant's object is entitled to.
#[derive(Clone, Default)]
pub(super) struct Expectation {
    /// The resource that it manages.
    pub(super) manages: Option<Serial>,
    /// Every resource that it has created or rightly imported.
    pub(super) allowed: BTreeSet<Serial>,
    /// The external name that its user has asked to import.
    pub(super) imports: Option<String>,
    /// The resource that it has recorded under each name.
    pub(super) known: BTreeMap<String, Serial>,
    /// The first external name that it recorded.
    pub(super) first_name: Option<String>,
    /// The resources whose token it has been given, and so may replace.
    pub(super) has_had_token: BTreeSet<Serial>,
    pub(super) wants_rotation: bool,
    /// True if its user has forged its annotations or status. It may then lose its own resource, but must still harm no
    /// other.
    pub(super) is_forged: bool,
}

#[derive(Default)]
pub(super) struct Oracle {
    pub(super) expectations: [Expectation; TENANTS],
    /// Resources that may be left with no object: a person gave them up, or a restore lost all trace of them.
    pub(super) may_leak: BTreeSet<Serial>,
}

impl Oracle {
    /// Whether `tenant` may manage the resource `name`. The first time, that makes it the manager.
    pub(super) fn admit(&mut self, tenant: Tenant, name: &str, resource: &Resource) -> bool {
        let is_taken = self.expectations.iter().any(|other| other.manages == Some(resource.serial));
        let expected = &mut self.expectations[tenant];
        let is_asked_for = expected.imports.as_deref() == Some(name)
            && resource.is_in_our_project
            && expected.known.get(name).is_none_or(|known| *known == resource.serial);
        if !is_taken && (is_asked_for || expected.is_forged) {
            expected.allowed.insert(resource.serial);
        }
        expected.allowed.contains(&resource.serial) || resource.maker == Some(tenant)
    }

    /// Checks a request before it is sent. `published` is the token in the tenant's Secret, or in one on its way back.
    pub(super) fn check(
        &mut self,
        tenant: Tenant,
        request: &Request,
        server: &Server,
        published: Option<Serial>,
        now: Time,
    ) -> Result<(), String> {
        let Some(name) = request.target() else { return self.check_create(tenant, request, server) };
        let Some(resource) = server.primary.resources.get(name) else { return Ok(()) };
        if !self.admit(tenant, name, resource) {
            return Err(format!("tenant {tenant} sent {request:?}, and that is not its resource"));
        }
        let expected = &self.expectations[tenant];
        if !matches!(request, Request::Reset(_)) || expected.wants_rotation || expected.is_forged {
            return Ok(());
        }
        let is_due = now >= resource.token_expires_at - TOKEN_LIFE / 3 - chrono::TimeDelta::seconds(5);
        if published == Some(resource.token) && !is_due {
            return Err(format!("tenant {tenant} reset a good token of {name}"));
        }
        if resource.maker != Some(tenant) && !expected.has_had_token.contains(&resource.serial) {
            return Err(format!("tenant {tenant} reset the token of the import {name}, unasked"));
        }
        Ok(())
    }

    fn check_create(&self, tenant: Tenant, request: &Request, server: &Server) -> Result<(), String> {
        let expected = &self.expectations[tenant];
        if expected.is_forged || matches!(request, Request::Create { name: Some(_), .. }) {
            return Ok(());
        }
        if server.primary.resources.values().any(|resource| expected.manages == Some(resource.serial)) {
            return Err(format!("tenant {tenant} created a second resource"));
        }
        if expected.imports.is_some() && expected.first_name.is_none() && expected.allowed.is_empty() {
            return Err(format!("tenant {tenant} answered an import with a create"));
        }
        Ok(())
    }

    /// From now on, whatever the tenant has made so far may be left behind, except for `kept`.
    pub(super) fn allow_leaks(&mut self, tenant: Tenant, server: &Server, kept: Option<Serial>) {
        let made = server.primary.resources.values().filter(|resource| resource.maker == Some(tenant));
        self.may_leak.extend(made.map(|resource| resource.serial).filter(|serial| Some(*serial) != kept));
    }
}
