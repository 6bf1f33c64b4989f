//! `make soak`: runs the real provider through minutes of edits, faults and kills, then counts what went wrong.

mod audit;
mod chaos;
mod edits;
mod faults;
mod fleet;
mod provider;
mod report;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use longeron_tests::{Installation, World};
use sim_gitlab::{Config, Profile};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{audit::Findings, chaos::TOKEN_LIFE, fleet::Fleet, provider::Provider, report::Report};

/// The provider promises to recover within a minute, once it has waited for replicas. No short-lived token from the chaos outlasts this, so a provider
/// that has stopped renewing is caught too.
const SETTLE: Duration = Duration::from_secs(60);
const PROGRESS: Duration = Duration::from_secs(15);

/// Runs provider-gitlab through random edits, GitLab faults and kills, then counts leaks, dead tokens and stuck objects.
#[derive(Parser)]
struct Arguments {
    /// How many runners, spread over the six kinds
    #[arg(long, value_name = "COUNT", default_value_t = 200, value_parser = value_parser!(u16).range(1..=1000))]
    runners: u16,
    /// How long the chaos lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    duration: u32,
    /// Repeats the choices of an earlier run, though not its timing [default: random]
    #[arg(long, value_name = "NUMBER")]
    seed: Option<u64>,
    /// The kind of GitLab: 17.1, 18.3 or newest, and any of replicas[=LAG] and sub-path, joined by commas
    #[arg(long, value_name = "PROFILE", default_value = "18.3,replicas=10s")]
    gitlab: Profile,
    /// Where to keep the provider's log
    #[arg(long, value_name = "FILE", default_value = "target/soak.log")]
    log: PathBuf,
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let Arguments { runners, duration, gitlab, log, .. } = &arguments;
    println!("Soak: {runners} runners on GitLab {gitlab}, {duration}s of chaos, seed {seed}.");
    println!("The provider's log is {}", log.display());
    match run(&arguments, seed).await {
        Ok(()) => {
            println!("\nPASSED (seed {seed})");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("\nFAILED (seed {seed}): {error:#}\nThe provider's log is {}", log.display());
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: &Arguments, seed: u64) -> Result<()> {
    ensure!(!arguments.gitlab.fine_grained, "with a fine-grained token, a runner deleted in GitLab needs a person");
    let log = provider::create_log(&arguments.log)?;
    let world = world(&arguments.gitlab).await?;
    let grace = arguments.gitlab.replica_lag.unwrap_or_default() + Duration::from_secs(2);
    // It may wait once to rule out an interrupted create, once to see the next, and once to believe a changed token.
    let limit = SETTLE + 3 * arguments.gitlab.replica_lag.unwrap_or_default();
    let mut fleet = Fleet::apply(&world, arguments.runners.into()).await?;
    let mut provider = Provider::start(&world.provider, grace, log)?;
    let mut report = Report::default();

    println!("\n== Chaos, with tokens that last {TOKEN_LIFE:?}");
    let duration = Duration::from_secs(arguments.duration.into());
    report.chaos(&chaos::run(&mut fleet, &mut provider, duration, seed).await?);

    println!("\n== {limit:?} to settle");
    report.findings("after settling", &settle(&fleet, &provider, limit).await?);
    let shown = audit::shown_in_cluster(&fleet).await?;

    println!("\n== Delete everything, within {limit:?}");
    report.findings("after deleting", &empty(&mut fleet, &provider, limit).await?);

    println!("\n== What the provider said");
    provider.kill()?;
    report.output(&std::fs::read_to_string(&arguments.log)?, &shown);
    report.verdict()
}

/// A cluster with all six kinds, and a GitLab.
async fn world(profile: &Profile) -> Result<World> {
    let installation = Installation::without_crds().await?;
    installation.cluster.install_crds(&installation.crds).await?;
    let world = World::with(installation, Config { profile: profile.clone(), ..Config::default() }).await?;
    world.apply(&world.config(false)).await?;
    Ok(world)
}

/// Only the last look counts: one that is clean earlier would not show that things stay so.
async fn settle(fleet: &Fleet<'_>, provider: &Provider<'_>, limit: Duration) -> Result<Findings> {
    let start = Instant::now();
    let mut waited = PROGRESS;
    loop {
        sleep_until(start + waited).await;
        provider.check_alive()?;
        let findings = audit::take(fleet).await?;
        if waited >= limit {
            return Ok(findings);
        }
        println!("{:>5}s  {findings}", waited.as_secs());
        waited += PROGRESS;
    }
}

async fn empty(fleet: &mut Fleet<'_>, provider: &Provider<'_>, limit: Duration) -> Result<Findings> {
    for member in &mut fleet.members {
        member.delete().await?;
    }
    let deadline = Instant::now() + limit;
    loop {
        sleep(Duration::from_secs(2)).await;
        provider.check_alive()?;
        let findings = audit::take(fleet).await?;
        if findings.is_clean() || Instant::now() >= deadline {
            return Ok(findings);
        }
    }
}
