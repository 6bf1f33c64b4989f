//! The API server, the simulator and the controllers between them.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_testkit::{Cluster, eventually_within};
use sim_gitlab::Sim;

use crate::claims;
use crate::controller::Controller;
use crate::narrate::{heading, say};

/// Far shorter than the provider's default, so that nobody waits a minute to see drift repaired.
pub(crate) const POLL: &str = "2s";
const TAIL_LINES: usize = 20;

/// Everything stops when this is dropped, or when this process ends in any other way.
pub(crate) struct Stack {
    // Fields drop in order: the controllers go before what they talk to.
    pub(crate) provider: Controller,
    claim_controllers: [Controller; 2],
    pub(crate) gitlab: Sim,
    pub(crate) cluster: Cluster,
}

impl Stack {
    pub(crate) async fn start(binary: &Path, gitlab: Sim) -> Result<Self> {
        let crds = crds_of(binary).await?;
        heading("Start Kubernetes, a simulated GitLab and the controllers");
        say(format_args!("GitLab      a simulator of {}, at {}", gitlab.profile(), gitlab.url()));

        let cluster = Cluster::start().await?;
        cluster.install_crds(&crds).await?;
        say(format_args!("Kubernetes  a real etcd and kube-apiserver, at {}", cluster.url()));

        let identity = cluster.provider_identity("provider-gitlab", &crds).await?;
        let grace = format!("--creation-grace={}ms", creation_grace(&gitlab).as_millis());
        let provider = Controller::new(binary, &["--poll", POLL, &grace], identity);
        provider.start()?;
        say("Provider    provider-gitlab, with only the rights that Crossplane grants a provider");

        let claim_controllers = claims::install(&cluster, binary).await?;
        let stack = Self { provider, claim_controllers, gitlab, cluster };
        stack.supervise(claims::offer_pools(&stack.cluster)).await?;
        say("Claims      claim-controller and runner-controller, with only the rights that the Helm chart grants");
        Ok(stack)
    }

    /// Runs `work`, failing at once if a controller exits by itself. Any failure comes with their last output.
    pub(crate) async fn supervise(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let [claims, runners] = &self.claim_controllers;
        let crash =
            async |controller: &Controller| bail!("{} stopped ({})", controller.name(), controller.crash().await?);
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = crash(&self.provider) => outcome,
            outcome = crash(claims) => outcome,
            outcome = crash(runners) => outcome,
        };
        outcome.map_err(|error| anyhow!("{error:#}{}", [&self.provider, claims, runners].map(tail).concat()))
    }

    /// Waits until `check` succeeds, allowing for the times that the provider waits for replicas.
    pub(crate) async fn eventually<T>(&self, what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        eventually_within(Duration::from_secs(60) + 2 * creation_grace(&self.gitlab), what, check).await
    }

    /// Shows a `kubectl` command and its output. `arguments` are split at spaces.
    pub(crate) async fn show_kubectl(&self, arguments: &str) -> Result<()> {
        let mut command = self.cluster.kubectl();
        command.args(arguments.split(' '));
        say(format_args!("\n$ kubectl {arguments}\n{}\n", output_of(command).await?));
        Ok(())
    }
}

/// Just above the longest that this simulator's reads lag, so that nobody waits longer than it needs.
fn creation_grace(gitlab: &Sim) -> Duration {
    gitlab.profile().replica_lag.unwrap_or_default() + Duration::from_secs(2)
}

fn tail(controller: &Controller) -> String {
    let output = controller.output();
    let lines: Vec<_> = output.lines().collect();
    let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
    format!("\n\n--- last output of {} ---\n{tail}", controller.name())
}

/// Asks the binary itself, so that the CRDs match it even before `make generate` has run.
pub(crate) async fn crds_of(binary: &Path) -> Result<Vec<CustomResourceDefinition>> {
    let mut command = Command::new(binary);
    command.arg("crds");
    serde_saphyr::from_multiple(&output_of(command).await?)
        .map_err(|error| anyhow!("{} did not print CRDs: {error}", binary.display()))
}

async fn output_of(command: Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = tokio::process::Command::from(command).output().await.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed ({}): {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned() + "\n")
}
