//! The API server, the simulator and the controllers between them.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use longeron_testkit::{Cluster, eventually_within};
use longeron_tests::crds_of;
use sim_gitlab::Sim;

use crate::demo::claims;
use crate::demo::controller::Controller;
use crate::narrate::{heading, log_tail, say};
use crate::programs::{GITLAB, built, output_of};

/// Far shorter than the provider's default, so that nobody waits a minute to see drift repaired.
pub(crate) const POLL: &str = "2s";

/// Everything stops when this is dropped, or when this process ends in any other way.
pub(crate) struct Stack {
    // Fields drop in order: the controllers stop before the servers that they call.
    pub(crate) provider: Controller,
    claim_controllers: [Controller; 2],
    pub(crate) gitlab: Sim,
    pub(crate) cluster: Cluster,
}

impl Stack {
    pub(crate) async fn start(gitlab: Sim) -> Result<Self> {
        let binary = built(GITLAB)?;
        let crds = crds_of(&binary, &[])?;
        heading("Start Kubernetes, a simulated GitLab and the controllers");
        say(format_args!("GitLab      a simulator of {}, at {}", gitlab.profile(), gitlab.url()));

        let cluster = Cluster::start().await?;
        cluster.install_crds(&crds).await?;
        say(format_args!("Kubernetes  a real etcd and kube-apiserver, at {}", cluster.url()));

        let identity = cluster.provider_identity("provider-gitlab", &crds).await?;
        let grace = format!("--creation-grace={}ms", creation_grace(&gitlab).as_millis());
        let provider = Controller::new(&binary, &["--poll", POLL, &grace], identity);
        provider.start()?;
        say("Provider    provider-gitlab, with only the permissions that Crossplane grants a provider");

        let claim_controllers = claims::install(&cluster).await?;
        let stack = Self { provider, claim_controllers, gitlab, cluster };
        stack.supervise(claims::offer_pools(&stack.cluster)).await?;
        say("Claims      claim-controller and runner-controller, with only the permissions that the Helm chart grants");
        Ok(stack)
    }

    /// Runs `work`, failing at once if a controller exits by itself. The error includes the end of each controller's log.
    pub(crate) async fn supervise(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let [claims, runners] = &self.claim_controllers;
        let crash = async |controller: &Controller| {
            bail!("{} stopped ({})", controller.name(), controller.wait_for_crash().await?)
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = crash(&self.provider) => outcome,
            outcome = crash(claims) => outcome,
            outcome = crash(runners) => outcome,
        };
        let tail = |controller: &Controller| log_tail(controller.name(), &controller.output());
        outcome.map_err(|error| anyhow!("{error:#}{}", [&self.provider, claims, runners].map(tail).concat()))
    }

    /// Waits until `check` succeeds, with extra time for the provider to wait out replica lag twice.
    pub(crate) async fn eventually<T>(&self, what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        eventually_within(Duration::from_secs(60) + 2 * creation_grace(&self.gitlab), what, check).await
    }

    /// Shows a `kubectl` command and its output. `arguments` are split at spaces.
    pub(crate) async fn show_kubectl(&self, arguments: &str) -> Result<()> {
        let mut command = self.cluster.kubectl();
        command.args(arguments.split(' '));
        let output = tokio::task::spawn_blocking(move || output_of(&mut command)).await??;
        say(format_args!("\n$ kubectl {arguments}\n{}\n\n", output.trim_end()));
        Ok(())
    }
}

/// The shortest safe `--creation-grace`: a little more than the simulator's replica lag.
fn creation_grace(gitlab: &Sim) -> Duration {
    gitlab.profile().replica_lag.unwrap_or_default() + Duration::from_secs(2)
}
