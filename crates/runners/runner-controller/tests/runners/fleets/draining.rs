//! Pods are told to stop even while the CI server refuses requests or hangs.

use std::time::Duration;

use anyhow::{Result, ensure};
use longeron_testkit::{Process, consistently, eventually, eventually_within, that};
use serde_json::{Value, json};
use sim_gitlab::Fault;

use super::support::{DEPLOYMENT, Fleet, GitHub, GitLab, LONG, QUIET, running_image, until};
use crate::{stack::Stack, team::Team};

/// Shorter than a request's timeout, so that a controller that waits for a hanging request fails the test.
const BEFORE_A_TIMEOUT: Duration = Duration::from_secs(15);

fn removal() -> Fault {
    Fault::on("DELETE", "/api/v4/runners/managers")
}

/// Waits until this many pods have not been told to stop.
async fn left_running(fleet: &Fleet<'_>, count: usize) -> Result<()> {
    eventually_within(BEFORE_A_TIMEOUT, &format!("{count} pods are left running"), async || {
        let left = fleet.pods().await?.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()).count();
        ensure!(left == count, "{left} are");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_fleet_of_50_stops_while_gitlab_refuses_to_remove_records() -> Result<()> {
    // With the default backoff, the clean-up is not given up during the test.
    let stack = &Stack::without_controllers().await?;
    let shortened = stack.composites.command();
    let mut command = std::process::Command::new(shortened.get_program());
    command.env_clear().envs(shortened.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.arg("--metrics-bind-address=0");
    let _process = Process::spawn(command)?;
    let site = GitLab::of(stack, Team::new(stack).await?)?;
    stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 3})).await?;
    fleet.running(3).await?;
    site.kubelet.schedule(false);
    fleet.edit(json!({"replicas": 50})).await?;
    left_running(&fleet, 50).await?;

    site.team.gitlab.inject(removal().reply(503, ""));
    stack.remove(&fleet.object).await?;
    left_running(&fleet, 0).await?;
    fleet.says("Synced", "False", "cannot remove a manager's record").await?;
    fleet.says("Ready", "False", "50 pods' records").await?;
    site.team.gitlab.clear_faults();
    fleet.gone().await?;
    that(site.managers().is_empty())
}

#[tokio::test]
async fn a_scale_down_a_rollout_and_a_deletion_go_on_while_gitlab_hangs() -> Result<()> {
    let site = GitLab::start().await?;
    site.kubelet.schedule(false);
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 15})).await?;
    left_running(&fleet, 15).await?;
    site.team.gitlab.inject(removal().hang());
    fleet.edit(json!({"replicas": 2})).await?;
    left_running(&fleet, 2).await?;

    site.kubelet.schedule(true);
    fleet.edit(json!({"template": running_image("next")})).await?;
    eventually_within(BEFORE_A_TIMEOUT, "only the new pods are left", async || {
        let pods = fleet.pods().await?;
        that(pods.len() == 2 && pods.iter().all(|it| it["spec"]["containers"][0]["image"] == "next"))
    })
    .await?;

    site.team.gitlab.inject(Fault::on("GET", "/api/v4/runners/*/managers").hang());
    fleet.edit(json!({"replicas": 1})).await?;
    left_running(&fleet, 1).await?;
    // The controller now waits for the list that would show the new pod's agent.
    fleet.edit(json!({"replicas": 2})).await?;
    let is_ready = |pod: &&Value| pod["status"]["conditions"][0]["status"] == "True";
    eventually("it is Ready", async || that(fleet.pods().await?.iter().filter(is_ready).count() == 2)).await?;
    site.stack.remove(&fleet.object).await?;
    left_running(&fleet, 0).await
}

#[tokio::test]
async fn runners_that_github_will_not_remove_keep_their_pods_and_hold_up_no_others() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 1})).await?;
    fleet.running(1).await?;
    site.start_job(LONG).await?;
    site.kubelet.schedule(false);
    fleet.edit(json!({"replicas": 15})).await?;
    left_running(&fleet, 15).await?;
    // Replicas are listed by name. The removal of the first eleven fails, and the very first is busy.
    let mut runners = site.sim.runners();
    runners.sort_by_key(|it| it.name.rsplit_once('-').map(|(replica, _)| replica.to_owned()));
    for runner in &runners[..11] {
        site.sim.fail("DELETE", &format!("/agents/{}$", runner.id), 500);
    }
    site.stack.remove(&fleet.object).await?;
    left_running(&fleet, 11).await?;
    site.sim.clear_faults();
    until("only the busy runner is left", || site.sim.runners().len() == 1).await?;
    left_running(&fleet, 1).await?;
    consistently(QUIET / 2, "it keeps its job", async || that(site.count(sim_github::JobState::Running) == 1)).await
}
