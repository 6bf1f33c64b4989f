//! `make compat`: moves objects from the Go provider's real binary to ours and back, then runs the two side by side.

mod checks;
pub(crate) mod peer;
mod replace;
mod samples;
mod side_by_side;
mod stored;
mod team;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use longeron_tests::{Installation, World};

use crate::compat::{checks::Checks, peer::Peer};
use crate::narrate::log_tail;

#[derive(Args)]
pub(crate) struct Arguments {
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

pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    println!("Upstream is {}. Kubernetes is real, and GitLab is simulated.", arguments.peer.display());
    let replacement = Installation::with_every_kind("crossplane.io".into()).await?;
    let alongside = Installation::uninstalled("longeron.dev".into()).await?;
    let peer = Peer::install(&arguments.peer, arguments.peer_crds.as_deref(), &replacement).await?;
    let world = async || World::with(replacement.clone(), sim_gitlab::Config::default()).await;
    let checks = Checks::default();
    let scenarios = async {
        team::run(&world().await?, &peer, &checks).await?;
        peer.restore_crds().await?;
        replace::run(&world().await?, &peer, &checks, arguments.samples.as_deref()).await?;
        side_by_side::run(&world().await?, &peer, &alongside, &checks).await
    };
    let outcome = scenarios.await.and_then(|()| checks.ensure_passed());
    if outcome.is_err() {
        let ours = replacement.log() + &alongside.log();
        eprintln!("{}{}", log_tail("upstream", &peer.log()), log_tail("ours", &ours));
    }
    outcome
}
