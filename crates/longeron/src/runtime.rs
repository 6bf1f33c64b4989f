//! Starts and stops everything that a running provider consists of.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use futures::future::join_all;
use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Options,
    cluster::{
        Store,
        events::Recorder,
        lease::{Lease, Mandate},
    },
    configs::Configs,
    context::Context,
    directory::Directory,
    erased::{AnyConnect, AnyConnector},
    family::{Family, Scope},
    metrics::{Endpoint, Metrics},
    reconciler::{Controller, Secrets},
};

/// How long passes get to finish at shutdown: a little less than a pod's default grace period.
const DRAIN: Duration = Duration::from_secs(28);

/// A provider with its types erased.
pub(crate) struct Parts {
    pub(crate) family: Family,
    pub(crate) lease: String,
    pub(crate) scopes: &'static [Scope],
    pub(crate) connect: Box<dyn AnyConnect>,
    pub(crate) connectors: Vec<Arc<dyn AnyConnector>>,
    pub(crate) registry: Registry,
}

pub(crate) struct Runtime {
    shared: Arc<Context>,
    configs: Arc<Configs>,
    controllers: Vec<Arc<Controller>>,
    stores: Vec<Arc<Store>>,
    lease: Option<Lease>,
    ready: Arc<AtomicBool>,
    /// Watches and the metrics server, which end when this is dropped.
    background: JoinSet<()>,
}

impl Runtime {
    pub(crate) async fn new(mut parts: Parts, client: kube::Client, options: Options) -> Result<Self> {
        let shared = Arc::new(Context {
            recorder: Recorder::new(&client, format!("provider-{}", parts.family.name)),
            directory: Directory::new(&options),
            metrics: Arc::new(Metrics::new(&mut parts.registry)),
            mandate: Mandate::default(),
            stopping: CancellationToken::new(),
            family: parts.family,
            client,
            options,
        });
        let (configs, secrets) = (Configs::new(&shared, parts.connect, parts.scopes), Secrets::new(&shared));
        let served =
            parts.connectors.iter().enumerate().flat_map(|it| parts.scopes.iter().map(move |scope| (it, *scope)));
        let controllers: Vec<_> =
            served.map(|(connector, scope)| Controller::new(&shared, &configs, &secrets, connector, scope)).collect();
        let stores =
            controllers.iter().map(|it| it.store.clone()).chain(configs.stores()).chain([secrets.store.clone()]);
        let Options { leader_election, lease_duration, .. } = shared.options;
        let mut runtime = Self {
            lease: leader_election
                .then(|| Lease::new(&shared.client, &parts.lease, lease_duration, shared.mandate.clone())),
            stores: stores.collect(),
            ready: Arc::default(),
            background: JoinSet::new(),
            shared,
            configs,
            controllers,
        };
        runtime.serve_metrics(parts.registry).await?;
        Ok(runtime)
    }

    async fn serve_metrics(&mut self, registry: Registry) -> Result<()> {
        let Some(address) = self.shared.options.metrics_bind_address else { return Ok(()) };
        let listeners = listen(address).await.with_context(|| {
            format!("cannot serve metrics on {address}: give --metrics-bind-address another address, or 0 for none")
        })?;
        let endpoint = Endpoint {
            registry,
            metrics: self.shared.metrics.clone(),
            directory: self.shared.directory.clone(),
            kinds: self.controllers.iter().map(|controller| controller.kind.clone()).collect(),
            ready: self.ready.clone(),
            recount_every: self.shared.options.poll_state_metric,
            counted_at: Default::default(),
        };
        let router = endpoint.router();
        for listener in listeners {
            info!(address = %listener.local_addr()?, "Serving metrics");
            let router = router.clone();
            self.background.spawn(async move { _ = axum::serve(listener, router).await });
        }
        Ok(())
    }

    /// Reconciles until `shutdown`, or with an error until the lease is lost.
    pub(crate) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (mut shutdown, mut lease) = (pin!(shutdown), self.lease.take());
        if let Some(lease) = &mut lease {
            // A standby is ready, or a rolling update could never replace the leader.
            self.ready.store(true, Relaxed);
            tokio::select! {
                () = lease.acquire() => {}
                () = &mut shutdown => return Ok(()),
            }
        }
        let stopping = self.shared.stopping.clone();
        {
            let mut work = pin!(self.work());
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
            stopping.cancel();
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

    async fn work(&mut self) {
        for store in &self.stores {
            self.background.spawn(store.clone().run());
        }
        // Users of a config and rivals for an import are counted across kinds, so none may start on a partial view.
        let listed = join_all(self.stores.iter().map(|store| store.settled()));
        if self.shared.stopping.run_until_cancelled(listed).await.is_none() {
            return;
        }
        self.ready.store(true, Relaxed);
        info!("Reconciling");
        let controllers = join_all(self.controllers.iter().map(|controller| controller.clone().run()));
        tokio::join!(controllers, self.configs.clone().run());
    }
}

/// As in Go, an unspecified IP means both families, or whichever the host has.
async fn listen(address: SocketAddr) -> io::Result<Vec<TcpListener>> {
    if !address.ip().is_unspecified() {
        return Ok(vec![TcpListener::bind(address).await?]);
    }
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, address.port())).await {
        Ok(v6) => {
            // Refused where the IPv6 socket takes IPv4 too, as it does by default on Linux.
            let v4 = TcpListener::bind((Ipv4Addr::UNSPECIFIED, v6.local_addr()?.port())).await;
            Ok([v6].into_iter().chain(v4).collect())
        }
        Err(_) => Ok(vec![TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await?]),
    }
}

fn lease_lost() -> anyhow::Error {
    anyhow!("lost the leader election lease")
}
