//! Pods that follow GitHub's demand.

use anyhow::{Context, Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::{Value, json};
use sim_github::JobState;

use crate::{
    fleets::support::{AUTOSCALED, DEPLOYMENT, GitHub, LONG, QUIET, SHORT, names, running_image, until},
    objects::name,
};

#[tokio::test]
async fn a_burst_gets_exactly_one_pod_and_one_config_for_each_job() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({})).await?;
    fleet.running(0).await?;
    site.kubelet.schedule(false);
    let set = site.only_set()?.id;
    (0..100).for_each(|_| _ = site.sim.add_job(set, SHORT));
    fleet.shows("/replicas", 100).await?;
    consistently(QUIET, "pods that are slow to start are kept", async || that(site.sim.runners().len() == 100)).await?;
    site.kubelet.schedule(true);
    until("every job passes", || site.count(JobState::Succeeded) == 100).await?;
    fleet.running(0).await?;
    ensure!(
        site.kubelet.seen() == (100, 100),
        "these many pods were created, and existed at once: {:?}",
        site.kubelet.seen()
    );
    that(site.sim.runners().is_empty() && fleet.children_of("Secret").await?.is_empty())
}

/// ARC 9, 11, 12
#[tokio::test]
async fn edits_keep_the_listener_and_a_rollout_spares_the_busy_within_the_maximum() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1, "maxRunners": 5})).await?;
    let (before, job) = (fleet.running(1).await?["status"].take(), site.start_job(LONG).await?);
    site.stack.patch(&fleet.object, json!({"metadata": {"labels": {"team": "a"}}, "spec": {"maxRunners": 2}})).await?;
    until("GitHub has the new limit", || {
        site.only_set().is_ok_and(|set| set.session.is_some_and(|it| it.capacity == Some(2)))
    })
    .await?;
    ensure!(fleet.running(2).await?["status"]["revision"] == before["revision"]);

    fleet.edit(json!({"template": running_image("next")})).await?;
    fleet.event("RevisionRetired").await?;
    (0..3).for_each(|_| _ = site.only_set().map(|set| site.sim.add_job(set.id, SHORT)));
    until("it goes on taking jobs", || site.count(JobState::Succeeded) == 3).await?;
    ensure!(site.count(JobState::Running) == 1 && site.kubelet.seen().1 == 2);
    site.sim.end_job(job, JobState::Succeeded);
    let after = fleet.running(1).await?["status"].take();
    that(
        after["revision"] != before["revision"]
            && after["listener"] == before["listener"]
            && site.count(JobState::Canceled) == 0,
    )
}

#[tokio::test]
async fn a_pod_that_only_github_knows_to_be_busy_is_not_deleted() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"replicas": 1})).await?;
    fleet.running(1).await?;
    site.kubelet.schedule(false);
    fleet.edit(json!({"replicas": 2})).await?;
    let jobs = [(); 2].map(|()| site.only_set().map(|set| site.sim.add_job(set.id, LONG)).unwrap_or_default());
    fleet.shows("/queuedJobs", 1).await?;
    site.sim.fail("GET", "/queue/", 503);
    site.sim.end_session(site.only_set()?.id);
    fleet.pending("503").await?;
    site.kubelet.schedule(true);
    until("both have a job", || site.count(JobState::Running) == 2).await?;

    fleet.edit(json!({"replicas": 0})).await?;
    fleet.shows("/drainingReplicas", 2).await?;
    consistently(QUIET, "both pods stay", async || {
        that(fleet.pods().await?.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count() == 2)
    })
    .await?;
    site.sim.clear_faults();
    jobs.into_iter().for_each(|job| site.sim.end_job(job, JobState::Succeeded));
    fleet.running(0).await?;
    that(site.count(JobState::Canceled) == 0)
}

