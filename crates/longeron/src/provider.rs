use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    Connect, Connector, Options, crd,
    erased::AnyConnector,
    family::{ConfigKind, Family, Scope},
    logging,
    options::{self, Command},
    runtime::{Parts, Runtime},
};

/// A provider: one way to connect, and the connectors that share it.
///
/// It serves each connector's kind twice, cluster-scoped in `NAME.DOMAIN` and namespaced in `NAME.m.DOMAIN`, beside
/// the provider-config kinds of both groups. The [crate's example](crate) is a whole one.
#[must_use]
pub struct Provider<C: Connect> {
    name: &'static str,
    domain: &'static str,
    scopes: &'static [Scope],
    connect: C,
    connectors: Vec<Arc<dyn AnyConnector>>,
}

impl<C: Connect> Provider<C> {
    /// The provider `provider-NAME`, whose API groups end in `domain` unless [`Options::api_domain`] gives another.
    pub fn new(name: &'static str, domain: &'static str, connect: C) -> Self {
        Self { name, domain, scopes: &[Scope::Cluster, Scope::Namespaced], connect, connectors: Vec::new() }
    }

    /// Adds a kind.
    pub fn serve(mut self, connector: impl Connector<Client = C::Client>) -> Self {
        self.connectors.push(Arc::new(connector));
        self
    }

    /// Leaves out the namespaced kinds, for resources that tenants must not have.
    pub fn cluster_scoped_only(self) -> Self {
        Self { scopes: &[Scope::Cluster], ..self }
    }

    /// The CRDs that it serves with these options.
    pub fn crds(&self, options: &Options) -> Result<Vec<CustomResourceDefinition>> {
        let family = &self.family(options);
        let managed = self.connectors.iter().flat_map(|it| self.scopes.iter().map(|scope| it.crd(family, *scope)));
        let configs = ConfigKind::used_by(self.scopes).map(|kind| crd::config::<C>(family, kind));
        managed.chain(configs).chain(self.scopes.iter().map(|scope| crd::usage(family, *scope))).collect()
    }

    /// Reconciles until `shutdown` completes, then finishes the writes in flight.
    ///
    /// Build `client` with `default_retry` off: the reconciler decides what is safe to repeat.
    ///
    /// # Errors
    ///
    /// If the metrics address cannot be bound, or the leader election lease is lost. All else is retried.
    pub async fn run(self, client: kube::Client, options: Options, shutdown: impl Future<Output = ()>) -> Result<()> {
        let family = self.family(&options);
        let mut lease = format!("crossplane-leader-election-provider-{}", self.name);
        if family.domain != self.domain {
            lease = format!("{lease}.{}", family.domain);
        }
        let mut registry = Registry::default();
        self.connect.register(&mut registry);
        let (scopes, connectors) = (self.scopes, self.connectors);
        let parts = Parts { family, lease, scopes, connect: Box::new(self.connect), connectors, registry };
        Runtime::new(parts, client, options).await?.run(shutdown).await
    }

    /// Is the whole of `main`: reads flags, sets up logs, finds the cluster, and runs until SIGTERM or Ctrl-C.
    ///
    /// The subcommand `crds` prints or writes the CRDs instead.
    pub fn main(self) -> ExitCode {
        match options::parse(self.name, std::env::args_os()).unwrap_or_else(|error| error.exit()) {
            Command::Crds { options, directory } => {
                let written = self.crds(&options).and_then(|crds| match directory {
                    Some(directory) => crd::write(&crds, &directory),
                    None => Ok(std::io::Write::write_all(&mut std::io::stdout(), crd::to_yaml(&crds)?.as_bytes())?),
                });
                exit_code(written.inspect_err(|error| eprintln!("error: {error:#}")))
            }
            Command::Run(options) => {
                logging::init(options.debug);
                exit_code(self.run_process(options).inspect_err(|error| tracing::error!("{error:#}")))
            }
        }
    }

    fn run_process(self, options: Options) -> Result<()> {
        // The work is waiting on the network, and a thread for each of a large node's cores would only cost memory.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        runtime.block_on(async {
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let config = kube::Config::infer().await;
            let mut config = config.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?;
            (config.default_retry, config.read_timeout) = (false, None);
            let client = kube::Client::try_from(config).context("cannot make a Kubernetes client")?;
            let shutdown = async move {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
            };
            self.run(client, options, shutdown).await
        })
    }

    fn family(&self, options: &Options) -> Family {
        let domain = options.api_domain.as_deref().unwrap_or(self.domain).into();
        Family { name: self.name, domain, config_version: C::VERSION }
    }
}

fn exit_code(result: Result<()>) -> ExitCode {
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
