use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_testkit::{ApiProxy, ApiRequest, Cluster, Identity, Process};
use tokio::sync::OnceCell;

/// Waits that are short enough for tests. Later flags override them.
const SHORT_WAITS: [&str; 6] = [
    "--metrics-bind-address=0",
    "--poll=1s",
    "--retry=50ms",
    "--creation-grace=2s",
    "--search-window=4s",
    "--call-timeout=10s",
];

/// Keeps a test that is about runners from paying for the other kinds' CRDs and watches.
pub const ONLY_RUNNERS: &str = "--kinds=Runner";
/// The domain of the [shared provider of every kind](Installation::shared_for_teams).
const TEAMS_DOMAIN: &str = "teams.test";

/// The `provider-gitlab` that was built beside the running program.
pub fn provider_binary() -> Result<PathBuf> {
    let this = std::env::current_exe()?;
    let found =
        this.ancestors().skip(1).take(2).map(|directory| directory.join("provider-gitlab")).find(|it| it.exists());
    found.context("provider-gitlab is not built: run `make test`")
}

/// The CRDs that a binary prints with these flags. They match the binary even if `make generate` has not been run.
pub fn crds_of(binary: &Path, flags: &[&str]) -> Result<Vec<CustomResourceDefinition>> {
    let output = Command::new(binary).arg("crds").args(flags).output();
    let output = output.with_context(|| format!("cannot run {}", binary.display()))?;
    ensure!(output.status.success(), "cannot print the CRDs: {}", String::from_utf8_lossy(&output.stderr));
    serde_saphyr::from_slice_multiple(&output.stdout).with_context(|| format!("{} printed no CRDs", binary.display()))
}

/// The provider's CRDs and role under one API domain of the shared cluster, and its process.
pub struct Installation {
    /// The cluster.
    pub cluster: &'static Cluster,
    /// The end of every API group.
    pub domain: String,
    /// The provider's CRDs.
    pub crds: Vec<CustomResourceDefinition>,
    /// The flag that narrows its kinds, if any.
    kinds: Option<&'static str>,
    identity: Identity,
    processes: Mutex<Vec<Arc<Process>>>,
}

impl Installation {
    /// The running provider that serves the runners of `crossplane.io` for every test that needs no flags, restarts or request counts.
    pub async fn shared() -> Result<Arc<Self>> {
        static SHARED: OnceCell<Arc<Installation>> = OnceCell::const_new();
        let start = async || {
            let installation = Self::uninstalled("crossplane.io".into()).await?;
            installation.install_crds().await?;
            installation.start(&[])?;
            Ok(installation)
        };
        SHARED.get_or_try_init(start).await.cloned()
    }

    /// As [`shared`](Self::shared), with every kind, under a domain of its own.
    pub async fn shared_for_teams() -> Result<Arc<Self>> {
        static SHARED: OnceCell<Arc<Installation>> = OnceCell::const_new();
        let start = async || {
            let installation = Self::with_every_kind(TEAMS_DOMAIN.into()).await?;
            installation.install_crds().await?;
            installation.start(&["--token-overlap=2s"])?;
            Ok(installation)
        };
        SHARED.get_or_try_init(start).await.cloned()
    }

    /// As [`uninstalled`](Self::uninstalled), with every kind and not only runners.
    pub async fn with_every_kind(domain: String) -> Result<Arc<Self>> {
        Self::on(Cluster::shared().await?, domain, None).await
    }

    /// Whether its provider may outlive a test, and has cluster-scoped kinds.
    pub(crate) fn is_shared(&self) -> bool {
        self.domain == "crossplane.io" || self.domain == TEAMS_DOMAIN
    }

    /// An installation with a domain of its own and no process yet. It has only the namespaced project runner.
    pub async fn private() -> Result<Arc<Self>> {
        Self::private_on(Cluster::shared().await?).await
    }

