//! Leader election, on the same Lease and by the same rules as Go's client, so that the two exclude each other.
//!
//! kube-runtime has no leader election.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{self, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::{info, warn};

use super::cluster::{Api, ApiError, Key, Object, Write, jitter, own_namespace, within};
use crate::leadership::LeaderGuard;

/// No attempt to renew gets less time than this, unless the term ends first.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
/// How long a process that is stopping tries to release the Lease.
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Lease {
    api: Api,
    key: Key,
    identity: String,
    duration: Duration,
    leader: LeaderGuard,
    /// The Lease as last read or written, and when that version was first seen. Others' clocks are never trusted.
    seen: Option<(Arc<Object>, Instant)>,
}

impl Lease {
    pub(super) fn new(client: &kube::Client, name: &str, duration: Duration, leader: LeaderGuard) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        Self {
            api: Api::of::<v1::Lease>(client),
            key: Key::new(Some(&own_namespace(client)), name),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            duration,
            leader,
            seen: None,
        }
    }

    /// Waits until this process leads.
    pub(super) async fn acquire(&mut self) {
        info!(lease = %self.key, "Waiting to become the leader");
        loop {
            // A slower attempt could win a term that is already over.
            match within((self.duration / 3).max(SHORTEST_ATTEMPT), self.try_acquire()).await.flatten() {
                Ok(true) => return info!(lease = %self.key, identity = self.identity, "Became the leader"),
                Err(error) if !error.is_conflict() => warn!(lease = %self.key, %error, "Cannot take the lease"),
                _ => {}
            }
            sleep(jitter(self.duration / 15)).await;
        }
    }

    /// Renews the lease, and returns when it is lost.
    pub(super) async fn renew_until_lost(&mut self) {
        loop {
            let until = self.leader.deadline().unwrap_or_else(Instant::now);
            // This is a sixth of the duration after the last renewal began.
            sleep_until(until.checked_sub(self.duration / 2).unwrap_or(until)).await;
            if !self.leader.is_valid() || timeout_at(until, self.renew(until)).await != Ok(true) {
                return self.leader.expire();
            }
        }
    }

    /// Tries to renew until it succeeds. Returns false if another process has taken the Lease.
    async fn renew(&mut self, until: Instant) -> bool {
        loop {
            // An attempt that hangs must leave time for others, and one that is only slow must be able to finish.
            let deadline = (until.saturating_duration_since(Instant::now()) / 2).max(SHORTEST_ATTEMPT);
            let attempt = async {
                match self.try_acquire().await {
                    // Another process wrote the Lease, or an earlier attempt did. Find out at once which.
                    Err(error) if error.is_conflict() => self.try_acquire().await,
                    result => result,
                }
            };
            match within(deadline, attempt).await.flatten() {
                Ok(is_leader) => return is_leader,
                Err(error) => warn!(lease = %self.key, %error, "Cannot renew the lease"),
            }
            sleep(jitter(self.duration / 30)).await;
        }
    }

    /// Lets a successor start at once.
    pub(super) async fn release(&self) -> Result<(), ApiError> {
        within(RELEASE_DEADLINE, self.clear_holder()).await?
    }

    async fn clear_holder(&self) -> Result<(), ApiError> {
        if let Some(lease) = self.api.get(&self.key).await?.filter(|lease| self.is_holder(lease)) {
            let spec = LeaseSpec {
                holder_identity: Some(String::new()),
                lease_duration_seconds: Some(1),
                ..LeaseSpec::default()
            };
            self.api.patch(&lease, with_spec(spec), Write::Plain).await?;
        }
        Ok(())
    }

    fn is_holder(&self, lease: &Object) -> bool {
        lease.spec::<LeaseSpec>().is_ok_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    /// Takes or renews the Lease. Returns false if another process has it and it has not expired.
    async fn try_acquire(&mut self) -> Result<bool, ApiError> {
        let began = Instant::now();
        let current = match self.seen.clone() {
            Some((lease, since)) if self.is_holder(&lease) => Some((lease, since)),
            seen => self.api.get(&self.key).await?.map(|live| {
                let unchanged = seen.filter(|(old, _)| old.meta.resource_version == live.meta.resource_version);
                (Arc::new(live), unchanged.map_or_else(Instant::now, |(_, since)| since))
            }),
        };
        let old: Option<LeaseSpec> =
            current.as_ref().map(|(lease, _)| lease.spec()).transpose().map_err(ApiError::undecodable)?;
        let old = old.unwrap_or_default();
        let (now, holder) = (MicroTime(Timestamp::now()), old.holder_identity.unwrap_or_default());
        let mut spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            renew_time: Some(now.clone()),
            ..LeaseSpec::default()
        };
        if holder != self.identity {
            let duration = Duration::from_secs(old.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
            if !holder.is_empty() && current.as_ref().is_some_and(|(_, since)| since.elapsed() < duration) {
                self.seen = current;
                return Ok(false);
            }
            spec.acquire_time = Some(now);
            spec.lease_transitions = Some(old.lease_transitions.unwrap_or(0).saturating_add(current.is_some().into()));
        }
        let written = match current {
            Some((lease, _)) => self.api.patch(&lease, with_spec(spec), Write::Plain).await,
            None => self.api.create(&self.key, with_spec(spec), Write::Plain).await,
        };
        if written.as_ref().is_err_and(|error| error.is_conflict() || error.is_not_found()) {
            self.seen = None;
        }
        self.seen = Some((Arc::new(written?), began));
        // The last third of the duration lets steps in flight finish before another process may lead.
        self.leader.extend(began + self.duration * 2 / 3);
        Ok(true)
    }
}

fn with_spec(spec: LeaseSpec) -> v1::Lease {
    v1::Lease { spec: Some(spec), ..v1::Lease::default() }
}
