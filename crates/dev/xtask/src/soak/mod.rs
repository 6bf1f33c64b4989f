//! `make soak`: runs the real provider through minutes of edits, faults and kills, then counts what went wrong.

mod audit;
mod chaos;
mod edits;
mod faults;
mod provider;
mod report;
mod workload;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use longeron_tests::{Installation, World};
use sim_gitlab::{Config, Profile};
use tokio::time::{Instant, sleep, sleep_until};

use crate::soak::{
    audit::Findings,
    chaos::{PROGRESS, TOKEN_LIFETIME},
    provider::Provider,
    report::Report,
    workload::Workload,
};

/// The provider promises to recover within a minute, plus any replica lag. Every short-lived token from the chaos
/// expires within this time, so the audit also catches a provider that has stopped renewing.
const SETTLE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(crate) struct Arguments {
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

pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let Arguments { runners, duration, gitlab, log, .. } = arguments;
    println!("Soak: {runners} runners on GitLab {gitlab}, {duration}s of chaos, seed {seed}.");
    println!("The provider's log is {}", log.display());
    soak(arguments, seed)
        .await
        .with_context(|| format!("seed {seed}, with the provider's log in {}", log.display()))?;
    println!("\nPASSED (seed {seed})");
    Ok(())
}

async fn soak(arguments: &Arguments, seed: u64) -> Result<()> {
    ensure!(!arguments.gitlab.fine_grained, "with a fine-grained token, a runner deleted in GitLab needs a person");
    let log = provider::create_log(&arguments.log)?;
    let world = world(&arguments.gitlab).await?;
    let grace = arguments.gitlab.replica_lag.unwrap_or_default() + Duration::from_secs(2);
    // The provider may wait out the lag three times: to rule out an interrupted create, to observe the next create, and
    // to confirm that a token was changed.
    let limit = SETTLE + 3 * arguments.gitlab.replica_lag.unwrap_or_default();
    let mut workload = Workload::apply(&world, arguments.runners.into()).await?;
    let mut provider = Provider::start(&world.provider, grace, log)?;
    let mut report = Report::default();

    println!("\n== Chaos, with tokens that last {TOKEN_LIFETIME:?}");
    let duration = Duration::from_secs(arguments.duration.into());
    report.chaos(&chaos::run(&mut workload, &mut provider, duration, seed).await?);

    println!("\n== {limit:?} to settle");
    report.findings("after settling", &settle(&workload, &provider, limit).await?);
    let shown = audit::shown_in_cluster(&workload).await?;

    println!("\n== Delete everything, within {limit:?}");
    report.findings("after deleting", &delete_all(&mut workload, &provider, limit).await?);

    println!("\n== What the provider said");
    provider.kill()?;
    report.output(&std::fs::read_to_string(&arguments.log)?, &shown);
    report.ensure_passed()
}

/// A cluster with all six kinds, and a GitLab.
async fn world(profile: &Profile) -> Result<World> {
    let installation = Installation::without_crds().await?;
    installation.install_crds().await?;
    let world = World::with(installation, Config { profile: profile.clone(), ..Config::default() }).await?;
    world.apply(&world.config(false)).await?;
    Ok(world)
}

/// Audits until `limit`, and returns the last audit. An earlier clean audit would not show that the state is stable.
async fn settle(workload: &Workload<'_>, provider: &Provider<'_>, limit: Duration) -> Result<Findings> {
    let start = Instant::now();
    let mut waited = PROGRESS;
    loop {
        sleep_until(start + waited).await;
        provider.check_alive()?;
        let findings = audit::take(workload).await?;
        if waited >= limit {
            return Ok(findings);
        }
        println!("{:>5}s  {findings}", waited.as_secs());
        waited += PROGRESS;
    }
}

async fn delete_all(workload: &mut Workload<'_>, provider: &Provider<'_>, limit: Duration) -> Result<Findings> {
    for slot in &mut workload.slots {
        slot.delete().await?;
    }
    let deadline = Instant::now() + limit;
    loop {
        sleep(Duration::from_secs(2)).await;
        provider.check_alive()?;
        let findings = audit::take(workload).await?;
        if findings.is_clean() || Instant::now() >= deadline {
            return Ok(findings);
        }
    }
}
