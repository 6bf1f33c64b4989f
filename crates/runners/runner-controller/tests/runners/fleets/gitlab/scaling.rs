//! An `AutoscalingRunnerSet` on GitLab.

use anyhow::{Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::json;
use sim_gitlab::{Config, Fault, GROUP_ID, JobState, Owner, PROJECT_ID, Role, Scope, Sim};

use crate::{
    fleets::support::{AUTOSCALED, Fleet, GitLab, LONG, QUIET, SHORT, names, running_image, secret, until},
    stack::Stack,
    team::Team,
};

#[tokio::test]
async fn a_burst_gets_a_pod_for_each_job_and_then_falls_to_the_minimum() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1, "maxRunners": 200})).await?;
    fleet.running(1).await?;
    fleet.check_quiet().await?;
    site.kubelet.schedule(false);
    (0..100).for_each(|_| _ = site.team.gitlab.add_job(PROJECT_ID, &[], SHORT));
    until("the pods are created", || site.kubelet.seen().0 >= 100).await?;
    consistently(QUIET, "pods that are slow to start are kept", async || that(fleet.pods().await?.len() >= 99)).await?;
    site.kubelet.schedule(true);
    until("every job passes", || site.count(JobState::Success) == 100).await?;
    fleet.running(1).await?;
    let (created, peak) = site.kubelet.seen();
    ensure!(peak <= 101 && created <= 103, "{created} pods were created, {peak} at once");
    fleet.delete().await?;
    that(site.managers().is_empty())
}

#[tokio::test]
async fn a_rollout_and_a_rotation_replace_the_idle_now_and_the_busy_later_within_the_maximum() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 2, "maxRunners": 2})).await?;
    fleet.running(2).await?;
    let (job, _) = site.start_job(LONG).await?;
    fleet.shows("/busyReplicas", 1).await?;
    fleet.edit(json!({"template": running_image("next")})).await?;
    fleet.event("RevisionRetired").await?;
    site.start_job(SHORT).await?;
    until("it passes", || site.count(JobState::Success) == 1).await?;
    ensure!(site.kubelet.seen().1 == 2, "the maximum was exceeded");

    // An idle agent with a dead token takes minutes to go, and must not keep its successor waiting.
    site.rotate().await?;
    site.start_job(SHORT).await?;
    let is_draining = |pod: &serde_json::Value| !pod["metadata"]["deletionTimestamp"].is_null();
    let old = fleet
        .pods()
        .await?
        .into_iter()
        .filter(|pod| pod["spec"]["containers"][0]["image"] != "next" && !is_draining(pod));
    ensure!(old.count() == 1 && site.count(JobState::Failed) == 0, "the busy pod was not left alone");
    site.team.gitlab.cancel_job(job);
    fleet.shows("/updatedReplicas", 2).await
}

#[tokio::test]
async fn a_failed_poll_keeps_the_size() -> Result<()> {
    let site = GitLab::start().await?;
    let (sim, fleet) = (&site.team.gitlab, site.fleet(AUTOSCALED, json!({})).await?);
    site.kubelet.schedule(false);
    let jobs = [(); 3].map(|()| sim.add_job(PROJECT_ID, &[], SHORT));
    fleet.shows("/replicas", 3).await?;
    let pods = names(&fleet.pods().await?);
    sim.inject(Fault::on("GET", "/api/v4/runners/*/managers").reply(503, ""));
    fleet.says("Listening", "False", "503").await?;
    fleet.pending("503").await?;
    jobs.into_iter().for_each(|job| sim.cancel_job(job));
    consistently(QUIET, "the pods stay", async || that(names(&fleet.pods().await?) == pods)).await?;
    sim.clear_faults();
    fleet.running(0).await.map(drop)
}