#[tokio::test]
async fn a_deployment_replaces_each_pod_after_its_job_and_docker_is_opt_in() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;
    let pod = fleet.first("Pod").await?;
    ensure!(pod["spec"]["initContainers"].is_null() && pod["spec"]["restartPolicy"] == "Never");
    ensure!(pod["spec"]["containers"][0]["image"].as_str().is_some_and(|it| it.contains("actions-runner:latest")));
    for _ in 0..2 {
        site.start_job(SHORT).await?;
    }
    until("both pass", || site.count(JobState::Succeeded) == 2).await?;
    fleet.edit(json!({"docker": true, "template": running_image("mirror")})).await?;
    fleet.running(1).await?;
    let sidecars = fleet.first("Pod").await?["spec"]["initContainers"].take();
    let daemon = &sidecars[1];
    ensure!(sidecars[0]["image"] == "mirror");
    that(
        daemon["securityContext"]["privileged"] == true
            && daemon["restartPolicy"] == "Always"
            && site.sim.runners().len() == 1,
    )
}

#[tokio::test]
async fn a_deployment_s_old_pods_are_replaced_after_their_jobs_while_no_new_one_starts() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    fleet.running(1).await?;
    for (image, why) in [("unpullable", "cannot pull the image"), ("exit-1", "exited with code 1")] {
        fleet.edit(json!({"template": running_image(image)})).await?;
        fleet.pending(why).await?;
        for _ in 0..2 {
            site.start_job(SHORT).await?;
        }
    }
    until("they all pass", || site.count(JobState::Succeeded) == 4).await?;
    // As when its node is drained.
    let (copy, runner) = eventually("an idle copy has taken over", async || {
        let (pods, runners) = (fleet.pods().await?, site.sim.runners());
        let works =
            |pod: &Value| pod["status"]["phase"] == "Running" && pod["spec"]["containers"][0]["image"] != "exit-1";
        let copy = pods.into_iter().find(works).context("no pod works")?;
        let runner = runners.iter().find(|it| it.name.starts_with(name(&copy)) && it.job.is_none());
        Ok((copy, runner.context("it has done its job")?.id))
    })
    .await?;
    site.stack.remove(&copy).await?;
    until("its runner is removed", || site.sim.runners().iter().all(|it| it.id != runner)).await?;
    site.start_job(SHORT).await?;
    until("that passes too", || site.count(JobState::Succeeded) == 5).await?;
    fleet.edit(json!({"template": running_image("mended")})).await?;
    fleet.running(1).await?;
    that(site.sim.runners().len() == 1 && fleet.children_of("Secret").await?.len() == 1)
}

#[tokio::test]
async fn a_runner_that_exits_with_no_job_backs_off_and_an_outdated_one_stops_its_revision() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1, "template": running_image("exit-0")})).await?;
    fleet.pending("exited without running a job").await?;
    fleet.edit(json!({"template": running_image("exit-7")})).await?;
    fleet.pending("GitHub no longer accepts").await?;
    eventually("only that pod is left", async || that(fleet.children_of("Secret").await?.len() == 1)).await?;
    let pods = names(&fleet.pods().await?);
    site.sim.add_job(site.only_set()?.id, SHORT);
    consistently(QUIET, "no other is tried", async || that(names(&fleet.pods().await?) == pods)).await?;
    fleet.edit(json!({"template": null})).await?;
    until("the job passes", || site.count(JobState::Succeeded) == 1).await?;
    fleet.running(1).await?;
    that(site.sim.runners().len() == 1)
}

#[tokio::test]
async fn a_pod_that_is_refused_costs_one_registration_however_often_it_is_tried() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(DEPLOYMENT, json!({"template": {"spec": {"priorityClassName": site.namespace}}})).await?;
    fleet.pending("no PriorityClass").await?;
    let registrations = || site.sim.requests().iter().filter(|it| it.path.ends_with("generatejitconfig")).count();
    consistently(QUIET, "it is not registered again", async || that(registrations() == 1)).await?;
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": site.namespace},
        "value": 1,
    });
    site.stack.apply(&class).await?;
    fleet.running(1).await.map(drop)
}

#[tokio::test]
async fn a_pod_that_vanishes_is_replaced_with_another_registration() -> Result<()> {
    let site = GitHub::start().await?;
    site.kubelet.schedule(false);
    let fleet = site.fleet(DEPLOYMENT, json!({})).await?;
    let pod = eventually("there is a pod", async || fleet.first("Pod").await).await?;
    fleet.shows("/replicas", 1).await?;
    let first = site.sim.runners().pop().map(|runner| runner.id);
    // With no node it goes at once.
    site.stack.remove(&pod).await?;
    until("it is registered anew", || matches!(&site.sim.runners()[..], [runner] if Some(runner.id) != first)).await
}
