//! `make e2e`, `make e2e-agent` and `make e2e-crossplane`: the tests that need a cluster with a node and a controller manager.

mod agent;
mod chart;
mod claims;
mod composition;
mod crossplane;
mod drains;
mod environment;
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

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use futures::future::try_join;

use crate::e2e::{environment::Environment, local::LocalProvider};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    env: Environment,
    /// Test only the chart, claims and fleets
    #[arg(long)]
    only_claims: bool,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Subcommand)]
enum Suite {
    /// Namespace teardown, the image as a pod, RunnerPool claims, and fleets
    Cluster,
    /// Fleets with a real gitlab-runner, which runs real jobs through its Kubernetes executor. Needs crane, git and bash
    Agent(agent::Arguments),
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

pub(crate) async fn run(Arguments { env, only_claims, suite }: Arguments) -> Result<()> {
    // The default context may well be a production cluster.
    ensure!(std::env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a throwaway cluster, such as kind's");
    match suite {
        Suite::Cluster => {
            let provider = async { if only_claims { Ok(()) } else { provider(&env).await } };
            // Both mostly wait, so they run side by side, and the second reports afterwards.
            let ((), passed) = try_join(provider, claims::run(&env)).await?;
            println!("Claims and fleets, with the chart's pods");
            for check in passed {
                println!("  ok: {check}");
            }
            Ok(())
        }
        Suite::Agent(arguments) => agent::run(&env, &arguments).await,
        Suite::Crossplane { binary, peer, peer_crds } => {
            let peer = peer.as_deref().map(|binary| swap::Peer { binary, crds: peer_crds.as_deref() });
            if !only_claims {
                crossplane::run(&env, &binary, peer).await?;
            }
            sandboxes::run(&env).await
        }
    }
}

async fn provider(env: &Environment) -> Result<()> {
    let setup = LocalProvider::install(local::DOMAIN, local::NAME).await?;
    pod::run(env).await?;
    teardown::run(&setup).await?;
    setup.uninstall().await
}
