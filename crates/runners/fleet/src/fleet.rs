//! One fleet, as a reconcile and its back end see it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use kube::core::ApiResource;
use longeron_core::{Time, plan::Event, wire::Meta};
use longeron_kube::internal::cluster::{Api, ApiError, Key, Metadata, Object, Write, is_stale, merge};
use runners_api_types::{fleet::FleetSpec, status::FleetStatus};
use serde_json::{Value, json};

use crate::{
    caches::{Caches, Shared},
    evidence::Owned,
    identity::{FleetIdentity, is_handover},
    keys,
    plan::Size,
    pod::RUNNER,
    replica::{self, Replica},
    template,
};

/// A fleet during one reconcile.
pub struct Fleet<'a> {
    /// Its spec.
    pub spec: FleetSpec,
    /// Its status, which is stored at the end of the reconcile.
    pub status: FleetStatus,
    pub(crate) shared: &'a Shared,
    pub(crate) caches: &'a Caches,
    pub(crate) object: Arc<Object>,
    pub(crate) identity: FleetIdentity,
    pub(crate) size: Size,
    /// The first thing that went wrong.
    pub(crate) error: Option<anyhow::Error>,
    /// The settings that have no effect, each with why.
    pub(crate) ignored: Vec<String>,
    /// Whether the back end wants another reconcile soon.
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
        &self.identity.first_uid
    }

    /// Whether it was restored from a backup.
    pub fn is_restored(&self) -> bool {
        self.identity.is_restored
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.object.meta.namespace.as_deref().unwrap_or_default()
    }

    /// Whether its size follows demand.
    pub fn is_autoscaled(&self) -> bool {
        matches!(self.size, Size::Autoscaled { .. })
    }

    /// A field of `spec.template.spec`.
    pub fn template_field(&self, field: &str) -> Option<&Value> {
        self.spec.template.as_ref()?.spec.as_ref()?.get(field)
    }

    /// The template's container for the agent.
    pub fn template_runner(&self) -> Option<&Value> {
        self.template_field("containers")?.as_array()?.iter().find(|it| template::has_name(it, RUNNER))
    }

    /// Whether the template names a ServiceAccount, in which case the fleet makes none.
    pub fn has_user_account(&self) -> bool {
        let given = ["serviceAccountName", "serviceAccount"].into_iter().filter_map(|field| self.template_field(field));
        given.filter_map(Value::as_str).any(|name| !name.is_empty())
    }

    /// The first delay after a failure.
    pub fn retry(&self) -> Duration {
        self.caches.context.retry()
    }

    /// Reads an object, and queues the fleet whenever that object changes.
    pub async fn read(&self, kind: &ApiResource, key: &Key) -> Result<Option<Object>> {
        let Caches { context, queue, .. } = self.caches;
        let read = self.shared.watch(context, kind).read(queue, &self.object.key(), key).await;
        read.with_context(|| format!("cannot read the {} {key}", kind.kind))
    }

    /// As [`read`](Self::read), for a `Secret` or `ConfigMap` that must exist.
    pub async fn input(&self, kind: &str, key: &Key) -> Result<Object> {
        self.optional_input(kind, key).await?.with_context(|| format!("the {kind} {key} does not exist"))
    }

    /// As [`read`](Self::read), for a `Secret` or `ConfigMap`.
    pub async fn optional_input(&self, kind: &str, key: &Key) -> Result<Option<Object>> {
        self.read(&Api::core(&self.caches.context.client, kind).resource, key).await
    }

    /// Applies a merge patch to its metadata, unless it has changed since it was read.
    pub async fn edit(&mut self, metadata: Metadata) -> Result<()> {
        self.object = self.caches.store.patch(&self.object, metadata.patch(), Write::Plain).await?;
        Ok(())
    }

    /// Stores [`status`](Self::status) now, because the next step relies on it.
    pub async fn save(&mut self) -> Result<()> {
        if let Some(patch) = merge::diff(&self.stored_status()?, &self.status) {
            self.object = self.caches.store.patch(&self.object, json!({"status": patch}), Write::Status).await?;
        }
        Ok(())
    }

    /// Its status as last stored.
    pub fn stored_status(&self) -> Result<FleetStatus> {
        Ok(self.object.status()?)
    }

    /// Whether the controller serves only a share of the cluster.
    pub fn is_in_share(&self) -> bool {
        !self.caches.context.flags.share.is_whole()
    }

    /// Every other fleet, of either kind and in any share. A share asks the API server, and otherwise this fails while a
    /// kind has not been listed.
    pub async fn others(&self) -> Result<Vec<Arc<Object>>> {
        if self.is_in_share() {
            return self.list_others(None).await;
        }
        if let Some(store) = self.shared.fleets.iter().find(|store| !store.is_complete()) {
            bail!("the API server has not listed the {} objects yet", store.api.resource.kind);
        }
        let all = self.shared.fleets.iter().flat_map(|store| store.all());
        Ok(all.filter(|other| other.meta.uid != self.meta().uid).collect())
    }

    /// As [`others`](Self::others), except that a share with only Roles gets the fleets of its own namespaces.
    pub async fn visible_others(&self) -> Result<Vec<Arc<Object>>> {
        let is_forbidden = |error: &anyhow::Error| error.downcast_ref().is_some_and(ApiError::is_forbidden);
        match (self.others().await, self.caches.context.flags.share.namespaces().listed()) {
            (Err(error), Some(namespaces)) if is_forbidden(&error) => {
                let mut all = Vec::new();
                for namespace in namespaces {
                    all.extend(self.list_others(Some(namespace)).await?);
                }
                Ok(all)
            }
            (others, _) => others,
        }
    }

    async fn list_others(&self, namespace: Option<&str>) -> Result<Vec<Arc<Object>>> {
        let mut all = Vec::new();
        for store in &self.shared.fleets {
            all.extend(store.api.list(namespace, "").await.map_err(|mut error| {
                if error.is_forbidden() && namespace.is_none() {
                    let kinds = self.shared.fleets.each_ref().map(|store| store.api.name()).join(" and ");
                    error.message =
                        format!("this share may not list {kinds} in the whole cluster: grant that in a ClusterRole");
                }
                error
            })?);
        }
        Ok(all.into_iter().filter(|other| other.meta.uid != self.meta().uid).map(Arc::new).collect())
    }

    /// Records an Event.
    pub async fn record_event(&self, reason: &'static str, message: String) {
        self.caches.context.recorder.record(self.caches.resource(), self.meta(), &Event::normal(reason, message)).await;
    }

    /// Shows an error in status and has the reconcile retried, without ending it.
    pub fn record_error(&mut self, error: anyhow::Error) {
        if self.error.as_ref().is_none_or(is_stale) {
            self.error = Some(error);
        }
    }

    /// Says in status that a setting has no effect, and how to correct it. The pods run all the same.
    pub fn report_ignored(&mut self, why: impl Into<String>) {
        self.ignored.push(why.into());
    }

    /// Says in an Event, once for each spec, that a setting may not work.
    pub async fn warn(&self, message: String) {
        if self.status.observed_generation != Some(self.meta().generation) {
            let event = Event::warning("CheckSettings", message);
            self.caches.context.recorder.record(self.caches.resource(), self.meta(), &event).await;
        }
    }

    /// Asks for another reconcile soon.
    pub fn requeue(&mut self) {
        self.is_waiting = true;
    }

    /// The key of an object in its namespace.
    pub fn key_for(&self, name: &str) -> Key {
        Key::new(Some(self.namespace()), name)
    }

    /// Whether `name` has the form of this fleet's registration names.
    pub fn could_be_registration(&self, name: &str) -> bool {
        replica::is_registration_of(&self.meta().name, name)
    }

    /// Puts the fleet's finalizer on these Secrets and ConfigMaps, each given once with its kind, and removes it from
    /// all others. A fleet that is being deleted neither adds nor removes any.
    pub async fn mark_in_use(&mut self, inputs: &[(&str, &Object)]) -> Result<()> {
        let (finalizer, is_deleting) = (self.identity.in_use_finalizer(), self.meta().is_deleting());
        for (kind, object) in inputs {
            let objects = self.shared.in_use.iter().find(|it| it.kind() == *kind);
            let added = (!is_deleting && !object.meta.is_deleting()).then_some(finalizer.as_str());
            objects.context("only a Secret or a ConfigMap can be marked in use")?.add(object, added.as_slice()).await?;
        }
        let wanted = inputs.iter().map(|(kind, object)| format!("{kind}/{}", object.meta.name));
        if is_deleting { Ok(()) } else { self.release_in_use_except(wanted.collect()).await }
    }

    /// Each object that may have its finalizer, as `Kind/name`. Status alone would miss those of a restored fleet.
    pub(crate) fn in_use(&self) -> BTreeSet<String> {
        let (finalizer, key) = (self.identity.in_use_finalizer(), self.object.key());
        let mut all = BTreeSet::from_iter(self.status.held.iter().cloned());
        for objects in &self.shared.in_use {
            let own = objects.in_namespace_of(&key).filter(|it| it.meta.has_finalizer(&finalizer));
            all.extend(own.map(|it| format!("{}/{}", objects.kind(), it.meta.name)));
        }
        all
    }

    /// Removes the fleet's finalizer from all but these objects, each given as `Kind/name`.
    pub(crate) async fn release_in_use_except(&mut self, wanted: Vec<String>) -> Result<()> {
        let finalizer = self.identity.in_use_finalizer();
        for unused in self.in_use().iter().filter(|it| !wanted.contains(it)) {
            if let Some((kind, name)) = unused.split_once('/')
                && let Some(objects) = self.shared.in_use.iter().find(|it| it.kind() == kind)
                && let Some(object) = objects.store.refresh(&self.key_for(name)).await?
                && object.meta.has_finalizer(&finalizer)
            {
                objects.remove(&object, &[&finalizer]).await?;
            }
        }
        self.status.held = wanted;
        Ok(())
    }

    /// Its replicas. If only the Secret or only the pod is cached, GETs the other: its label may have been removed.
    pub(crate) async fn replicas(&self) -> Result<Vec<Replica>> {
        let Caches { secrets, pods, .. } = self.caches;
        let cached = [secrets, pods].into_iter().flat_map(|children| children.of(&self.object.key()));
        let mut replicas = Vec::new();
        for key in cached.filter(|child| !is_handover(child)).map(|child| child.key()).collect::<BTreeSet<_>>() {
            let found = [secrets.store.find(&key).await?, pods.store.find(&key).await?];
            let [secret, pod] = found.map(|child| Owned::by(&self.identity, child?));
            replicas.extend(Replica::new(self.first_uid(), secret, pod));
        }
        Ok(replicas)
    }

    /// The cached pods that name `replica` as their agent, and are not being deleted.
    pub(crate) fn job_pods(&self, replica: &Replica) -> Vec<Arc<Object>> {
        let mut pods = self.shared.job_pods.of(&self.key_for(&replica.name));
        pods.retain(|pod| !pod.meta.is_deleting());
        pods
    }

    /// Whether each of its agents exits after one job.
    pub(crate) fn has_one_job_pods(&self) -> bool {
        self.spec.github.is_some() || self.is_autoscaled()
    }

    /// The key of its ServiceAccount, Role, RoleBinding and PodDisruptionBudget. Those that exist keep their name.
    pub(crate) fn account_key(&self) -> Key {
        let mut existing = self.caches.rbac.iter().flat_map(|children| children.of(&self.object.key()));
        let own = existing.find(|child| self.identity.owns(child)).map(|child| child.key());
        own.unwrap_or_else(|| self.key_for(&self.caches.kind.child_name(&self.meta().name, "")))
    }

    /// As [`replicas`](Self::replicas), after a live list has brought the caches up to date.
    async fn live_replicas(&self) -> Result<Vec<Replica>> {
        let selector = format!("{}={}", keys::UID, self.first_uid());
        for store in [&self.caches.secrets.store, &self.caches.pods.store] {
            store.api.list(Some(self.namespace()), &selector).await?.into_iter().for_each(|it| _ = store.offer(it));
        }
        self.replicas().await
    }

    /// The `listed` agents that have no replica. No request is needed if the `cached` replicas account for them all.
    pub(crate) async fn leftovers(
        &self,
        listed: &BTreeSet<String>,
        cached: &[Replica],
        agent: impl Fn(&str) -> String,
    ) -> Result<Vec<Leftover>> {
        let without = |replicas: &[Replica]| {
            let known = replicas.iter().flat_map(Replica::registrations).map(&agent).collect();
            listed.difference(&known).cloned().map(Leftover).collect::<Vec<_>>()
        };
        Ok(if without(cached).is_empty() { Vec::new() } else { without(&self.live_replicas().await?) })
    }

    /// Checks by live reads that the fleet is being deleted and has no replica.
    pub(crate) async fn drained(&self) -> Result<Option<Drained>> {
        if !self.meta().is_deleting() || !self.live_replicas().await?.is_empty() {
            return Ok(None);
        }
        self.caches.store.confirm(&self.object).await?;
        Ok(Some(Drained(())))
    }

    /// Returns the value, or else [records the error](Self::record_error).
    pub(crate) fn or_record<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.record_error(error)).ok()
    }

    pub(crate) fn now(&self) -> Time {
        self.caches.context.now()
    }
}

/// An agent that has no replica: the CI server listed it, and a later, live list of the replicas lacked it.
///
/// A replica's Secret exists before its agent is registered, so this cannot be an agent that is just starting.
#[derive(Debug)]
pub struct Leftover(String);

impl Leftover {
    /// The CI server's name for the agent.
    pub fn agent(&self) -> &str {
        &self.0
    }
}

/// Evidence that a fleet is being deleted and has no replica.
#[derive(Debug)]
pub struct Drained(());
