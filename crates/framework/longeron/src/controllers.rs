//! Builds a provider's controllers, and hands them to the process runtime.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{
    FutureExt,
    future::{join, join_all, join3},
};
use longeron_kube::internal::runtime::{Runtime, Workload, synced};
use prometheus_client::registry::Registry;

use crate::{
    Options,
    configs::{ConfigController, Configs},
    context::Context,
    erased::{AnyConnect, AnyConnector},
    family::{Family, Scope},
    index::ResourceIndex,
    metrics::Metrics,
    reconciler::{Controller, Secrets},
    references::Targets,
    seal_key::SealKeySecret,
    shares::OtherShares,
    sources::Sources,
};

/// A provider with its types erased.
pub(crate) struct Parts {
    pub(crate) family: Family,
    pub(crate) lease: String,
    pub(crate) scopes: &'static [Scope],
    pub(crate) connect: Arc<dyn AnyConnect>,
    pub(crate) connectors: Vec<Arc<dyn AnyConnector>>,
    pub(crate) registry: Registry,
}

/// A provider's controllers and caches. None of them makes a request until it is run.
pub(crate) struct Controllers {
    pub(crate) shared: Arc<Context>,
    pub(crate) configs: Arc<Configs>,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) managed: Vec<Arc<Controller>>,
}

impl Controllers {
    pub(crate) fn new(parts: &mut Parts, client: kube::Client, options: Options, scopes: &[Scope]) -> Self {
        let component = format!("provider-{}", parts.family.name);
        let runtime = Runtime::new(client, component, options.common(), &mut parts.registry);
        let index = ResourceIndex::new(&options);
        let shared = Arc::new(Context {
            sources: Sources::new(&runtime.client, &options.share, &index),
            targets: Targets::new(&runtime.client, &parts.family, &options.share, &index, &parts.connectors),
            index,
            metrics: Arc::new(Metrics::new(&mut parts.registry)),
            seal_key: SealKeySecret::new(&runtime.client, &parts.family),
            other_shares: (!options.share.is_whole()).then(|| {
                Arc::new(OtherShares::new(&runtime.client, &options, &parts.family, parts.scopes, &parts.connectors))
            }),
            runtime,
            family: parts.family.clone(),
            options,
        });
        let (configs, secrets) = (Configs::new(&shared, parts.connect.clone(), scopes), Secrets::new(&shared));
        let served = parts.connectors.iter().enumerate().flat_map(|it| scopes.iter().map(move |scope| (it, *scope)));
        let managed =
            served.map(|(connector, scope)| Controller::new(&shared, &configs, &secrets, connector, scope)).collect();
        Self { shared, configs, secrets, managed }
    }
}

/// Reconciles until `shutdown`, or with an error until the lease is lost.
pub(crate) async fn run(
    mut parts: Parts,
    client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let mut scopes = parts.scopes.to_vec();
    scopes.retain(|scope| *scope == Scope::Namespaced || options.share.namespaces().contains(None));
    ensure!(!scopes.is_empty(), "this provider has only cluster-scoped kinds: use --selector in place of --namespaces");
    let Controllers { shared, configs, secrets, managed: controllers } =
        Controllers::new(&mut parts, client, options, &scopes);

    let kinds = controllers.iter().map(|it| it.context.kind.clone()).collect();
    let before_scrape = shared.metrics.counter(kinds, shared.index.clone(), shared.options.poll_state_metric);
    let stores = controllers.iter().map(|it| it.context.store.clone()).chain(configs.stores());
    let stores: Vec<_> = stores.chain([secrets.store.clone()]).collect();

    // Objects that are older than the seal key are trusted without a seal, so the key is made as early as possible.
    // If that fails, each reconcile tries again and reports the error.
    let seal_key = shared.lifecycle.stopping.run_until_cancelled(shared.seal_key.key());
    let inputs =
        shared.lifecycle.stopping.run_until_cancelled(join(configs.watch_unlabelled_inputs(), shared.sources.watch()));
    let managed = join_all(controllers.iter().map(|controller| controller.clone().run(synced(&stores))));
    let workload = Workload {
        lease: &parts.lease,
        registry: parts.registry,
        before_scrape: Box::new(before_scrape),
        stores: &stores,
        at_once: join3(seal_key, inputs, managed).map(drop).boxed(),
        // A config's users are counted across kinds, so this controller waits for every cache.
        after_sync: ConfigController::new(&configs).run().boxed(),
    };
    shared.run(workload, shutdown).await
}
