//! Leader election, on the same Lease and by the same rules as Go's client, so that the two exclude each other.

use std::{sync::Arc, time::Duration};

use chrono::{SecondsFormat, Utc};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::{Api, ApiError, Key, Object, Write, own_namespace, resource};

/// Says whether this process may act. With no election, it always may.
#[derive(Clone, Default)]
pub struct Mandate(Arc<Mutex<Option<Instant>>>);

impl Mandate {
    /// Checked before each step, so that a process that was frozen does not act before it events its loss.
    pub fn is_valid(&self) -> bool {
        self.0.lock().is_none_or(|until| Instant::now() < until)
    }

    /// One that has run out stays so, however late a renewal's reply comes: work may have been dropped meanwhile.
    fn extend(&self, to: Instant) {
        let mut until = self.0.lock();
        if until.is_none_or(|until| Instant::now() < until) {
            *until = Some(to);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: u32,
    lease_transitions: i32,
}

pub struct Lease {
    api: Api,
    key: Key,
    identity: String,
    duration: Duration,
    mandate: Mandate,
    /// The Lease as last read or written, and when that version was first seen. Others' clocks are never trusted.
    seen: Option<(Object, Instant)>,
}

impl Lease {
    pub fn new(client: &kube::Client, name: &str, duration: Duration, mandate: Mandate) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        Self {
            api: Api::new(client, resource("coordination.k8s.io", "v1", "Lease", "leases")),
            key: Key::new(Some(&own_namespace(client)), name),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            duration,
            mandate,
            seen: None,
        }
    }

    /// Waits until this process leads.
    pub async fn acquire(&mut self) {
        info!(lease = %self.key, "Waiting to become the leader");
        loop {
            match self.claim().await {
                Ok(true) => return info!(lease = %self.key, identity = self.identity, "Became the leader"),
                Err(error) if !error.is_conflict() => warn!(lease = %self.key, %error, "Cannot take the lease"),
                _ => {}
            }
            sleep(self.duration / 15).await;
        }
    }

    /// Renews the lease, and returns when it is lost.
    pub async fn keep(&mut self) {
        loop {
            let until = self.mandate.0.lock().unwrap_or_else(Instant::now);
            let renewal = async {
                sleep(self.duration / 6).await;
                match self.claim().await {
                    // Someone else wrote it. Whether they took it cannot wait for the next renewal.
                    Err(error) if error.is_conflict() => self.claim().await,
                    result => result,
                }
            };
            match timeout_at(until, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => warn!(lease = %self.key, %error, "Cannot renew the lease"),
                Ok(Ok(false)) | Err(_) => break,
            }
        }
        *self.mandate.0.lock() = Some(Instant::now());
    }

    /// Lets a successor start at once.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        if let Some(lease) = self.api.get(&self.key).await?.filter(|lease| self.holds(lease)) {
            let spec = json!({"holderIdentity": "", "leaseDurationSeconds": 1});
            self.api.patch(&lease, json!({"spec": spec}), Write::Plain).await?;
        }
        Ok(())
    }

    fn holds(&self, lease: &Object) -> bool {
        lease.spec::<Spec>().is_ok_and(|spec| spec.holder_identity == self.identity)
    }

    /// Takes or renews the lease, unless someone else's term is still running.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let began = Instant::now();
        let current = match self.seen.take() {
            Some((lease, since)) if self.holds(&lease) => Some((lease, since)),
            seen => self.api.get(&self.key).await?.map(|live| {
                let unchanged = seen.filter(|(old, _)| old.meta.resource_version == live.meta.resource_version);
                (live, unchanged.map_or_else(Instant::now, |(_, since)| since))
            }),
        };
        let old: Option<Spec> =
            current.as_ref().map(|(lease, _)| lease.spec()).transpose().map_err(ApiError::garbled)?;
        let old = old.unwrap_or_default();
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let seconds = self.duration.as_secs_f64().ceil() as u64;
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if old.holder_identity != self.identity {
            let term = Duration::from_secs(old.lease_duration_seconds.into());
            if !old.holder_identity.is_empty() && current.as_ref().is_some_and(|(_, since)| since.elapsed() < term) {
                self.seen = current;
                return Ok(false);
            }
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(old.lease_transitions.saturating_add(current.is_some().into()));
        }
        let written = match current {
            Some((lease, _)) => self.api.patch(&lease, json!({"spec": spec}), Write::Plain).await?,
            None => self.api.create(&self.key, json!({"spec": spec}), Write::Plain).await?,
        };
        self.seen = Some((written, began));
        // The last third is for steps in flight to finish before anyone else may lead.
        self.mandate.extend(began + self.duration * 2 / 3);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_renewal_does_not_revive_a_mandate() {
        let (mandate, term) = (Mandate::default(), Duration::from_secs(10));
        for (pause, valid) in [(0, true), (9, true), (9, true), (10, false)] {
            sleep(Duration::from_secs(pause)).await;
            mandate.extend(Instant::now() + term);
            assert_eq!(mandate.is_valid(), valid);
        }
    }
}
