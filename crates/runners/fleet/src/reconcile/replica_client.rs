//! Creates, updates and drains single replicas.
//!
//! Each step is recorded in the replica's Secret before the next relies on it, so any later reconcile can go on from there.

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use longeron_core::{Time, wire::OwnerRef};
use longeron_kube::internal::{
    children::Owner,
    cluster::{Metadata, Object},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{children, cleanup::Cleanup, disruption, revision::Source};
use crate::{
    Data, Fleet, JobObjects, Pool,
    caches::{Caches, span},
    evidence::{Deletable, Owned, Released, has_outlived, remove_finalizer},
    failure::Failure,
    history::History,
    keys,
    pod_state::PodState,
    replica::{Replica, RevisionHash, first_uid_of},
};

/// Its methods may run for several replicas at once.
pub(super) struct ReplicaClient<'a> {
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) pool: &'a dyn Pool,
    pub(super) history: Mutex<&'a mut History>,
    pub(super) cleanup: Mutex<&'a mut Cleanup>,
}

impl ReplicaClient<'_> {
    pub(super) async fn create(&self, source: Source<'_>, name: &str) -> Result<()> {
        let Self { fleet, .. } = self;
        let body = children::with_finalizer().annotation(keys::MADE_FROM, Some(&source.hash().to_string()));
        let body = children::new(&self.secret_metadata(source.hash()), body.patch());
        let secret = fleet.caches.secrets.create(&fleet.key_for(name), body).await?;
        let replica = Replica::new(fleet.first_uid(), Owned::by(&fleet.identity, secret), None);
        self.create_pod(source, &replica.context("something took the fleet's labels off a new Secret")?).await
    }

    /// Registers the replica unless its Secret has content, and creates its pod.
    pub(super) async fn create_pod(&self, source: Source<'_>, replica: &Replica) -> Result<()> {
        let (Caches { secrets, pods, .. }, Some(secret)) = (self.fleet.caches, &replica.secret) else { return Ok(()) };
        let mut data = replica.data();
        if data.is_empty() {
            let Some(registered) = self.pool.register(&replica.name, &replica.registration).await? else {
                // The reply to an earlier registration was lost, and cannot be asked for again.
                return Deletable::child(secret).delete(secrets).await.map(drop);
            };
            data = source.data(self.fleet.is_autoscaled(), &replica.name, registered);
            let patch = annotation(keys::SECRET_UID, first_uid_of(secret)).with(with_data(data.clone()));
            if let Err(error) = secrets.patch(secret, patch).await {
                // If the Secret has gone meanwhile, nothing else would ever know of this registration.
                let live = secrets.store.refresh(&secret.key()).await?;
                if live.is_none_or(|it| it.meta.uid != secret.meta.uid || it.meta.is_deleting()) {
                    self.pool.release(self.fleet, &replica.registration).await?;
                }
                return Err(error);
            }
        }
        let (metadata, owners) = self.pod_metadata(replica, secret);
        let body = disruption::idle_marks(self.fleet, &data)
            .owners(owners)
            .with(json!({"spec": source.pod_spec(&replica.name)}));
        pods.create(&secret.key(), children::new(&metadata, body)).await?;
        // The pod may be gone again before any reconcile sees it.
        self.history.lock().of(replica).had_pod = true;
        Ok(())
    }

    /// Brings labels, annotations and owner references up to date.
    pub(super) async fn update_metadata(&self, replica: &Replica) -> Result<()> {
        let (Caches { secrets, pods, .. }, Some(secret)) = (self.fleet.caches, &replica.secret) else { return Ok(()) };
        let patched = match secret.meta.annotation(keys::SECRET_UID) {
            Some(_) => None,
            None => Some(secrets.patch(secret, annotation(keys::SECRET_UID, &secret.meta.uid).patch()).await?),
        };
        secrets.apply_metadata(patched.as_deref().unwrap_or(secret), &self.secret_metadata(&replica.hash), &[]).await?;
        let (Some(pod), (metadata, owners)) = (&replica.pod, self.pod_metadata(replica, secret)) else { return Ok(()) };
        pods.apply_metadata(pod, &metadata, &owners).await
    }

    /// Writes the new token to the Secret. The pod's revision label then changes, which prompts the kubelet to update
    /// the mounted file, and the agent reloads it.
    pub(super) async fn update_token(&self, replica: &Replica) -> Result<()> {
        let Some((secret, login)) = replica.secret.as_ref().zip(self.pool.login()) else { return Ok(()) };
        let hash = RevisionHash { credential: RevisionHash::of(&login).credential, ..replica.hash.clone() };
        let patch =
            annotation(keys::MADE_FROM, &hash.to_string()).with(with_data(self.pool.update_token(replica.data())?));
        self.fleet.caches.secrets.patch(secret, patch).await.map(drop)
    }

    /// Deletes as much of the replica as it can for now. If the CI server refuses to release it, returns when to retry.
    pub(super) async fn drain_and_delete(&self, replica: &Replica) -> Result<Option<Time>> {
        let Caches { secrets, pods, .. } = self.fleet.caches;
        let secret = match &replica.secret {
            Some(secret) => Deletable::child(secret).delete(secrets).await?,
            None => None,
        };
        let released = match self.release(replica).await? {
            Ok(released) => released,
            Err(retry_at) => return Ok(Some(retry_at)),
        };
        if let Some(pod) = &replica.pod
            && Deletable::pod(pod, released).delete(pods).await?.is_some()
        {
            return Ok(None);
        }
        let mut is_cleaned_up = true;
        for registration in replica.registrations() {
            let removal = || self.pool.clean_up(registration, &replica.data());
            is_cleaned_up &= self.cleanup.lock().request(registration, self.fleet.now(), removal);
        }
        let Some(secret) = secret.filter(|_| is_cleaned_up) else { return Ok(None) };
        // The cache of jobs' pods may lag, and nothing knows of this agent once its Secret has gone.
        if let Some(job_objects) = JobObjects::of(&replica.data())
            && !job_objects.delete_leftovers(self.fleet.caches, &secret.key()).await?
        {
            return Ok(None);
        }
        remove_finalizer(&secrets.store, &secret).await.map(|()| None)
    }

    /// Deletes what the agent made for its jobs, if the cache shows a pod that has outlived it.
    pub(super) async fn delete_job_leftovers(&self, replica: &Replica) -> Result<()> {
        let has_leftover = self.fleet.job_pods(replica).iter().any(|pod| has_outlived(pod, replica.pod.as_deref()));
        let Some(job_objects) = has_leftover.then(|| JobObjects::of(&replica.data())).flatten() else { return Ok(()) };
        job_objects.delete_leftovers(self.fleet.caches, &self.fleet.key_for(&replica.name)).await.map(drop)
    }

    /// As [`drain_and_delete`](Self::drain_and_delete), but the Secret stays.
    pub(super) async fn drain_and_retain(&self, replica: &Replica) -> Result<Option<Time>> {
        if let Some(secret) = replica.secret.as_ref().filter(|_| !replica.is_retained()) {
            self.fleet.caches.secrets.patch(secret, annotation(keys::RETAINED, "true").patch()).await?;
        }
        let released = self.release(replica).await?;
        if let Some((pod, released)) = replica.pod.as_ref().zip(released.ok()) {
            Deletable::pod(pod, released).delete(&self.fleet.caches.pods).await?;
        }
        Ok(released.err())
    }

    /// Asks the CI server to release the replica. If it refuses, the inner error is when to ask again.
    async fn release(&self, replica: &Replica) -> Result<Result<Released, Time>> {
        // The listener nearly always reports the end of a job, so a running pod is asked about less often.
        let is_running = matches!(replica.pod_state, PodState::Ready | PodState::NotReady(_));
        let pause = span(self.fleet.shared.settings.pod_backoff) * if is_running { 6 } else { 1 };
        // The history is kept by the Secret's registration name, and says nothing about a second one.
        if let Some(released) = self.history.lock().of(replica).released.filter(|_| replica.pod_registration.is_none())
        {
            return Ok(Ok(released));
        }
        if let Some(at) = self.history.lock().of(replica).refused_at.filter(|at| self.fleet.now() < *at + pause) {
            return Ok(Err(at + pause));
        }
        // A request that fails is retried for seconds, and the fleet's next reconcile cannot start pods meanwhile.
        let earlier = self.history.lock().of(replica).release_failure.clone();
        if let Some(failure) = earlier.as_ref().filter(|it| !it.may_retry(self.fleet.now())) {
            return Err(failure.error());
        }
        let mut answers = Vec::new();
        for registration in replica.registrations() {
            answers.push(self.pool.release(self.fleet, registration).await.inspect_err(|error| {
                let failure = Failure::after(earlier.as_ref(), error, self.fleet.now(), self.fleet.retry() * 5);
                self.history.lock().of(replica).release_failure = Some(failure);
            })?);
        }
        let (released, now, mut history) = (Released::by(&answers), self.fleet.now(), self.history.lock());
        let known = history.of(replica);
        known.release_failure = None;
        (known.released, known.refused_at) = (released, released.is_none().then_some(now));
        Ok(released.ok_or(now + pause))
    }

    fn secret_metadata(&self, hash: &RevisionHash) -> Value {
        children::metadata(self.fleet, Metadata::default().label(keys::REVISION, Some(&hash.revision())))
    }

    fn pod_metadata(&self, replica: &Replica, secret: &Object) -> (Value, Vec<OwnerRef>) {
        let given = self.fleet.spec.template.as_ref().and_then(|it| it.metadata.clone()).unwrap_or_default();
        let [labels, annotations] = [given.labels, given.annotations]
            .map(|pairs| pairs.into_iter().flatten().map(|(key, value)| (key, Some(value))).collect());
        let own = Metadata { labels, annotations, ..Metadata::default() }
            .label(keys::REVISION, Some(&replica.hash.revision()))
            .annotation(keys::SECRET_UID, Some(first_uid_of(secret)));
        let secret = Owner { kind: &self.fleet.caches.secrets.store.api.resource, meta: &secret.meta };
        (children::metadata(self.fleet, own), vec![children::controller_ref(self.fleet), secret.reference()])
    }
}

fn annotation(key: &str, value: &str) -> Metadata {
    Metadata::default().annotation(key, Some(value))
}

fn with_data(data: Data) -> Secret {
    let data = data.into_iter().map(|(key, value)| (key, ByteString(value.into_bytes())));
    Secret { data: Some(data.collect()), ..Secret::default() }
}
