//! When a process may work: from winning the election, if there is one, until it is told to stop or loses.

use std::{
    hash::Hash,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::{
    cluster::{
        Store,
        lease::{Lease, Mandate},
    },
    queue::{Queue, Turn},
};

/// How long passes get to finish at shutdown: a little less than a pod's default grace period.
const DRAIN: Duration = Duration::from_secs(28);

/// One spell of work.
#[derive(Clone, Default)]
pub struct Term {
    pub mandate: Mandate,
    /// Cancelled when no new work may begin.
    pub stopping: CancellationToken,
    /// What `/readyz` says.
    pub ready: Arc<AtomicBool>,
}

impl Term {
    /// A term that ends with this one, or sooner.
    #[must_use]
    pub fn part(&self) -> Self {
        Self { stopping: self.stopping.child_token(), ..self.clone() }
    }

    /// Runs a task for each turn until the term ends, then waits for those that are running.
    pub async fn work<K, F>(&self, queue: &Queue<K>, pass: impl Fn(Turn<K>) -> F)
    where
        K: Clone + Ord + Hash,
        F: Future<Output = ()> + Send + 'static,
    {
        let passes = TaskTracker::new();
        while let Some(turn) = self.stopping.run_until_cancelled(queue.next()).await
            && self.mandate.is_valid()
        {
            passes.spawn(pass(turn));
        }
        passes.close();
        passes.wait().await;
    }

    /// Keeps the stores current while `work` runs. It starts once all are listed, so never on a partial view.
    pub async fn with_caches(&self, stores: &[Arc<Store>], work: impl Future<Output = ()>) {
        let _watches: JoinSet<()> = stores.iter().map(|store| store.clone().run()).collect();
        if self.stopping.run_until_cancelled(join_all(stores.iter().map(|store| store.settled()))).await.is_some() {
            work.await;
        }
    }

    /// Says that the process is at work.
    pub fn announce(&self) {
        self.ready.store(true, Relaxed);
        info!("Reconciling");
    }

    /// Runs `work` until `shutdown`, or with an error until the lease is lost.
    pub async fn serve(
        &self,
        mut lease: Option<Lease>,
        work: impl Future<Output = ()>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let (mut shutdown, mut work) = (pin!(shutdown), pin!(work));
        if let Some(lease) = &mut lease {
            // A standby is ready, or a rolling update could never replace the leader.
            self.ready.store(true, Relaxed);
            tokio::select! {
                () = lease.acquire() => {}
                () = &mut shutdown => return Ok(()),
            }
        }
        {
            let mut lost = pin!(async {
                match &mut lease {
                    Some(lease) => lease.keep().await,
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
            self.stopping.cancel();
            // The usual cause is an API server that is away, and a pass may hold the only copy of a new ID and token.
            // So there is no deadline until the process is told to stop.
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
                warn!("Some passes did not finish in {DRAIN:?}; the next start will take them up");
                return if is_lost { Err(lease_lost()) } else { Ok(()) };
            }
            if is_lost {
                return Err(lease_lost());
            }
        }
        if let Some(lease) = &mut lease
            && let Err(error) = lease.release().await
        {
            warn!(%error, "Cannot release the lease");
        }
        Ok(())
    }
}

fn lease_lost() -> anyhow::Error {
    anyhow!("lost the leader election lease")
}
