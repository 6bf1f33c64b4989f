//! Starts and stops everything that a running provider consists of.

use std::sync::Arc;

use anyhow::Result;
use futures::{
    FutureExt,
    future::{join_all, join3},
};
use longeron_kube::{
    cluster::{events::Recorder, lease::Lease},
    endpoint::Endpoint,
    leadership::Term,
};
use prometheus_client::registry::Registry;

use crate::{
    Options,
    configs::Configs,
    context::Context,
    directory::Directory,
    erased::{AnyConnect, AnyConnector},
    family::{Family, Scope},
    metrics::{self, Metrics},
    reconciler::{Controller, Secrets},
    seal_key::SealKeySecret,
};

/// A provider with its types erased.
pub(crate) struct Parts {
    pub(crate) family: Family,
    pub(crate) lease: String,
    pub(crate) scopes: &'static [Scope],
    pub(crate) connect: Box<dyn AnyConnect>,
    pub(crate) connectors: Vec<Arc<dyn AnyConnector>>,
    pub(crate) registry: Registry,
}

/// Reconciles until `shutdown`, or with an error until the lease is lost.
pub(crate) async fn run(
    mut parts: Parts,
    client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let shared = Arc::new(Context {
        recorder: Recorder::new(&client, format!("provider-{}", parts.family.name)),
        directory: Directory::new(&options),
        metrics: Arc::new(Metrics::new(&mut parts.registry)),
        seal_key: SealKeySecret::new(&client, &parts.family),
        term: Term::default(),
        family: parts.family,
        client,
        options,
    });
    let Context { client, options, term, .. } = &*shared;
    let (configs, secrets) = (Configs::new(&shared, parts.connect, parts.scopes), Secrets::new(&shared));
    let served = parts.connectors.iter().enumerate().flat_map(|it| parts.scopes.iter().map(move |scope| (it, *scope)));
    let controllers: Vec<_> =
        served.map(|(connector, scope)| Controller::new(&shared, &configs, &secrets, connector, scope)).collect();

    let refresh = Box::new(metrics::counter(&shared, controllers.iter().map(|it| it.kind.clone()).collect()));
    let endpoint = Endpoint { registry: parts.registry, ready: term.ready.clone(), refresh };
    let _servers = endpoint.serve(options.metrics_bind_address).await?;

    let stores = controllers.iter().map(|it| it.store.clone()).chain(configs.stores()).chain([secrets.store.clone()]);
    let stores: Vec<_> = stores.collect();
    let filled = || join_all(stores.iter().map(|store| store.settled())).map(drop);
    // A config's users are counted across kinds, so its passes wait for every cache.
    let accounting = term.with_caches(&stores, async {
        term.announce();
        configs.clone().run().await;
    });
    let reconciling = join_all(controllers.iter().map(|controller| controller.clone().run(filled())));
    // Objects that are older than the key get the benefit of doubt, so it is made at once. Passes report a failure.
    let sealing = term.stopping.run_until_cancelled(shared.seal_key.key());
    let work = join3(sealing, accounting, reconciling).map(drop);
    let lease = || Lease::new(client, &parts.lease, options.lease_duration, term.mandate.clone());
    term.serve(options.leader_election.then(lease), work, shutdown).await
}
