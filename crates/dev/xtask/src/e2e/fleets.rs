//! Fleets, with real pods that run the stand-in agent, or on GitLab the agent in `--agent-image`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join4;
use longeron_testkit::that;
use serde_json::{Value, json};
use sim_gitlab::{JobState, PROJECT_ID};
use tokio::time::sleep;

use crate::e2e::{
    chart::RELEASE,
    drains::await_protected,
    environment::Environment,
    gitlab::GitLab,
    kubectl::{TIMEOUT, all, apply, condition, get, gone, kubectl, until, with_input},
    team::Team,
};

const DEPLOYMENT: &str = "runnerdeployments build";
/// Long enough that every pod has jobs whenever it is drained.
const JOB: Duration = Duration::from_secs(6);
const BETWEEN_JOBS: Duration = Duration::from_secs(1);

/// Returns a description of each check that passed. The chart and the provider serve `domain`.
pub(crate) async fn run(env: &Environment, domain: &str) -> Result<Vec<String>> {
    let (a, b, c, d) = try_join4(
        rollouts_under_load(env, domain),
        gitlab_scaling(env, domain),
        pool(env, domain),
        github_scaling(env),
    )
    .await?;
    Ok(vec![a, b, d, c])
}

/// The example of this kind in `examples/fleets/NAME.yaml`.
fn example(name: &str, kind: &str, namespace: &str) -> Result<Value> {
    let all: Vec<Value> =
        serde_saphyr::from_multiple(&std::fs::read_to_string(format!("examples/fleets/{name}.yaml"))?)?;
    let mut fleet = all.into_iter().find(|it| it["kind"] == kind).context("there is no such example")?;
    fleet["metadata"]["namespace"] = json!(namespace);
    Ok(fleet)
}

/// A team whose GitLab both the provider, which runs on this machine, and the pods can reach.
pub(super) async fn team(env: &Environment, domain: &str) -> Result<Team> {
    Team::new(domain, GitLab::start(env.host_ip, &env.host_ip.to_string()).await?).await
}

/// Has one of the team's editors apply the GitLab example of this kind.
async fn gitlab_fleet(env: &Environment, domain: &str, kind: &str) -> Result<Team> {
    let team = team(env, domain).await?;
    apply(&[team.runner("projects", "build", json!({"projectId": PROJECT_ID}))]).await?;
    let mut fleet = example("gitlab", kind, &team.namespace)?;
    if let Some(image) = &env.agent_image {
        // The Kubernetes executor would pull its helper's image, which a test cluster may be unable to.
        fleet["spec"]["gitlab"]["config"] =
            json!("[[runners]]\nexecutor = 'shell'\nbuilds_dir = '/tmp/b'\ncache_dir = '/tmp/c'");
        fleet["spec"]["template"] = json!({"spec": {"containers": [{"name": "runner", "image": image}]}});
    }
    kubectl(&team.args("create rolebinding editor --clusterrole=edit --user=editor")).await?;
    until("an editor may make a fleet", async || with_input("apply --as=editor -f -", &fleet.to_string()).await)
        .await?;
    Ok(team)
}

/// Waits until the fleet runs this many pods, of another revision than `before`, and no others. Returns that revision.
pub(super) async fn settled(fleet: &str, pods: usize, before: &Value) -> Result<Value> {
    until(&format!("{fleet} has settled at {pods} pods"), async || {
        let mut object = get(fleet).await?;
        let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        let status = &mut object["status"];
        let is_complete = status["phase"] == "Running" && status["replicas"] == pods && status["drainingReplicas"] == 0;
        ensure!(is_current && is_complete && status["revision"] != *before, "its status is {status}");
        Ok(status["revision"].take())
    })
    .await
}

async fn rollouts_under_load(env: &Environment, domain: &str) -> Result<String> {
    let team = gitlab_fleet(env, domain, "RunnerDeployment").await?;
    let (sim, fleet) = (&team.gitlab.sim, team.args(DEPLOYMENT));
    let mut revision = settled(&fleet, 3, &Value::Null).await?;
    let jobs = async {
        loop {
            sim.add_job(PROJECT_ID, &[], JOB);
            sleep(BETWEEN_JOBS).await;
        }
    };
    let changes = async {
        let rotate = |n| {
            team.args(&format!(
                "annotate runners.projects.DOMAIN build --overwrite longeron.dev/rotate-requested-at={n}"
            ))
        };
        let edit = format!(
            r#"patch {fleet} --type=merge -p {{"spec":{{"template":{{"spec":{{"enableServiceLinks":false}}}}}}}}"#
        );
        let (mut interrupted, scale) = (0, format!("scale {fleet} --replicas=1 --as=editor"));
        for (change, pods) in [(rotate(1), 3), (rotate(2), 3), (edit, 3), (scale, 1)] {
            let running = || sim.jobs().iter().filter(|job| job.state == JobState::Running).count();
            until("jobs are running", async || that(running() >= 3)).await?;
            interrupted += running();
            kubectl(&change).await?;
            revision = settled(&fleet, pods, if pods == 3 { &revision } else { &Value::Null }).await?;
        }
        anyhow::Ok(interrupted)
    };
    let interrupted = tokio::select! { interrupted = changes => interrupted?, never = jobs => never };
    let count = |state| sim.jobs().iter().filter(|job| job.state == state).count();
    until("every job has ended", async || that(count(JobState::Pending) + count(JobState::Running) == 0)).await?;
    let (jobs, runners) = (sim.jobs(), sim.runners());
    ensure!(count(JobState::Success) == jobs.len(), "only {} of {} jobs passed", count(JobState::Success), jobs.len());
    ensure!(
        matches!(&runners[..], [runner] if runner.resets == 2 && runner.managers.len() == 1),
        "GitLab has other runners or managers"
    );
    let wait = jobs.iter().filter_map(|job| Some(job.started_at? - job.queued_at)).max().unwrap_or_default();

    sim.add_job(PROJECT_ID, &[], JOB);
    until("one more job runs", async || that(count(JobState::Running) == 1)).await?;
    team.delete_namespace(0).await?;
    ensure!(count(JobState::Success) == jobs.len() + 1, "deleting the namespace killed a job");
    Ok(format!(
        "3 pods pass {0} of {0} jobs through two rotations, a template change and a scale-down; {interrupted} were \
         running at those moments, and the longest wait was {1:.1} s; deleting the namespace lets a job finish",
        jobs.len(),
        wait.as_seconds_f64()
    ))
}

