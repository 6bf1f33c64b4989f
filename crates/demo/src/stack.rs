//! The API server, the simulator and the provider between them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use longeron_testkit::Cluster;
use sim_gitlab::Sim;

use crate::narrate::{heading, say};
use crate::provider::Provider;

const TAIL_LINES: usize = 40;

/// Everything stops when this is dropped, or when this process ends in any other way.
pub(crate) struct Stack {
    // Fields drop in order: the provider goes before what it talks to.
    pub(crate) provider: Provider,
    pub(crate) gitlab: Sim,
    pub(crate) cluster: Cluster,
}

impl Stack {
    pub(crate) async fn start(binary: &Path, gitlab: Sim) -> Result<Self> {
        let crds = crds_of(binary).await?;
        heading("Start Kubernetes, a simulated GitLab and the provider");
        say(format_args!("GitLab      a simulator, at {}", gitlab.url()));

        let cluster = Cluster::start().await?;
        cluster.install_crds(&crds).await?;
        say(format_args!("Kubernetes  a real etcd and kube-apiserver, at {}, with {} CRDs", cluster.url(), crds.len()));

        let identity = cluster.provider_identity("provider-gitlab", &crds).await?;
        let provider = Provider::new(binary, identity);
        provider.start()?;
        say("Provider    provider-gitlab, with only the rights that Crossplane grants a provider");
        Ok(Self { provider, gitlab, cluster })
    }

    /// Runs `work`, failing at once if the provider exits by itself. Any failure comes with the provider's last output.
    pub(crate) async fn supervise(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            status = self.provider.crash() => Err(anyhow!("the provider stopped ({})", status?)),
        };
        outcome.map_err(|error| {
            let output = self.provider.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            anyhow!("{error:#}\n\n--- last output of the provider ---\n{tail}")
        })
    }

    /// Shows a `kubectl` command and its output. `arguments` are split at spaces.
    pub(crate) async fn show_kubectl(&self, arguments: &str) -> Result<()> {
        let mut command = self.cluster.kubectl();
        command.args(arguments.split(' '));
        say(format_args!("\n$ kubectl {arguments}\n{}\n", output_of(command).await?));
        Ok(())
    }
}

/// Asks the binary itself, so that the CRDs match it even before `make generate` has run.
async fn crds_of(binary: &Path) -> Result<Vec<CustomResourceDefinition>> {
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