    /// Like [`private`](Self::private), on a cluster that the test may disrupt.
    pub async fn private_on(cluster: &'static Cluster) -> Result<Arc<Self>> {
        let installation = Self::on(cluster, random_domain(), Some(ONLY_RUNNERS)).await?;
        let needed =
            [format!("projects.gitlab.m.{}", installation.domain), format!("gitlab.m.{}", installation.domain)];
        let crds: Vec<_> = installation.crds.iter().filter(|crd| needed.contains(&crd.spec.group)).cloned().collect();
        installation.cluster.install_crds(&crds).await?;
        Ok(installation)
    }

    /// An installation with a domain of its own, no process, and its CRDs not yet installed.
    pub async fn without_crds() -> Result<Arc<Self>> {
        Self::uninstalled(random_domain()).await
    }

    /// An installation under this domain, with no process, and its CRDs not yet installed.
    pub async fn uninstalled(domain: String) -> Result<Arc<Self>> {
        Self::on(Cluster::shared().await?, domain, Some(ONLY_RUNNERS)).await
    }

    async fn on(cluster: &'static Cluster, domain: String, kinds: Option<&'static str>) -> Result<Arc<Self>> {
        let crds = crds_of(&provider_binary()?, &[&["--api-domain", &domain], kinds.as_slice()].concat())?;
        let identity = cluster.provider_identity(&domain.replace('.', "-"), &crds).await?;
        Ok(Arc::new(Self { cluster, domain, crds, kinds, identity, processes: Mutex::default() }))
    }

    /// Installs all of its CRDs.
    pub async fn install_crds(&self) -> Result<()> {
        self.cluster.install_crds(&self.crds).await
    }

    /// The command that runs the provider, with `flags` of the form `--name=value` or `--name`.
    pub fn command(&self, flags: &[&str]) -> Result<Command> {
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let defaults = SHORT_WAITS.iter().filter(|default| flags.iter().all(|flag| name(flag) != name(default)));
        let mut command = Command::new(provider_binary()?);
        command.args(["--api-domain", &self.domain]).args(self.kinds).args(defaults).args(flags);
        command.env("KUBECONFIG", self.identity.kubeconfig()).env("NO_PROXY", "127.0.0.1,localhost");
        Ok(command)
    }

    /// Starts a provider, which runs until it is stopped or this is dropped.
    pub fn start(&self, flags: &[&str]) -> Result<Arc<Process>> {
        self.spawn(self.command(flags)?)
    }

    /// Like [`start`](Self::start), for a [`command`](Self::command) that was changed.
    pub fn spawn(&self, command: Command) -> Result<Arc<Process>> {
        let process = Arc::new(Process::spawn(command)?);
        self.processes().push(process.clone());
        Ok(process)
    }

    /// Starts a proxy in front of the API server, with the provider's rights.
    pub async fn proxy(&self) -> Result<ApiProxy> {
        ApiProxy::start(&self.identity).await
    }

    /// Like [`start`](Self::start), for a provider that reaches the API server through `proxy`.
    pub fn start_behind(&self, proxy: &ApiProxy, flags: &[&str]) -> Result<Arc<Process>> {
        let mut command = self.command(flags)?;
        command.env("KUBECONFIG", proxy.kubeconfig());
        self.spawn(command)
    }

    /// Gives its processes Crossplane's role for all of its CRDs but these.
    pub async fn grant_all_but(&self, excluded: &[CustomResourceDefinition]) -> Result<()> {
        let granted: Vec<_> = self.crds.iter().filter(|crd| !excluded.contains(crd)).cloned().collect();
        self.cluster.provider_identity(&self.domain.replace('.', "-"), &granted).await.map(drop)
    }

    /// The user that its processes run as.
    pub fn username(&self) -> &str {
        self.identity.username()
    }

    /// Everything that its processes have logged.
    pub fn log(&self) -> String {
        self.processes().iter().map(|process| process.output()).collect()
    }

    /// The provider's requests so far, as the API server recorded them.
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        self.cluster.requests(&self.identity)
    }

    fn processes(&self) -> MutexGuard<'_, Vec<Arc<Process>>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn random_domain() -> String {
    format!("t{:08x}.test", fastrand::u32(..))
}
