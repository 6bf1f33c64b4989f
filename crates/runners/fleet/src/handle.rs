//! One fleet, as a pass and its back end see it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use kube::core::ApiResource;
use longeron_core::{Time, plan::Event, wire::Meta};
use longeron_kube::internal::{
    cluster::is_stale,
    cluster::{Api, Key, Object, Write, merge},
};
use runners_api_types::{fleet::FleetSpec, status::FleetStatus};
use serde_json::{Value, json};

use crate::{controller::Fleets, host::Host, lineage::Lineage, plan::Size};

/// A fleet during one pass.
pub struct Fleet<'a> {
    /// Its spec.
    pub spec: FleetSpec,
    /// Its status, which is stored at the end of the pass.
    pub status: FleetStatus,
    pub(crate) fleets: &'a Fleets,
    pub(crate) object: Arc<Object>,
    pub(crate) lineage: Lineage,
    pub(crate) size: Size,
    /// The first thing that went wrong.
    pub(crate) trouble: Option<anyhow::Error>,
    /// Whether the back end wants another pass soon.
    pub(crate) is_waiting: bool,
}

impl Fleet<'_> {
    /// Its metadata.
    pub fn meta(&self) -> &Meta {
        &self.object.meta
    }

    /// The UID that it had before any restore from a backup.
    ///
    /// A tenant can write this, so it proves no right to anything that another namespace could have.
    pub fn first_uid(&self) -> &str {
        &self.lineage.first_uid
    }

    /// Whether it was restored from a backup.
    pub fn is_restored(&self) -> bool {
        self.lineage.is_restored
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.object.meta.namespace.as_deref().unwrap_or_default()
    }

    /// Whether its size follows demand.
    pub fn is_autoscaled(&self) -> bool {
        matches!(self.size, Size::Elastic { .. })
    }

    /// A field of `spec.template.spec`.
    pub fn template_field(&self, field: &str) -> Option<&Value> {
        self.spec.template.as_ref()?.spec.as_ref()?.get(field)
    }

    /// The first delay after a failure.
    pub fn retry(&self) -> Duration {
        self.host().retry()
    }

    /// Reads an object, and has the fleet looked at again when it changes.
    pub async fn read(&self, kind: &ApiResource, key: &Key) -> Result<Option<Object>> {
        let read = self.fleets.shared.wires(kind).read(&self.fleets.queue, &self.object.key(), key).await;
        read.with_context(|| format!("cannot read the {} {key}", kind.kind))
    }

    /// As [`read`](Self::read), for a `Secret` or `ConfigMap` that must exist.
    pub async fn input(&self, kind: &str, key: &Key) -> Result<Object> {
        let found = self.read(&self.core(kind).resource, key).await?;
        found.with_context(|| format!("the {kind} {key} does not exist"))
    }

    /// Applies a merge patch to its metadata, unless it has changed since it was read.
    pub async fn edit(&mut self, metadata: Value) -> Result<()> {
        self.object = self.fleets.store.patch(&self.object, json!({"metadata": metadata}), Write::Plain).await?;
        Ok(())
    }

    /// Stores [`status`](Self::status) now, because the next step relies on it.
    pub async fn save(&mut self) -> Result<()> {
        if let Some(patch) = merge::diff(&self.stored_status()?, &self.status) {
            self.object = self.fleets.store.patch(&self.object, json!({"status": patch}), Write::Status).await?;
        }
        Ok(())
    }

    /// Its status as last stored.
    pub fn stored_status(&self) -> Result<FleetStatus> {
        Ok(self.object.status()?)
    }

    /// Every other fleet, of either kind. It fails while a kind has not been listed.
    pub fn others(&self) -> Result<Vec<Arc<Object>>> {
        if let Some(store) = self.fleets.shared.fleet_stores().find(|store| !store.is_complete()) {
            bail!("the API server has not listed the {} objects yet", store.api.resource.kind);
        }
        let all = self.fleets.shared.fleet_stores().flat_map(|store| store.all());
        Ok(all.filter(|other| other.meta.uid != self.meta().uid).collect())
    }

    /// Records an Event.
    pub async fn notify(&self, reason: &'static str, message: String) {
        self.host().record(self.resource(), self.meta(), &Event::normal(reason, message)).await;
    }

    /// Shows an error that does not end the pass, and has the pass tried again.
    pub fn complain(&mut self, error: anyhow::Error) {
        if self.trouble.as_ref().is_none_or(is_stale) {
            self.trouble = Some(error);
        }
    }

    /// Asks for another pass soon.
    pub fn come_back(&mut self) {
        self.is_waiting = true;
    }

    /// The key of an object in its namespace.
    pub fn beside(&self, name: &str) -> Key {
        Key::new(Some(self.namespace()), name)
    }

    /// The value, or else `None` and a [complaint](Self::complain).
    pub(crate) fn bear<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.complain(error)).ok()
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.fleets.shared.host
    }

    pub(crate) fn now(&self) -> Time {
        self.host().now()
    }

    pub(crate) fn resource(&self) -> &ApiResource {
        &self.fleets.store.api.resource
    }

    fn core(&self, kind: &str) -> Api {
        Api::core(self.host().client(), kind)
    }
}
