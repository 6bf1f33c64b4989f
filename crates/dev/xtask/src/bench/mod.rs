//! `make bench`: gives provider binaries the same work, and measures them from outside.

mod chart;
pub(crate) mod fleets;
mod load;
mod machine;
mod report;
mod trial;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use longeron_tests::crds_of;

use crate::bench::trial::{Results, Trial};

/// The flag of the trial that raises the rate limit above its default.
const HIGH_RATE: &str = "--max-reconcile-rate=100";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Our provider's binary. The peer is given its CRDs too
    #[arg(long, value_name = "PATH")]
    provider: PathBuf,
    /// Another provider's binary. Port 8080 must be free
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// How many project runners to create
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    runners: u32,
    /// The poll interval in seconds. The idle cost is measured over two intervals
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=3600))]
    poll: u64,
    /// Leaves out the trials at the high rate and with unrelated Secrets
    #[arg(long)]
    brief: bool,
    /// Where results.md and chart.svg are written
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { provider, peer, runners, output, .. } = arguments;
    for binary in peer.iter().chain([provider]) {
        ensure!(binary.is_file(), "{} is not a file: give the path of a provider's binary", binary.display());
    }
    fs::create_dir_all(output).with_context(|| format!("cannot create {}", output.display()))?;
    let crds = crds_of(provider, &[])?;
    let (runners, poll) = (*runners as usize, Duration::from_secs(arguments.poll));
    let measure = async |name: &str, binary| {
        let trial =
            Trial { binary, crds: &crds, runners, poll, flags: &[], unrelated_secrets: 0, idle_and_restart: true };
        println!("\n{name}, default flags");
        let default = trial.run().await?;
        if arguments.brief {
            return Ok(Results { default, high_rate: None, with_secrets: None });
        }
        println!("{name}, {HIGH_RATE}");
        let high_rate = Trial { flags: &[HIGH_RATE], idle_and_restart: false, ..trial }.run().await?;
        println!("{name}, with {} unrelated Secrets", load::SECRETS);
        let with_secrets = Trial { unrelated_secrets: load::SECRETS, idle_and_restart: false, ..trial }.run().await?;
        anyhow::Ok(Results { default, high_rate: Some(high_rate), with_secrets: Some(with_secrets) })
    };
    let ours = measure("Longeron", provider).await?;
    let theirs = match peer {
        Some(peer) => Some(measure("Peer", peer).await?),
        None => None,
    };
    let rows = report::rows(&ours, theirs.as_ref());
    let title = format!("{runners} runners on {}. GitLab is simulated.", machine::describe()?);
    let table = format!("{title}\n\n{}", report::table(&rows));
    fs::write(output.join("results.md"), &table)?;
    fs::write(output.join("chart.svg"), chart::draw(&title, &rows))?;
    println!("\n{table}\nThe table and a chart are in {}", output.display());
    Ok(())
}
