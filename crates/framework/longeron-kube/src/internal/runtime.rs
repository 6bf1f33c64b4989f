//! Runs the controllers of a process, whether it is a provider or a [`Manager`](crate::Manager): serves its metrics,
//! wins the election, fills the caches, and drains the reconciles at shutdown.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::future::{BoxFuture, join, join_all};
use prometheus_client::{metrics::info::Info, registry::Registry};
use tokio::{task::JoinSet, time::timeout};
use tracing::{info, warn};

use super::{
    cluster::{Staleness, Store},
    dispatch::Dispatcher,
    endpoint::Endpoint,
    events::Recorder,
    flags::CommonFlags,
    lease::Lease,
    transport,
};
use crate::leadership::Lifecycle;

/// How long reconciles get to finish at shutdown: a little less than a pod's default grace period.
const DRAIN: Duration = Duration::from_secs(28);

/// What every controller of a process shares.
pub struct Runtime {
    pub client: kube::Client,
    pub flags: CommonFlags,
    pub recorder: Recorder,
    pub lifecycle: Lifecycle,
    pub dispatcher: Dispatcher,
}

/// What a [`Runtime`] runs.
pub struct Workload<'a> {
    /// The name of the Lease, which is used only with `--leader-election`. A share adds a suffix to it.
    pub lease: &'a str,
    pub registry: Registry,
    /// Updates gauges before each scrape.
    pub before_scrape: Box<dyn Fn() + Send + Sync>,
    pub stores: &'a [Arc<Store>],
    /// Starts as soon as the process leads.
    pub at_once: BoxFuture<'a, ()>,
    /// Starts once every store has synced.
    pub after_sync: BoxFuture<'a, ()>,
}

impl Runtime {
    /// `component` is the source of the process's Events.
    pub fn new(client: kube::Client, component: String, flags: CommonFlags, registry: &mut Registry) -> Self {
        let client = transport::purging(client);
        registry.register_collector(Box::new(Staleness));
        // An alert can tell by this series' absence that the process is down.
        registry.register("longeron_component", "Which program this is", Info::new([("component", component.clone())]));
        let (recorder, dispatcher) = (Recorder::new(&client, component), Dispatcher::new(flags.retry, registry));
        Self { client, flags, recorder, lifecycle: Lifecycle::default(), dispatcher }
    }

    /// Runs `workload` until `shutdown`. Fails if the metrics address cannot be bound, or the Lease is lost.
    pub async fn run(&self, workload: Workload<'_>, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { client, flags, lifecycle, .. } = self;
        let Workload { lease, registry, before_scrape, stores, at_once, after_sync } = workload;
        let endpoint = Endpoint { registry, ready: lifecycle.ready.clone(), before_scrape };
        let _servers = endpoint.serve(flags.metrics_bind_address).await?;
        let synced = with_caches(lifecycle, stores, async {
            lifecycle.mark_started();
            after_sync.await;
        });
        let lease = flags.share.lease(lease);
        if !flags.share.is_whole() {
            info!(share = %flags.share, lease, "Serving a share of the cluster");
        }
        let lease =
            flags.leader_election.then(|| Lease::new(client, &lease, flags.lease_duration, lifecycle.leader.clone()));
        self.lead(lease, async { _ = join(at_once, synced).await }, shutdown).await
    }

    /// Acquires the Lease, if there is one, and renews it for as long as `work` runs.
    async fn lead(
        &self,
        mut lease: Option<Lease>,
        work: impl Future<Output = ()>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let (mut shutdown, mut work) = (pin!(shutdown), pin!(work));
        if let Some(lease) = &mut lease {
            // A standby is ready, or a rolling update could never replace the leader.
            self.lifecycle.ready.store(true, Relaxed);
            tokio::select! {
                () = lease.acquire() => {}
                () = &mut shutdown => return Ok(()),
            }
        }
        {
            let mut lost = pin!(async {
                match &mut lease {
                    Some(lease) => lease.renew_until_lost().await,
                    None => std::future::pending().await,
                }
            });
            let is_lost = tokio::select! {
                () = &mut shutdown => false,
                () = &mut lost => true,
                // Controllers stop by themselves only on finding that the lease has run out.
                () = &mut work => return Err(lease_lost()),
            };
            info!("Stopping, once the writes in flight are done");
            self.lifecycle.stopping.cancel();
            // A Lease is usually lost because the API server is down, and a reconcile may then have the only copy of a
            // new ID and token. So the drain has no deadline until the process is told to stop.
            if is_lost {
                tokio::select! {
                    () = &mut work => return Err(lease_lost()),
                    () = &mut shutdown => {}
                }
            }
            // The lease is renewed meanwhile, so that no successor starts early.
            let drained = async {
                tokio::select! { () = &mut work => {}, () = &mut lost, if !is_lost => work.await }
            };
            if timeout(DRAIN, drained).await.is_err() {
                warn!("Some reconciles did not finish in {DRAIN:?}; the next start will repeat them");
                return if is_lost { Err(lease_lost()) } else { Ok(()) };
            }
            if is_lost {
                return Err(lease_lost());
            }
        }
        if let Some(lease) = &lease
            && let Err(error) = lease.release().await
        {
            warn!(%error, "Cannot release the lease");
        }
        Ok(())
    }
}

/// Keeps `stores` current while `work` runs. `work` starts only once they have all synced.
pub async fn with_caches(lifecycle: &Lifecycle, stores: &[Arc<Store>], work: impl Future<Output = ()>) {
    let _watches: JoinSet<()> = stores.iter().map(|store| store.clone().run()).collect();
    if lifecycle.stopping.run_until_cancelled(synced(stores)).await.is_some() {
        work.await;
    }
}

/// Waits until every store has synced.
pub async fn synced(stores: &[Arc<Store>]) {
    join_all(stores.iter().map(|store| store.synced())).await;
}

fn lease_lost() -> anyhow::Error {
    anyhow!("lost the leader election lease")
}
