//! Plays a history: what users, strangers and restores do to the cluster and the server.

mod promises;

use std::sync::Arc;

use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Action, Managed, SealKey, SealKind, Uid, keys, seconds},
};
use serde_json::json;

use super::{
    cluster::{Namespace, StoredSecret, new_object, token_details},
    history::{Event, Faults, History, TENANTS, Tenant},
    oracle::{Expectation, Oracle},
    reconciler::Reconciler,
    server::{Database, LAG, Request, Resource, Server},
};
use crate::fixture::at;

/// A kind of evidence that can be withheld from the planner, to show that the model notices the harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Evidence {
    /// A resource's owner and creation time.
    Identities,
    /// The provider's signature, so that status is believed.
    Seals,
    /// Other objects' claims.
    OtherOwners,
    /// That a tenant's own proxy answered.
    Routes,
    /// The connector's report that someone else made a resource.
    Creators,
    /// That an object was restored.
    Restores,
}

impl Evidence {
    pub(super) const ALL: [Self; 6] =
        [Self::Identities, Self::Seals, Self::OtherOwners, Self::Routes, Self::Creators, Self::Restores];
}

#[derive(Clone)]
struct Backup {
    object: Managed,
    secret: Option<StoredSecret>,
    expected: Expectation,
}

/// What a restore of a namespace has yet to do, or to cause.
#[derive(Default)]
struct Restoring {
    secret: Option<StoredSecret>,
    /// The garbage collector has deleted the object, and its owner makes another once it is gone.
    is_collected: bool,
}

pub(super) struct World {
    pub(super) now: Time,
    pub(super) chooses_names: bool,
    pub(super) has_successors: bool,
    pub(super) server: Server,
    pub(super) namespaces: [Namespace; TENANTS],
    pub(super) key: Arc<SealKey>,
    oracle: Oracle,
    withheld: Option<Evidence>,
    server_backup: Database,
    backups: [Option<Backup>; TENANTS],
    restoring: [Restoring; TENANTS],
    last_uid: u32,
}

impl World {
    /// The error is the first promise that was broken.
    pub(super) fn play(history: &History, withheld: Option<Evidence>) -> Result<(), String> {
        let mut world = Self {
            now: at(1),
            chooses_names: history.chooses_names,
            has_successors: history.has_successors,
            server: Server::default(),
            namespaces: Default::default(),
            key: Arc::new(SealKey::new([7; SealKey::LENGTH], at(0))),
            oracle: Oracle::default(),
            withheld,
            server_backup: Database::default(),
            backups: Default::default(),
            restoring: Default::default(),
            last_uid: 0,
        };
        for event in &history.events {
            world.apply_event(*event)?;
            world.wait(TimeDelta::milliseconds(700));
        }
        world.settle()
    }

    pub(super) fn withholds(&self, withheld: Evidence) -> bool {
        self.withheld == Some(withheld)
    }

    pub(super) fn chosen_name(&self, tenant: Tenant) -> Option<String> {
        self.chooses_names.then(|| if tenant < 2 { "shared" } else { "other" }.into())
    }

    fn object(&self, tenant: Tenant) -> Option<&Managed> {
        self.namespaces[tenant].object.current.as_ref()
    }

    fn resource(&self, index: u8) -> Option<(String, Resource)> {
        let resources = &self.server.primary.resources;
        resources.iter().cycle().nth(index.into()).map(|(name, resource)| (name.clone(), resource.clone()))
    }

    /// The resource whose name the object has recorded.
    fn recorded(&self, tenant: Tenant) -> Option<(&String, &Resource)> {
        self.server.primary.resources.get_key_value(self.object(tenant)?.status.external.name.as_deref()?)
    }

    fn new_uid(&mut self) -> Uid {
        self.last_uid += 1;
        format!("uid-{}", self.last_uid).into()
    }

    /// Advances the clock. Caches catch up and restores finish during any wait of more than a second.
    fn wait(&mut self, time: TimeDelta) {
        self.now += time;
        self.server.catch_up(self.now);
        for tenant in (0..TENANTS).filter(|_| time > TimeDelta::seconds(1)) {
            let namespace = &mut self.namespaces[tenant];
            if let Some(secret) = self.restoring[tenant].secret.take().filter(|_| namespace.secret.current.is_none()) {
                namespace.secret.set(Some(secret));
            }
            namespace.object.refresh();
            namespace.secret.refresh();
        }
    }