/// Two jobs suit the runner, whose tags are `a` and `b`, and each wider scope has one more.
async fn demand(
    scope: &str,
    hobble: impl AsyncFn(&GitLab<'_>) -> Result<()>,
) -> Result<(GitLab<'static>, Fleet<'static>)> {
    let stack = Stack::shared().await?;
    let site = GitLab::of(stack, Team::new(stack).await?)?;
    let (sim, mut runner): (&Sim, _) = (&site.team.gitlab, site.runner(scope, "build"));
    (runner["spec"]["forProvider"]["tagList"], runner["spec"]["forProvider"]["runUntagged"]) =
        (json!(["a", "b"]), json!(false));
    site.kubelet.schedule(false);
    stack.apply(&runner).await?;
    stack.condition(&runner, "Ready", "True", "").await?;
    hobble(&site).await?;
    for tags in [&["a"][..], &["b", "a"], &["a", "c"], &[]] {
        sim.add_job(PROJECT_ID, tags, SHORT);
    }
    for path in ["acme/sub/lib", "other/app"] {
        sim.add_job(sim.add_project(path), &["a"], SHORT);
    }
    let fleet = site.fleet(AUTOSCALED, json!({"gitlab": {"runnerRef": {"scope": scope, "name": "build"}}})).await?;
    Ok((site, fleet))
}

#[tokio::test]
async fn demand_is_the_jobs_that_the_runner_could_take_in_each_scope_with_or_without_graphql_s_help() -> Result<()> {
    for (scope, count) in [("Project", 2), ("Group", 3), ("Instance", 4)] {
        for is_helped in [true, false] {
            let (site, fleet) = demand(scope, async |site| {
                site.team.gitlab.set_job_matching(is_helped);
                Ok(())
            })
            .await?;
            fleet.shows("/queuedJobs", count).await?;
            fleet.shows("/replicas", count).await?;
            let used_rest = site.team.gitlab.requests().iter().any(|it| it.path.ends_with("/jobs"));
            ensure!(used_rest == (!is_helped && scope != "Instance"), "{scope}");
            site.team.gitlab.edit_runner(site.team.only_runner()?.id, |runner| runner.paused = true);
            fleet.shows("/queuedJobs", 0).await?;
            fleet.delete().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_credential_that_graphql_shows_nothing_is_not_told_that_there_are_no_jobs() -> Result<()> {
    let demote = async |site: &GitLab<'_>| {
        let (sim, runner) = (&site.team.gitlab, site.runner("Group", "build"));
        let user = sim.add_user("maintainer");
        sim.grant(user, Owner::Group(GROUP_ID), Role::Maintainer);
        let (config, token) = (site.team.config("default"), sim.add_token(user, &[Scope::ReadApi]));
        if site.stack.find(&runner).await?.is_some() {
            site.stack.annotate(&runner, "crossplane.io/paused", Some("true")).await?;
        }
        site.stack.apply(&secret(&site.team.namespace, "reader", json!({"token": token}))).await?;
        site.stack.patch(&config, json!({"spec": {"credentials": {"secretRef": {"name": "reader"}}}})).await
    };
    let (_site, fleet) = demand("Group", demote).await?;
    fleet.shows("/queuedJobs", 3).await?;
    fleet.delete().await?;
    let (_site, fleet) = demand("Instance", demote).await?;
    fleet.says("Listening", "False", "only for an administrator").await?;
    fleet.delete().await
}

#[tokio::test]
async fn failing_pods_back_off_and_recover_unaided() -> Result<()> {
    let site = GitLab::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1, "template": running_image("exit-1")})).await?;
    fleet.pending("exited with code 1").await?;
    until("it is tried again", || site.kubelet.seen().0 >= 4).await?;
    // The next waits are 1.6 and 3.2 seconds.
    consistently(QUIET, "it backs off", async || that(site.kubelet.seen().0 <= 5)).await?;
    site.kubelet.mend();
    eventually("it recovers", async || fleet.check_running(1).await).await.map(drop)
}

#[tokio::test]
async fn on_gitlab_17_autoscaling_says_that_it_needs_a_newer_one_and_a_deployment_runs_jobs() -> Result<()> {
    let stack = Stack::shared().await?;
    let gitlab = Sim::start_with(Config { profile: "17.1".parse()?, ..Config::default() }).await?;
    let team = Team { gitlab, ..Team::without_config(stack).await? };
    stack.apply(&team.config("default")).await?;
    let site = GitLab::of(stack, team)?;
    stack.apply(&site.runner("Project", "build")).await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 0, "maxRunners": 2})).await?;
    eventually("a condition says so", async || {
        let conditions = fleet.get().await?["status"]["conditions"].to_string();
        ensure!(conditions.contains("upgrade it to 18.3"), "{conditions}");
        Ok(())
    })
    .await?;
    fleet.delete().await?;

    let fleet = site.fleet("RunnerDeployment", json!({"replicas": 1})).await?;
    site.team.gitlab.add_job(PROJECT_ID, &[], SHORT);
    until("the job passes", || site.count(JobState::Success) == 1).await?;
    fleet.delete().await?;
    that(site.managers().is_empty())
}
