//! A `RunnerDeployment` that is resized, rolled, given new tokens and deleted.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::json;
use sim_gitlab::{Fault, JobState, PROJECT_ID};

use crate::{
    fleets::support::{DEPLOYMENT, Fleet, GitLab, LONG, QUIET, SHORT, names, running_image, until},
    objects::name,
    pool::Pool,
    stack::{POOLS, Stack},
    team::Team,
};

/// ARC 7, 32
#[tokio::test]
async fn replicas_default_to_one_and_resize_in_place_with_the_idle_going_first() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    let (revision, first) = (fleet.running(1).await?["status"]["revision"].take(), names(&fleet.pods().await?));
    // The oldest pod, which would otherwise be the first to go.
    let (_, busy) = site.start_job(LONG).await?;
    let mut scale = site.stack.cluster.kubectl();
    scale.args(["scale", "--replicas=3", "runnerdeployment/ci", "-n", fleet.namespace()]);
    ensure!(tokio::process::Command::from(scale).status().await?.success(), "there is no scale subresource");
    ensure!(fleet.running(3).await?["status"]["revision"] == revision && site.managers().len() == 3);

    fleet.edit(json!({"replicas": 1})).await?;
    fleet.running(1).await?;
    fleet.check_quiet().await?;
    ensure!(names(&fleet.pods().await?) == first && site.managers() == [busy] && site.count(JobState::Running) == 1);
    Ok(())
}

/// ARC 31, 33, 34, 35
#[tokio::test]
async fn old_pods_serve_until_gitlab_has_seen_all_the_new_and_then_drain() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 2})).await?;
    fleet.running(2).await?;
    let (job, _) = site.start_job(LONG).await?;
    // The new pods become Ready, but their polls do not get through.
    site.team.gitlab.inject(Fault::on("POST", "/api/v4/jobs/request").reply(502, ""));
    fleet.edit(json!({"template": running_image("next")})).await?;
    fleet.pending("0 of 2 pods are up to date").await?;
    let is_surging = async || {
        that(fleet.pods().await?.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()).count() == 4)
    };
    eventually("there are two revisions", is_surging).await?;
    consistently(QUIET, "the old pods stay", is_surging).await?;

    site.team.gitlab.clear_faults();
    fleet.event("RevisionRetired").await?;
    fleet.shows("/drainingReplicas", 1).await?;
    consistently(QUIET / 2, "the job goes on", async || {
        that(site.count(JobState::Running) == 1 && fleet.pods().await?.len() == 3)
    })
    .await?;
    site.team.gitlab.cancel_job(job);
    fleet.running(2).await?;
    ensure!(site.managers().len() == 2 && site.count(JobState::Failed) == 0);
    Ok(())
}

#[tokio::test]
async fn a_revision_that_never_starts_leaves_the_old_one_serving_even_through_a_rotation() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;
    let (old, agent) = (names(&fleet.pods().await?), site.managers());
    fleet.edit(json!({"template": running_image("unpullable")})).await?;
    fleet.pending("cannot pull the image unpullable").await?;
    fleet.says("Available", "True", "").await?;
    site.rotate().await?;
    ensure!([site.start_job(SHORT).await?.1] == *agent, "another agent took the job");

    fleet
        .edit(json!({
            "template": {"spec": {"containers": [{"name": "runner", "image": "x", "imagePulPolicy": "Always"}]}},
        }))
        .await?;
    fleet.pending("imagePulPolicy").await?;
    fleet.edit(json!({"template": null})).await?;
    fleet.running(1).await?;
    ensure!(names(&fleet.pods().await?) == old, "going back replaced the pod that was serving");
    Ok(())
}

#[tokio::test]
async fn a_new_token_and_a_new_runner_reach_the_pods_and_fail_no_job() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 2})).await?;
    fleet.running(2).await?;
    site.start_job(QUIET).await?;
    site.rotate().await?;
    site.start_job(SHORT).await?;
    until("both jobs pass", || site.count(JobState::Success) == 2).await?;
    fleet.running(2).await?;
    ensure!(site.managers().len() == 2, "the records are {:?}", site.managers());

    site.team.gitlab.delete_runner(site.team.only_runner()?.id);
    site.stack.annotate(&site.runner("Project", "build"), "crossplane.io/reconcile-requested-at", Some("now")).await?;
    site.start_job(SHORT).await?;
    fleet.shows("/runnerId", site.team.only_runner()?.id).await?;
    fleet.running(2).await.map(drop)
}

#[tokio::test]
async fn a_fleet_whose_runner_is_paused_keeps_its_pods_and_is_not_running() -> Result<()> {
    let site = GitLab::start().await?;
    let (fleet, runner) = (site.fleet(DEPLOYMENT, json!({})).await?, site.runner("Project", "build"));
    fleet.running(1).await?;
    let pods = names(&fleet.pods().await?);
    site.stack.patch(&runner, json!({"spec": {"forProvider": {"paused": true}}})).await?;
    fleet.pending("RunnerPaused").await?;
    site.stack.patch(&runner, json!({"spec": {"forProvider": {"paused": false}}})).await?;
    fleet.running(1).await?;
    that(names(&fleet.pods().await?) == pods)
}

#[tokio::test]
async fn a_fleet_waits_for_its_runner_and_deletion_drains_even_if_that_went_first() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"gitlab": {"runnerRef": {"scope": "Instance", "name": "all"}}})).await?;
    fleet.pending("there is no Runner all").await?;
    let runner = site.runner("Instance", "all");
    site.stack.apply(&runner).await?;
    fleet.running(1).await?;
    let (job, _) = site.start_job(LONG).await?;
    site.stack.delete(&runner).await?;
    fleet.pending("there is no Runner all").await?;

    site.stack.remove(&fleet.object).await?;
    fleet.shows("/phase", "Terminating").await?;
    consistently(QUIET / 2, "the busy pod keeps its Role", async || that(fleet.children().await?.len() == 5)).await?;
    site.team.gitlab.cancel_job(job);
    fleet.gone().await?;
    that(site.count(JobState::Failed) == 0)
}

#[tokio::test]
async fn one_claim_gives_working_ci_and_keeps_it_while_the_project_changes() -> Result<()> {
    let stack = Stack::shared().await?;
    let site = GitLab::of(stack, Team::new(stack).await?)?;
    let pool = Pool::new(stack, &site.team, "ci");
    pool.apply(json!({"projectId": PROJECT_ID, "replicas": 2})).await?;
    stack.condition(&pool.claim, "PodsReady", "True", "").await?;
    stack.condition(&pool.claim, "Ready", "True", "").await?;
    site.start_job(SHORT).await?;
    let fleets = stack.cluster.list(POOLS, DEPLOYMENT, Some(&site.team.namespace)).await?;
    let fleet = Fleet::new(stack, &site.team.namespace, DEPLOYMENT, fleets.first().map_or("", name));

    site.kubelet.schedule(false);
    let other = site.team.gitlab.add_project("acme/other");
    pool.apply(json!({"projectId": other, "replicas": 2})).await?;
    fleet.pending("RollingOut").await?;
    consistently(QUIET / 2, "the old pods count", async || {
        that(fleet.get().await?["status"]["availableReplicas"] == 2)
    })
    .await?;
    site.start_job(SHORT).await?;
    site.kubelet.schedule(true);
    until("the old runner goes", || site.team.only_runner().is_ok_and(|it| it.managers.len() == 2)).await?;

    pool.apply(json!({"projectId": other})).await?;
    fleet.gone().await?;
    pool.ready().await.map(drop)
}
