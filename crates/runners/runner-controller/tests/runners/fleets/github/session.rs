//! The listener.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, that};
use serde_json::json;
use sim_github::JobState;

use crate::fleets::support::{AUTOSCALED, GitHub, QUIET, SHORT, names, secret, until};

/// ARC 10, 17
#[tokio::test]
async fn while_it_is_down_the_fleet_is_pending_and_keeps_its_size() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    site.kubelet.schedule(false);
    let (set, session) = (site.only_set()?.id, site.session());
    let job = site.sim.add_job(set, SHORT);
    fleet.shows("/replicas", 1).await?;
    site.sim.fail("POST", "/sessions", 503);
    site.sim.end_session(set);
    fleet.pending("cannot open the message session").await?;
    site.sim.end_job(job, JobState::Canceled);
    consistently(QUIET, "it stays so", async || {
        let status = fleet.get().await?["status"].take();
        that(status["phase"] == "Pending" && status["replicas"] == 1 && status["queuedJobs"].is_null())
    })
    .await?;
    site.sim.clear_faults();
    fleet.running(0).await?;
    that(site.session().is_some() && site.session() != session && site.sim.runners().is_empty())
}

#[tokio::test]
async fn it_acknowledges_only_what_it_has_acquired() -> Result<()> {
    let site = GitHub::start().await?;
    site.fleet(AUTOSCALED, json!({})).await?.running(0).await?;
    site.sim.fail("POST", "acquirejobs", 503);
    site.sim.add_job(site.only_set()?.id, SHORT);
    let count = |method: &str, text: &str| {
        site.sim.requests().iter().filter(|it| it.method == method && it.path.contains(text)).count()
    };
    until("it has tried twice", || count("POST", "acquirejobs") >= 2).await?;
    ensure!(count("DELETE", "/queue/") == 0, "it acknowledged first");
    site.sim.clear_faults();
    until("the job passes", || site.count(JobState::Succeeded) == 1).await
}

#[tokio::test]
async fn expired_tokens_are_renewed_within_the_session() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    let before = fleet.running(0).await?["status"]["listener"].take();
    site.sim.expire_tokens();
    site.start_job(SHORT).await?;
    ensure!(site.sim.requests().iter().any(|it| it.method == "PATCH" && it.path.contains("/sessions/")));
    that(fleet.running(0).await?["status"]["listener"] == before)
}

#[tokio::test]
async fn a_session_that_someone_else_holds_is_reported_and_waited_for() -> Result<()> {
    let site = GitHub::start().await?;
    // The fleet never learns of the first session, so it takes that session for another controller's.
    site.sim.commit_then_fail("POST", "/sessions", 504);
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    until("there is a session", || site.session().is_some()).await?;
    site.sim.clear_faults();
    fleet.pending("another listener holds the scale set's session").await?;
    site.sim.configure(|it| it.session_lingers = SHORT);
    fleet.running(0).await?;
    site.start_job(SHORT).await.map(drop)
}

/// ARC 18
#[tokio::test]
async fn other_credentials_restart_it_keep_the_pods_and_move_the_finalizer() -> Result<()> {
    let site = GitHub::start().await?;
    let (stack, fleet) = (site.stack, site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?);
    let (mut listener, pods) = (fleet.running(1).await?["status"]["listener"].take(), names(&fleet.pods().await?));
    let other = || secret(&site.namespace, "other", json!({"github_token": site.sim.add_token()}));
    // First another Secret, and then another token in it.
    for _ in 0..2 {
        stack.apply(&other()).await?;
        fleet.edit(json!({"github": {"credentialsSecretRef": {"name": "other"}}})).await?;
        until("there is another session", || site.session().is_some_and(|id| listener["sessionId"] != id)).await?;
        fleet.shows("/listener/sessionId", site.session()).await?;
        let restarted = fleet.running(1).await?["status"]["listener"].take();
        ensure!(restarted["startedAt"] != listener["startedAt"] && names(&fleet.pods().await?) == pods);
        listener = restarted;
    }
    let is_held = async |name| {
        anyhow::Ok(stack.get(&secret(&site.namespace, name, json!({}))).await?["metadata"]["finalizers"].is_array())
    };
    that(is_held("other").await? && !is_held("github").await?)
}
