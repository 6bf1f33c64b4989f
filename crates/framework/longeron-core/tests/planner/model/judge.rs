//! What the provider may do, worked out from what people did and never from what the planner believes.

use std::collections::{BTreeMap, BTreeSet};

use longeron_core::Time;

use super::{
    history::{TENANTS, Tenant},
    server::{Request, Serial, Server, TOKEN_LIFE, Thing},
};

/// The truth about one tenant's object.
#[derive(Clone, Default)]
pub(super) struct Account {
    /// The resource that it manages.
    pub(super) manages: Option<Serial>,
    /// Every resource that it has created or rightly imported.
    pub(super) rightful: BTreeSet<Serial>,
    /// The external name that its user has asked to import.
    pub(super) imports: Option<String>,
    /// The resource that it has recorded under each name.
    pub(super) known: BTreeMap<String, Serial>,
    /// The first external name that it recorded.
    pub(super) first_name: Option<String>,
    /// The resources whose token it has been given, and so may replace.
    pub(super) has_had_token: BTreeSet<Serial>,
    pub(super) wants_rotation: bool,
    /// Its user has falsified it, and so answers for what becomes of its own resource. It may still harm no other.
    pub(super) is_forged: bool,
}

#[derive(Default)]
pub(super) struct Judge {
    pub(super) accounts: [Account; TENANTS],
    /// Resources that may be left with no object: a person gave them up, or a restore lost all trace of them.
    pub(super) written_off: BTreeSet<Serial>,
}

impl Judge {
    /// Whether `tenant` may manage the resource `name`. The first time, that makes it the manager.
    pub(super) fn admit(&mut self, tenant: Tenant, name: &str, thing: &Thing) -> bool {
        let is_taken = self.accounts.iter().any(|other| other.manages == Some(thing.serial));
        let account = &mut self.accounts[tenant];
        let is_asked_for = account.imports.as_deref() == Some(name)
            && thing.is_in_our_project
            && account.known.get(name).is_none_or(|known| *known == thing.serial);
        if !is_taken && (is_asked_for || account.is_forged) {
            account.rightful.insert(thing.serial);
        }
        account.rightful.contains(&thing.serial) || thing.maker == Some(tenant)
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
        let Some(thing) = server.primary.things.get(name) else { return Ok(()) };
        if !self.admit(tenant, name, thing) {
            return Err(format!("tenant {tenant} sent {request:?}, and that is not its resource"));
        }
        let account = &self.accounts[tenant];
        if !matches!(request, Request::Reset(_)) || account.wants_rotation || account.is_forged {
            return Ok(());
        }
        let is_due = now >= thing.token_expires_at - TOKEN_LIFE / 3 - chrono::TimeDelta::seconds(5);
        if published == Some(thing.token) && !is_due {
            return Err(format!("tenant {tenant} reset a good token of {name}"));
        }
        if thing.maker != Some(tenant) && !account.has_had_token.contains(&thing.serial) {
            return Err(format!("tenant {tenant} reset the token of the import {name}, unasked"));
        }
        Ok(())
    }

    fn check_create(&self, tenant: Tenant, request: &Request, server: &Server) -> Result<(), String> {
        let account = &self.accounts[tenant];
        if account.is_forged || matches!(request, Request::Create { name: Some(_), .. }) {
            return Ok(());
        }
        if server.primary.things.values().any(|thing| account.manages == Some(thing.serial)) {
            return Err(format!("tenant {tenant} created a second resource"));
        }
        if account.imports.is_some() && account.first_name.is_none() && account.rightful.is_empty() {
            return Err(format!("tenant {tenant} answered an import with a create"));
        }
        Ok(())
    }

    /// From now on, whatever the tenant has made so far may be left behind, except for `kept`.
    pub(super) fn write_off(&mut self, tenant: Tenant, server: &Server, kept: Option<Serial>) {
        let made = server.primary.things.values().filter(|thing| thing.maker == Some(tenant));
        self.written_off.extend(made.map(|thing| thing.serial).filter(|serial| Some(*serial) != kept));
    }
}
