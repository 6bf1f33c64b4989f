//! `make e2e` and `make e2e-crossplane`: what needs a whole cluster. Run it from the root of the repository.

mod chart;
mod claims;
mod composition;
mod crossplane;
mod fleets;
mod gitlab;
mod kubectl;
mod local;
mod offers;
mod packages;
mod pod;
mod sandboxes;
mod swap;
mod team;
mod teardown;

use std::{net::IpAddr, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use futures::future::try_join;

use crate::{gitlab::GitLab, local::Setup};

/// Tests provider-gitlab and the chart on the throwaway cluster that KUBECONFIG names, against a simulated GitLab.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    site: Site,
    /// Test only the chart, claims and fleets
    #[arg(long)]
    only_claims: bool,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Args)]
struct Site {
    /// Where the packages, the images and the chart were pushed
    #[arg(long)]
    registry: String,
    /// The packages' and images' tag
    #[arg(long)]
    tag: String,
    /// The chart's version
    #[arg(long)]
    chart_version: String,
    /// An address of this machine that pods can reach, for the simulator to listen on
    #[arg(long, env = "HOST_IP")]
    host_ip: IpAddr,
    /// The name by which pods know that address
    #[arg(long, env = "HOST_NAME", default_value = "host.test")]
    host_name: String,
    /// A real gitlab-runner image, in place of the stand-in agent
    #[arg(long)]
    agent_image: Option<String>,
}

impl Site {
    fn image(&self, name: &str) -> String {
        format!("{}/{name}:{}", self.registry, self.tag)
    }

    async fn gitlab(&self) -> Result<GitLab> {
        GitLab::start(self.host_ip, &self.host_name).await
    }
}

#[derive(Subcommand)]
enum Suite {
    /// Namespace teardown, the image as a pod, RunnerPool claims, and fleets
    Cluster,
    /// Packages, Compositions and offered claims, on a cluster that has Crossplane and function-patch-and-transform
    Crossplane {
        /// Our static binary, from which a second revision is made
        #[arg(long)]
        binary: PathBuf,
        /// A static binary of crossplane-contrib/provider-gitlab, to swap packages with
        #[arg(long)]
        peer: Option<PathBuf>,
        /// The directory of its CRDs [default: ours]
        #[arg(long, requires = "peer")]
        peer_crds: Option<PathBuf>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => {
            println!("\nPASSED");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("\nFAILED: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { site, only_claims, suite }: Arguments) -> Result<()> {
    // The default context may well be a production cluster.
    ensure!(std::env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a throwaway cluster, such as kind's");
    match suite {
        Suite::Cluster => {
            let provider = async { if only_claims { Ok(()) } else { provider(&site).await } };
            // Both mostly wait, so they run side by side, and the second reports afterwards.
            let ((), passed) = try_join(provider, claims::run(&site)).await?;
            println!("Claims and fleets, with the chart's pods");
            for check in passed {
                println!("  ok: {check}");
            }
            Ok(())
        }
        Suite::Crossplane { binary, peer, peer_crds } => {
            let peer = peer.as_deref().map(|binary| swap::Peer { binary, crds: peer_crds.as_deref() });
            if !only_claims {
                crossplane::run(&site, &binary, peer).await?;
            }
            sandboxes::run(&site).await
        }
    }
}

async fn provider(site: &Site) -> Result<()> {
    let setup = Setup::install(local::DOMAIN, local::NAME).await?;
    pod::run(site).await?;
    teardown::run(&setup).await?;
    setup.uninstall().await
}
