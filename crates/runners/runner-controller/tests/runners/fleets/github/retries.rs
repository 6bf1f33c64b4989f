//! Requests that GitHub refuses for a moment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, that};
use serde_json::json;
use sim_github::JobState;

use crate::fleets::support::{AUTOSCALED, DEPLOYMENT, GitHub, QUIET, SHORT, until};

fn count(site: &GitHub<'_>, method: &str, end: &str) -> usize {
    site.sim.requests().iter().filter(|it| it.method == method && it.path.ends_with(end)).count()
}

#[tokio::test]
async fn brief_failures_fail_no_reconcile_and_end_no_session() -> Result<()> {
    let site = GitHub::start().await?;
    for (method, path, status) in [
        ("POST", "registration-token", 502),
        ("POST", "runner-registration", 401),
        ("POST", "runner-registration", 403),
        ("GET", "runnerscalesets", 500),
        ("POST", "runnerscalesets$", 429),
        ("POST", "/sessions", 429),
        ("GET", "/queue/", 503),
        ("POST", "acquirejobs", 503),
        ("DELETE", "/queue/", 502),
        ("POST", "generatejitconfig", 503),
        ("GET", "/agents", 504),
    ] {
        site.sim.fail_times(2, method, path, status);
    }
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    let session = site.session();
    site.start_job(SHORT).await?;
    until("the job passes", || site.count(JobState::Succeeded) == 1).await?;
    fleet.running(0).await?;
    let events = fleet.events().await?;
    ensure!(events.iter().all(|it| it["type"] == "Normal"), "it has the Events {}", json!(events));
    that(site.session() == session && count(&site, "POST", "registration-token") == 3)
}

#[tokio::test]
async fn a_short_retry_after_is_waited_for_and_a_long_one_is_reported() -> Result<()> {
    let (site, began) = (GitHub::start().await?, Instant::now());
    site.sim.throttle("POST", "registration-token", 503, 2);
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    until("it asks again", || count(&site, "POST", "registration-token") == 2).await?;
    ensure!(began.elapsed() >= Duration::from_secs(2), "it asked too soon");
    fleet.running(0).await?;
    ensure!(fleet.events().await?.iter().all(|it| it["type"] == "Normal"), "a reconcile failed");

    site.sim.throttle("POST", "generatejitconfig", 429, 600);
    fleet.edit(json!({"minRunners": 1})).await?;
    fleet.says("Synced", "False", "rate limit").await?;
    consistently(QUIET / 2, "it asks no more", async || that(count(&site, "POST", "generatejitconfig") == 1)).await
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_makes_nothing_twice() -> Result<()> {
    let site = GitHub::start().await?;
    site.sim.commit_then_fail("POST", "runnerscalesets$", 502);
    site.sim.commit_then_fail("POST", "generatejitconfig", 502);
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 1})).await?;
    until("a registration is repeated", || count(&site, "POST", "generatejitconfig") >= 2).await?;
    site.sim.clear_faults();
    fleet.running(1).await?;
    that(count(&site, "POST", "runnerscalesets") == 1 && site.sim.runners().len() == 1)
}
