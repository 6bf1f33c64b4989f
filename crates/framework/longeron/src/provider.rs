use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_core::access::names_kind;
use longeron_kube::internal::process;
use prometheus_client::registry::Registry;

use crate::{
    Connect, Connector, Options,
    commands::{Snapshot, check, diff, import},
    controllers::{self, Parts},
    crd,
    erased::AnyConnector,
    family::{ConfigKind, Family, Scope},
    index::kind_name,
    migrate,
    options::{self, Command},
};

/// A provider: one way to connect, and the connectors that share it.
///
/// It serves each connector's kind twice, cluster-scoped in `NAME.DOMAIN` and namespaced in `NAME.m.DOMAIN`, beside
/// the provider-config kinds of both groups. The [crate's example](crate) is a whole one.
#[must_use]
pub struct Provider<C: Connect> {
    name: &'static str,
    domain: &'static str,
    version: Option<&'static str>,
    scopes: &'static [Scope],
    connect: C,
    connectors: Vec<Arc<dyn AnyConnector>>,
}

impl<C: Connect> Provider<C> {
    /// The provider `provider-NAME`, whose API groups end in `domain` unless [`Options::api_domain`] gives another.
    pub fn new(name: &'static str, domain: &'static str, connect: C) -> Self {
        let scopes = &[Scope::Cluster, Scope::Namespaced];
        Self { name, domain, version: None, scopes, connect, connectors: Vec::new() }
    }

    /// Gives [`main`](Self::main) the flag `--version`.
    pub fn version(self, version: &'static str) -> Self {
        Self { version: Some(version), ..self }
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
    ///
    /// # Errors
    ///
    /// If a declaration has a mistake. The message says how to correct it.
    pub fn crds(&self, options: &Options) -> Result<Vec<CustomResourceDefinition>> {
        let family = &self.family(options);
        let managed = self.connectors.iter().flat_map(|it| self.scopes.iter().map(|scope| it.crd(family, *scope)));
        let configs = ConfigKind::used_by(self.scopes).map(|kind| crd::config::<C>(family, kind));
        let usages = self.scopes.iter().map(|scope| crd::usage::<C>(family, *scope));
        let mut crds: Vec<_> = managed.chain(configs).chain(usages).collect::<Result<_>>()?;
        crd::check_distinct(&crds)?;
        for connector in &self.connectors {
            for reference in connector.references() {
                let kind = connector.resource(family, Scope::Cluster).kind;
                let checked = crd::check_target(reference, family, &crds);
                checked.with_context(|| format!("the reference {} of {kind} has a mistake", reference.field))?;
            }
        }
        let served = self.served(options)?;
        for unserved in self.connectors.iter().filter(|it| !served.iter().any(|served| Arc::ptr_eq(it, served))) {
            for kind in self.scopes.iter().map(|scope| unserved.resource(family, *scope)) {
                crds.retain(|crd| (&crd.spec.group, &crd.spec.names.kind) != (&kind.group, &kind.kind));
            }
        }
        Ok(crds)
    }

    /// The connectors of the kinds that [`Options::kinds`] names.
    fn served(&self, options: &Options) -> Result<Vec<Arc<dyn AnyConnector>>> {
        let family = self.family(options);
        let kind_of = |connector: &Arc<dyn AnyConnector>| kind_name(&connector.resource(&family, Scope::Cluster));
        for name in &options.kinds {
            let known = || self.connectors.iter().map(kind_of);
            ensure!(
                known().any(|kind| names_kind(name, &kind)),
                "--kinds names {name:?}, which is none of {}",
                known().collect::<Vec<_>>().join(", ")
            );
        }
        let is_named = |kind: String| options.kinds.is_empty() || options.kinds.iter().any(|it| names_kind(it, &kind));
        Ok(self.connectors.iter().filter(|connector| is_named(kind_of(connector))).cloned().collect())
    }

    /// Stores every object in its CRD's storage version, and records that no other version is stored. A later release
    /// can then stop serving the other versions. Returns a line about each installed CRD.
    ///
    /// `client` needs the right to patch the CRDs' status, which a provider's own role lacks. A repeat is harmless.
    pub async fn migrate(&self, client: kube::Client, options: &Options) -> Result<Vec<String>> {
        migrate::run(&client, &self.family(options), &self.crds(options)?).await
    }

    /// Reconciles until `shutdown` completes, then finishes the writes in flight.
    ///
    /// Build `client` with `default_retry` off: the reconciler decides what is safe to repeat.
    ///
    /// # Errors
    ///
    /// If [`Options::share`] has none of its kinds, the metrics address cannot be bound, or the leader election lease is
    /// lost. All else is retried.
    pub async fn run(self, client: kube::Client, options: Options, shutdown: impl Future<Output = ()>) -> Result<()> {
        controllers::run(self.into_parts(&options)?, client, options, shutdown).await
    }

    fn into_parts(mut self, options: &Options) -> Result<Parts> {
        let family = self.family(options);
        let mut lease = format!("crossplane-leader-election-provider-{}", self.name);
        if family.domain != self.domain {
            lease = format!("{lease}.{}", family.domain);
        }
        let mut registry = Registry::default();
        self.connect.configure(options);
        self.connect.register_metrics(&mut registry);
        let (scopes, connectors) = (self.scopes, self.served(options)?);
        Ok(Parts { family, lease, scopes, connect: Arc::new(self.connect), connectors, registry })
    }

    fn into_snapshot(self, client: kube::Client, options: Options) -> Result<Snapshot> {
        Ok(Snapshot::new(self.into_parts(&options)?, client, options))
    }

    /// Does all the work of `main`: reads flags, sets up logs, finds the cluster, and runs until SIGTERM or Ctrl-C.
    ///
    /// The subcommand `crds` prints or writes the CRDs instead, and `migrate` runs [`migrate`](Self::migrate). `diff`
    /// predicts what manifests would do, `import` prints manifests for what exists, and `check` tests a set-up.
    pub fn main(self) -> ExitCode {
        let parsed = options::parse(self.name, self.version, C::AREA_FLAGS, std::env::args_os(), |variable| {
            std::env::var_os(variable)
        });
        match parsed.unwrap_or_else(|error| error.exit()) {
            (options, Some(Command::Crds { output })) => process::emit(self.crds(&options), output.as_deref()),
            (options, Some(Command::Migrate)) => process::command(async |client| {
                self.migrate(client, &options).await?.iter().for_each(|line| println!("{line}"));
                Ok(ExitCode::SUCCESS)
            }),
            (options, Some(Command::Diff(arguments))) => {
                process::command(async |client| diff::run(self.into_snapshot(client, options)?, &arguments).await)
            }
            (options, Some(Command::Import(arguments))) => {
                process::command(async |client| import::run(self.into_snapshot(client, options)?, &arguments).await)
            }
            (options, Some(Command::Check(arguments))) => process::command(async |client| {
                let crds = self.crds(&options)?;
                check::run(self.into_snapshot(client, options)?, &crds, &arguments).await
            }),
            (options, None) => {
                process::run(options.debug, async |client, shutdown| self.run(client, options, shutdown).await)
            }
        }
    }

    fn family(&self, options: &Options) -> Family {
        let domain = options.api_domain.as_deref().unwrap_or(self.domain).into();
        Family { name: self.name, domain, config_version: C::VERSION }
    }
}