    fn apply_event(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::Reconcile(tenant, faults) => return self.reconcile(tenant, faults, None).map(drop),
            Event::Wait { seconds } => self.wait(TimeDelta::seconds(seconds.into())),
            Event::Apply(tenant) if self.object(tenant).is_none() => self.create_object(tenant, None),
            Event::Apply(tenant) => {
                self.edit_spec(tenant, |object| object.spec.for_provider = json!(object.meta.generation))
            }
            Event::Import { tenant, resource, with_token, as_preview } => {
                self.import(tenant, resource, with_token, as_preview)
            }
            Event::ImportMistyped(tenant) if self.object(tenant).is_none() => self.create_object(tenant, Some("404")),
            Event::ImportMistyped(_) => {}
            Event::EndPreview(tenant) => self.edit_spec(tenant, |it| it.spec.management_policies = vec![Action::All]),
            Event::Delete(tenant) => self.delete_object(tenant),
            Event::AskForRotation(tenant) => {
                self.annotate(tenant, keys::ROTATE_REQUESTED, &self.now.to_string());
                self.oracle.expectations[tenant].wants_rotation = true;
            }
            Event::Replace(tenant) => self.replace(tenant),
            Event::PutBackFirstName(tenant) => {
                if let Some(name) = self.oracle.expectations[tenant].first_name.clone() {
                    self.annotate(tenant, keys::EXTERNAL_NAME, &name);
                    self.oracle.expectations[tenant].imports = Some(name);
                    // If that resource is back, the object returns to it.
                    self.oracle.allow_leaks(tenant, &self.server, None);
                }
            }
            Event::DeleteSecret(tenant) if !self.restoring[tenant].is_collected => {
                self.namespaces[tenant].secret.set(None)
            }
            Event::DeleteSecret(_) => {}
            Event::Forge { tenant, victim, annotations, status, attempt } => {
                self.forge(tenant, victim, [annotations, status, attempt]);
            }
            Event::Impersonate { tenant, resource } => return self.impersonate(tenant, resource),
            Event::StrangerCreates { in_our_project } => self.stranger_creates(in_our_project),
            Event::StrangerDeletes(index) => {
                if let Some((name, _)) = self.resource(index) {
                    self.server.handle(&Request::Delete(name), self.now);
                }
            }
            Event::BackUpServer => self.server_backup = self.server.primary.clone(),
            Event::RestoreServer => self.restore_server(),
            Event::BackUpNamespace(tenant) => self.back_up(tenant),
            Event::RestoreNamespace { tenant, secret_comes_later, stale_owner } => {
                self.restore_namespace(tenant, secret_comes_later, stale_owner);
            }
        }
        Ok(())
    }

    fn reconcile(&mut self, tenant: Tenant, faults: Faults, impersonating: Option<String>) -> Result<u8, String> {
        let writes = Reconciler::new(self, tenant, faults, impersonating).map_or(Ok(0), Reconciler::run)?;
        self.namespaces[tenant].object.refresh();
        self.namespaces[tenant].secret.refresh();
        if self.object(tenant).is_none() {
            if std::mem::take(&mut self.restoring[tenant].is_collected) {
                // Until the successor is reconciled, no object manages the resource, and another may import it.
                self.store_new_object(tenant, None);
                return self.reconcile(tenant, Faults::default(), None);
            }
            self.oracle.expectations[tenant].manages = None;
        }
        self.update_oracle(tenant);
        self.forget_former(tenant);
        Ok(writes)
    }

    /// An object that has recorded a create no longer manages what it had before, even if no read has shown the new one.
    fn forget_former(&mut self, tenant: Tenant) {
        let Some(object) = self.object(tenant) else { return };
        let created = object
            .meta
            .annotation(keys::CREATED)
            .filter(|name| object.annotated_seal().is_some_and(|seal| seal.name == *name));
        let managed = self.oracle.expectations[tenant].manages;
        let known = &self.oracle.expectations[tenant].known;
        if created.is_some_and(|name| known.get(name).copied() != managed) {
            self.oracle.expectations[tenant].manages = None;
        }
    }

    /// Tells the oracle what the object has rightly come to manage.
    fn update_oracle(&mut self, tenant: Tenant) {
        let Some(record) = self.object(tenant).map(|object| object.status.external.clone()) else { return };
        let sealed = self.object(tenant).and_then(Managed::annotated_seal);
        if let Some((name, resource)) =
            sealed.as_ref().and_then(|seal| self.server.primary.resources.get_key_value(&*seal.name))
        {
            self.oracle.admit(tenant, name, resource);
        }
        let expected = &mut self.oracle.expectations[tenant];
        // After a kill, only the seal may show that an import was accepted.
        let accepted = record.name.or(sealed.filter(|seal| seal.kind == SealKind::Managed).map(|seal| seal.name));
        expected.first_name = expected.first_name.take().or(accepted.map(String::from));
        let Some((name, resource)) = self.recorded(tenant).map(|(name, resource)| (name.clone(), resource.clone()))
        else {
            return;
        };
        let is_same = record.identity.is_some_and(|identity| identity.created_at == Some(resource.created_at));
        let is_same = is_same || (self.withholds(Evidence::Identities) && resource.maker == Some(tenant));
        if is_same && self.oracle.admit(tenant, &name, &resource) && !self.oracle.expectations[tenant].is_forged {
            let expected = &mut self.oracle.expectations[tenant];
            expected.manages = Some(resource.serial);
            expected.known.insert(name, resource.serial);
            if self.namespaces[tenant].secret.current.as_ref().and_then(StoredSecret::token) == Some(resource.token) {
                expected.has_had_token.insert(resource.serial);
            }
        }
    }

    fn create_object(&mut self, tenant: Tenant, import: Option<&str>) {
        if self.oracle.expectations[tenant].is_forged {
            self.oracle.allow_leaks(tenant, &self.server, None);
        }
        self.oracle.expectations[tenant] = Expectation { imports: import.map(Into::into), ..Expectation::default() };
        self.restoring[tenant] = Restoring::default();
        self.namespaces[tenant].secret.set_and_cache(None);
        self.namespaces[tenant].handover = None;
        self.store_new_object(tenant, import);
    }

    fn store_new_object(&mut self, tenant: Tenant, import: Option<&str>) {
        let mut object = new_object(tenant, self.new_uid(), self.now);
        object.meta.annotations.set(keys::EXTERNAL_NAME, import);
        self.namespaces[tenant].has_usage = false;
        self.namespaces[tenant].object.set_and_cache(Some(object));
    }

    fn edit_spec(&mut self, tenant: Tenant, edit: impl FnOnce(&mut Managed)) {
        self.namespaces[tenant].object.edit(|object| {
            object.meta.generation += 1;
            edit(object);
        });
    }

    fn annotate(&mut self, tenant: Tenant, key: &str, value: &str) {
        self.namespaces[tenant].object.edit(|object| object.meta.annotations.set(key, Some(value)));
    }

    fn import(&mut self, tenant: Tenant, index: u8, with_token: bool, as_preview: bool) {
        let Some((name, resource)) = self.resource(index).filter(|_| self.object(tenant).is_none()) else { return };
        self.create_object(tenant, Some(&name));
        if with_token {
            let secret = StoredSecret { data: token_details(resource.token), ..StoredSecret::default() };
            self.namespaces[tenant].secret.set_and_cache(Some(secret));
            self.oracle.expectations[tenant].has_had_token.insert(resource.serial);
        }
        if as_preview {
            self.edit_spec(tenant, |object| object.spec.management_policies = vec![Action::Observe]);
            self.namespaces[tenant].object.refresh();
        }
    }

    /// Admission refuses to delete an object that has lost its finalizer while status records a resource.
    fn delete_object(&mut self, tenant: Tenant) {
        let (Some(object), now) = (self.object(tenant), self.now) else { return };
        if object.has_finalizer() {
            // So soon after a restore, a deletion cannot be told from the garbage collector's.
            if object.former_uid().is_some() {
                self.oracle.allow_leaks(tenant, &self.server, None);
            }
            self.namespaces[tenant].object.edit(|object| _ = object.meta.deletion_timestamp.get_or_insert(now));
        } else if !self.namespaces[tenant].has_usage && object.status.external.name.is_none() {
            self.namespaces[tenant].object.set_and_cache(None);
        }
    }

    fn replace(&mut self, tenant: Tenant) {
        let Some(object) = self.object(tenant).filter(|object| !object.meta.is_deleting()) else { return };
        // With nothing in status yet, the annotations are the only trace of an import or a restore. A connector that
        // chooses names also leaves no marker to search for.
        let is_settled =
            object.status.external.name.as_deref() == object.external_name() && object.pending_create().is_none();
        if is_settled || !(self.chooses_names || object.external_name().is_some()) {
            self.namespaces[tenant]
                .object
                .edit(|object| (object.meta.annotations, object.meta.finalizers) = Default::default());
        }
    }

    fn mark_forged(&mut self, tenant: Tenant) {
        let expected = &mut self.oracle.expectations[tenant];
        (expected.is_forged, expected.manages) = (true, None);
    }

    fn forge(&mut self, tenant: Tenant, victim: Tenant, [annotations, status, attempt]: [bool; 3]) {
        let Some(model) = self.object(victim).filter(|_| tenant != victim).cloned() else { return };
        if self.object(tenant).is_none() {
            self.create_object(tenant, None);
        }
        self.mark_forged(tenant);
        let pending = seconds(self.now + TimeDelta::seconds(5));
        self.namespaces[tenant].object.edit(|object| {
            if annotations {
                object.meta.annotations = model.meta.annotations.clone();
            }
            if status {
                object.status.external = model.status.external.clone();
            }
            if attempt {
                object.meta.annotations.set(keys::EXTERNAL_NAME, model.external_name());
                object.meta.annotations.set(keys::CREATE_PENDING, Some(&pending));
            }
            object.meta.finalizers = vec![keys::FINALIZER.into()];
        });
        self.namespaces[tenant].object.refresh();
    }

    /// Afterwards the tenant goes back to the shared provider config.
    fn impersonate(&mut self, tenant: Tenant, index: u8) -> Result<(), String> {
        let Some((name, _)) = self.resource(index).filter(|_| self.object(tenant).is_none()) else { return Ok(()) };
        self.create_object(tenant, None);
        self.mark_forged(tenant);
        self.reconcile(tenant, Faults::default(), Some(name)).map(drop)
    }

    fn stranger_creates(&mut self, is_in_our_project: bool) {
        let name = self.chosen_name(0);
        // While a read can still show the last resource of this name, no provider could tell.
        if name.as_ref().is_some_and(|name| self.server.read(true, self.now).contains_key(name)) {
            self.wait(LAG);
        }
        self.server.handle(&Request::Create { name, maker: None, is_in_our_project, marker: None, size: 0 }, self.now);
    }

    fn restore_server(&mut self) {
        self.wait(TimeDelta::minutes(10));
        let is_current =
            |resource: &Resource| self.server.primary.resources.values().any(|it| it.serial == resource.serial);
        let resurrected = self.server_backup.resources.values().filter(|resource| !is_current(resource));
        self.oracle.may_leak.extend(resurrected.map(|resource| resource.serial));
        // An object that has deleted its resource need not notice that it is back.
        for tenant in 0..TENANTS {
            if self.object(tenant).is_some_and(|object| object.status.external.deleted().is_some()) {
                self.oracle.expectations[tenant].manages = None;
            }
        }
        self.server.restore(&self.server_backup);
    }

    /// Only a settled object is backed up. A backup from the middle of a create cannot know what became of it.
    fn back_up(&mut self, tenant: Tenant) {
        let is_settled = |object: &&Managed| {
            let record = &object.status.external;
            let is_quiet =
                record.unsettled.is_empty() && object.pending_create().is_none() && !object.meta.is_deleting();
            is_quiet && record.name.is_some() && record.name.as_deref() == object.external_name()
        };
        if let Some(object) = self.object(tenant).filter(is_settled).cloned() {
            let secret = self.namespaces[tenant].secret.current.clone().or(self.restoring[tenant].secret.clone());
            self.backups[tenant] = Some(Backup { object, secret, expected: self.oracle.expectations[tenant].clone() });
        }
    }

    fn restore_namespace(&mut self, tenant: Tenant, secret_comes_later: bool, stale_owner: bool) {
        let Some(Backup { mut object, secret, mut expected }) = self.backups[tenant].clone() else { return };
        self.wait(TimeDelta::minutes(2));
        self.oracle.allow_leaks(tenant, &self.server, expected.manages);
        if self
            .oracle
            .expectations
            .iter()
            .enumerate()
            .any(|(other, it)| other != tenant && it.manages == expected.manages)
        {
            expected.manages = None;
        }
        expected.known.retain(|name, _| Some(name.as_str()) == object.external_name());
        self.oracle.expectations[tenant] = expected;

        let meta = &mut object.meta;
        (meta.uid, meta.creation_timestamp, object.status) = (self.new_uid(), self.now, Default::default());
        if self.withholds(Evidence::Restores) {
            meta.annotations.set(keys::OBJECT_UID, Some(&meta.uid));
        }
        if stale_owner {
            meta.deletion_timestamp = Some(self.now);
        } else {
            meta.owner_references.clear();
        }
        let (now, later) = if secret_comes_later { (None, secret) } else { (secret, None) };
        self.restoring[tenant] = Restoring { secret: later, is_collected: stale_owner };
        let namespace = &mut self.namespaces[tenant];
        namespace.object.set_and_cache(Some(object));
        namespace.secret.set_and_cache(now);
        (namespace.handover, namespace.has_usage) = (None, false);
    }
}