async fn gitlab_scaling(env: &Environment, domain: &str) -> Result<String> {
    let team = gitlab_fleet(env, domain, "AutoscalingRunnerSet").await?;
    until("the webhook's Service leads to the controller", async || {
        let path = format!("/api/v1/namespaces/{RELEASE}/services/longeron-gitlab-webhook:http/proxy/");
        let reply = kubectl(&format!("get --raw {path}")).await.err().context("the webhook took a GET")?;
        ensure!(reply.to_string().contains("MethodNotAllowed"), "{reply}");
        Ok(())
    })
    .await?;
    let (sim, fleet) = (&team.gitlab.sim, team.args("autoscalingrunnersets build"));
    settled(&fleet, 0, &Value::Null).await?;
    (0..3).for_each(|_| _ = sim.add_job(PROJECT_ID, &[], JOB));
    until("the jobs pass", async || that(sim.jobs().iter().all(|job| job.state == JobState::Success))).await?;
    settled(&fleet, 0, &Value::Null).await?;
    gone(&team.args("pods,secrets -l longeron.dev/fleet")).await?;
    ensure!(sim.runners().iter().all(|runner| runner.managers.is_empty()), "a manager's record is left");
    team.delete_namespace(0)
        .await
        .map(|()| "an AutoscalingRunnerSet on GitLab goes from zero to a pod for each job, and back".into())
}

async fn pool(env: &Environment, domain: &str) -> Result<String> {
    let team = team(env, domain).await?;
    let (metadata, spec) = (
        json!({"name": "ci", "namespace": team.namespace}),
        json!({"projectId": PROJECT_ID, "providerConfigName": "gitlab", "replicas": 1, "template": {"spec": {"containers": [{"name": "runner", "securityContext": {"readOnlyRootFilesystem": true}}]}}}),
    );
    apply(&[json!({
        "apiVersion": "runners.longeron.dev/v1alpha1",
        "kind": "RunnerPool",
        "metadata": metadata,
        "spec": spec,
    })])
    .await?;
    condition(&team.args("runnerpools ci"), "PodsReady", "True").await?;
    team.run_a_job(PROJECT_ID).await?;
    team.delete_namespace(0).await.map(|()| "one RunnerPool with replicas runs a job, on a read-only root".into())
}

async fn github_scaling(env: &Environment) -> Result<String> {
    use sim_github::JobState::{Running, Succeeded};
    let (sim, namespace) =
        (sim_github::Sim::start_on(env.host_ip).await?, format!("longeron-e2e-{:08x}", fastrand::u32(..)));
    let (mut fleet, metadata) =
        (example("github", "AutoscalingRunnerSet", &namespace)?, json!({"name": "github", "namespace": namespace}));
    fleet["spec"]["github"]["configUrl"] = json!(format!("{}/acme", sim.url()));
    fleet["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["/usr/local/bin/stand-in-agent"]);
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": {"github_token": sim_github::TOKEN},
    });
    apply(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}), secret, fleet]).await?;
    let (fleet, count) = (format!("-n {namespace} autoscalingrunnersets linux"), |state| {
        sim.jobs().iter().filter(|job| job.state == state).count()
    });
    settled(&fleet, 0, &Value::Null).await?;
    let set = sim.sets().first().context("there is no scale set")?.id;
    (0..3).for_each(|_| _ = sim.add_job(set, JOB));
    until("the jobs pass", async || that(count(Succeeded) == 3)).await?;
    settled(&fleet, 0, &Value::Null).await?;
    let left = all(&format!("-n {namespace} pods,secrets -l longeron.dev/fleet")).await?;
    ensure!(left.is_empty() && sim.runners().is_empty(), "a pod, a Secret or a registration is left");

    kubectl(&format!(r#"patch {fleet} --type=merge -p {{"spec":{{"minRunners":1}}}}"#)).await?;
    let job = sim.add_job(set, TIMEOUT * 3);
    await_protected(&namespace, 1, 1).await?;
    kubectl(&format!("delete {fleet} --cascade=foreground --wait=false")).await?;
    await_protected(&namespace, 1, 0).await?;
    ensure!(count(Running) == 1, "the deletion ended the job");
    sim.end_job(job, Succeeded);
    gone(&fleet).await?;
    gone(&format!("-n {namespace} poddisruptionbudgets")).await?;
    ensure!(
        count(Succeeded) == 4 && sim.sets().is_empty() && sim.runners().is_empty(),
        "the job was killed, or something is left"
    );
    kubectl(&format!("delete namespace {namespace} --timeout=3m")).await?;
    Ok("one on GitHub does too; only its busy pod is kept from eviction; its foreground deletion waits for a job"
        .into())
}
