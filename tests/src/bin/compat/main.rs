//! `make compat`: moves runners from the Go provider's real binary to ours and back, then runs the two side by side.

mod beside;
mod checks;
mod ours;
mod peer;
mod replace;
mod samples;
mod stored;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use longeron_tests::World;

use crate::{checks::Checks, ours::Ours, peer::Peer};

/// Checks provider-gitlab against crossplane-contrib/provider-gitlab, on a real API server and a simulated GitLab.
#[derive(Parser)]
struct Arguments {
    /// The Go provider's binary. It always listens on port 8080, which must be free
    #[arg(long, value_name = "PATH")]
    peer: PathBuf,
    /// The Go provider's package/crds, to start from and to go back to [default: our CRDs throughout]
    #[arg(long, value_name = "DIR")]
    peer_crds: Option<PathBuf>,
    /// Saves objects as the Go provider stored them, in the form of tests/samples/upstream
    #[arg(long, value_name = "DIR")]
    samples: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(&Arguments::parse()).await {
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

async fn run(arguments: &Arguments) -> Result<()> {
    println!("Upstream is {}. Kubernetes is real, and GitLab is simulated.", arguments.peer.display());
    let (instead, beside) = (Ours::under("crossplane.io").await?, Ours::under("longeron.dev").await?);
    let peer = Peer::install(&arguments.peer, arguments.peer_crds.as_deref(), &instead.installation).await?;
    let world = async || World::with(instead.installation.clone(), sim_gitlab::Config::default()).await;
    let checks = Checks::default();
    let stories = async {
        replace::run(&world().await?, &peer, &instead, &checks, arguments.samples.as_deref()).await?;
        beside::run(&world().await?, &peer, &beside, &checks).await
    };
    let outcome = stories.await.and_then(|()| checks.verdict());
    if outcome.is_err() {
        checks::show_log("upstream", &peer.log());
        checks::show_log("ours", &(instead.installation.log() + &beside.installation.log()));
    }
    outcome
}
