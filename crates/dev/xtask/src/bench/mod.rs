//! `make bench`: gives provider binaries the same work, and measures them from outside.

mod chart;
mod diff;
pub(crate) mod fleets;
mod load;
mod machine;
mod report;
mod teams;
mod trial;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use longeron_tests::{ONLY_RUNNERS, crds_of};

use crate::{
    bench::{
        load::Shape,
        trial::{Results, Trial},
    },
    compat::peer::with_deploy_keys,
};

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
    /// How many teams to create, in the shape that has them
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    teams: u32,
    /// The poll interval in seconds: by default 60 with one credential, 30 with tenants and 120 with teams. The idle cost
    /// is measured over two intervals
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=3600))]
    poll: Option<u64>,
    /// Measures only this shape
    #[arg(long)]
    shape: Option<Shape>,
    /// Runs one trial: at default flags, and with one credential unless --shape says otherwise
    #[arg(long)]
    brief: bool,
    /// Measures only the subcommand diff, which a run of every shape includes
    #[arg(long)]
    diff: bool,
    /// Where results.md and the charts are written
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { provider, peer, runners, teams, output, .. } = arguments;
    for binary in peer.iter().chain([provider]) {
        ensure!(binary.is_file(), "{} is not a file: give the path of a provider's binary", binary.display());
    }
    fs::create_dir_all(output).with_context(|| format!("cannot create {}", output.display()))?;
    let shapes = match arguments.shape.or(arguments.brief.then_some(Shape::OneCredential)) {
        _ if arguments.diff => Vec::new(),
        Some(shape) => vec![shape],
        None => vec![Shape::OneCredential, Shape::Tenants, Shape::Teams],
    };
    let mut tables = String::new();
    if shapes.len() != 1 {
        println!("\nLongeron, diff of {runners} runners");
        let table = diff::measure(provider, *runners as usize).await?;
        tables = format!("{runners} runners, on {}. GitLab is simulated.\n\n{table}\n", machine::describe()?);
        fs::write(output.join("results.md"), &tables)?;
    }
    for shape in shapes {
        let (poll, runners, what, chart) = match shape {
            Shape::OneCredential => (60, runners, "runners with one credential", "chart.svg"),
            Shape::Tenants => (30, runners, "runners of a tenant each", "tenants.svg"),
            Shape::Teams => (120, teams, "teams of 39 objects", "teams.svg"),
        };
        // The runner shapes leave the other kinds inactive. At its default rate, the peer could not poll every team's objects.
        let (kinds, flags): (&[_], &[_]) =
            if shape == Shape::Teams { (&[], &[HIGH_RATE]) } else { (&[ONLY_RUNNERS], &[]) };
        let crds = crds_of(provider, kinds)?;
        let (poll, is_shared) = (Duration::from_secs(arguments.poll.unwrap_or(poll)), shape == Shape::OneCredential);
        let trial = Trial {
            binary: provider,
            crds: &crds,
            shape,
            runners: *runners as usize,
            is_online: is_shared,
            poll,
            flags,
            unrelated_secrets: 0,
            idles: true,
            restarts: is_shared,
        };
        let has_variants = is_shared && !arguments.brief;
        let ours = measure(&format!("Longeron, {what}"), trial, has_variants).await?;
        let theirs = match peer {
            Some(binary) => {
                println!("\n{}", report::table(&report::rows(&ours, None)));
                let trial = Trial { binary, crds: &with_deploy_keys(&crds), ..trial };
                Some(measure(&format!("Peer, {what}"), trial, has_variants).await?)
            }
            None => None,
        };
        let rows = report::rows(&ours, theirs.as_ref());
        let title = format!("{runners} {what}, on {}. GitLab is simulated.", machine::describe()?);
        tables += &format!("{title}\n\n{}\n", report::table(&rows));
        fs::write(output.join("results.md"), &tables)?;
        fs::write(output.join(chart), chart::draw(&title, &rows))?;
    }
    println!("\n{tables}The tables and charts are in {}", output.display());
    Ok(())
}

/// Runs `trial`, and then the variants of it that only create the runners.
async fn measure(name: &str, trial: Trial<'_>, has_variants: bool) -> Result<Results> {
    println!("\n{name}, {}", trial.flags.first().unwrap_or(&"default flags"));
    let mut results = Results { default: trial.run().await?, ..Results::default() };
    if has_variants {
        let trial = Trial { idles: false, restarts: false, ..trial };
        println!("{name}, none online");
        results.offline = Some(Trial { is_online: false, ..trial }.run().await?);
        println!("{name}, {HIGH_RATE}");
        results.high_rate = Some(Trial { flags: &[HIGH_RATE], ..trial }.run().await?);
        println!("{name}, with {} unrelated Secrets", load::SECRETS);
        results.with_secrets = Some(Trial { unrelated_secrets: load::SECRETS, ..trial }.run().await?);
    }
    Ok(results)
}
