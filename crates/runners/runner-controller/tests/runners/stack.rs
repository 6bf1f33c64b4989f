//! A cluster with the provider running, and with what the chart installs for the two controllers.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    api::rbac::v1::PolicyRule, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use longeron_testkit::{Cluster, Identity, Process, eventually};
use tokio::sync::OnceCell;

use crate::objects::check_condition;

pub(crate) const POOLS: &str = "runners.longeron.dev/v1alpha1";
pub(crate) const CONFIGS: &str = "gitlab.m.crossplane.io/v1beta1";
pub(crate) const PROJECT_RUNNERS: &str = "projects.gitlab.m.crossplane.io/v1alpha1";
pub(crate) const GROUP_RUNNERS: &str = "groups.gitlab.m.crossplane.io/v1alpha1";

const OFFER: &str = "
apiVersion: claims.longeron.dev/v1alpha1
kind: ClaimOffer
metadata: {name: runnerpools}
spec:
  compositeRef: {apiVersion: runners.longeron.dev/v1alpha1, kind: XRunnerPool}
  claimNames: {kind: RunnerPool, plural: runnerpools}";

pub(crate) struct Stack {
    pub(crate) claims: Program,
    pub(crate) composites: Program,
    pub(crate) provider: Program,
    processes: Vec<Process>,
    pub(crate) cluster: Cluster,
}

/// A binary, and whom it runs as.
pub(crate) struct Program {
    pub(crate) name: &'static str,
    pub(crate) identity: Identity,
    path: PathBuf,
}

impl Stack {
    /// The one in which all three run, for every test that leaves them alone.
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Stack> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let mut served = crds("provider-gitlab")?;
        served.retain(|crd| crd.spec.group.contains("gitlab.m."));
        cluster.install_crds(&[served.clone(), crds("claim-controller")?, crds("runner-controller")?].concat()).await?;
        cluster.apply(OFFER).await?;

        let name = "provider-gitlab";
        let provider = Program { name, identity: cluster.provider_identity(name, &served).await?, path: binary(name)? };
        let claims = Program::install(&cluster, "claim-controller", &["claim-controller-runnerpools"]).await?;
        let composites = Program::install(&cluster, "runner-controller", &[]).await?;
        let processes = [&provider, &claims, &composites].into_iter().map(Program::spawn).collect::<Result<_>>()?;
        eventually("RunnerPool is on offer", async || {
            let offer = cluster.get("claims.longeron.dev/v1alpha1", "ClaimOffer", None, "runnerpools").await?;
            check_condition(&offer.context("there is no offer")?, "Ready", "True", "Offered")
        })
        .await?;
        Ok(Self { claims, composites, provider, processes, cluster })
    }

    /// One in which only the provider is still running.
    pub(crate) async fn without_controllers() -> Result<Self> {
        let mut stack = Self::start().await?;
        stack.processes.truncate(1);
        Ok(stack)
    }

    /// One in which nothing is running.
    pub(crate) async fn idle() -> Result<Self> {
        let mut stack = Self::start().await?;
        stack.processes.clear();
        Ok(stack)
    }

    /// Everything that its running processes have logged.
    pub(crate) fn log(&self) -> String {
        self.processes.iter().map(Process::output).collect()
    }
}

impl Program {
    /// Gives it the chart's roles of its own name, and those that are aggregated to it.
    async fn install(cluster: &Cluster, name: &'static str, aggregated: &[&str]) -> Result<Self> {
        let everywhere = [name].iter().chain(aggregated).map(|role| rules(role)).collect::<Result<Vec<_>>>()?;
        let identity = cluster.identity(name, &everywhere.concat(), &rules(&format!("{name}-namespace"))?).await?;
        Ok(Self { name, identity, path: binary(name)? })
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(["--debug", "--metrics-bind-address=0", "--retry=50ms"]);
        if self.name == "provider-gitlab" {
            // The default is longer than a test waits for a deleted runner to be replaced.
            command.arg("--creation-grace=2s");
        }
        if self.name == "runner-controller" {
            command.args(["--pod-backoff=200ms", "--scale-down-delay=1s", "--gitlab-poll=200ms"]);
            // A developer's own token must not become the default credential.
            command.env_clear();
        }
        command.env("KUBECONFIG", self.identity.kubeconfig()).env("POD_NAMESPACE", self.identity.namespace());
        command.env("NO_PROXY", "127.0.0.1");
        command
    }

    pub(crate) fn spawn(&self) -> Result<Process> {
        Process::spawn(self.command())
    }

    /// Starts it with leader election, for the share that `flag` gives.
    pub(crate) fn spawn_share(&self, flag: &str) -> Result<Process> {
        let mut command = self.command();
        command.args(["--leader-election", flag]);
        Process::spawn(command)
    }
}

pub(crate) fn binary(name: &str) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_BIN_EXE_runner-controller")).with_file_name(name);
    ensure!(path.exists(), "{name} is not built: run `make test`");
    Ok(path)
}

fn crds(name: &str) -> Result<Vec<CustomResourceDefinition>> {
    let output = Command::new(binary(name)?).arg("crds").output()?;
    ensure!(output.status.success(), "{name} cannot print its CRDs: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?)
}

pub(crate) fn rules(role: &str) -> Result<Vec<PolicyRule>> {
    let path = format!("{}/../../../package/chart/roles/{role}.yaml", env!("CARGO_MANIFEST_DIR"));
    let yaml = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(serde_saphyr::from_str(&yaml.replace("GITLAB_API_DOMAIN", "crossplane.io"))?)
}
