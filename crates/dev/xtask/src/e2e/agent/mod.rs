//! `make e2e-agent`: fleets of a real gitlab-runner, which runs real jobs through its Kubernetes executor.

mod images;
mod site;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sim_gitlab::{BUCKET, BUCKET_ACCESS_KEY, BUCKET_SECRET_KEY, Config, JobSpec, JobState, Sim};

use self::{
    images::Images,
    site::{Site, job},
};
use crate::e2e::{
    chart::{self, Chart},
    drains::await_protected,
    environment::Environment,
    fleets::settled,
    kubectl::{all, apply, gone, kubectl, ready_reason, until},
    local::LocalProvider,
};

const DOMAIN: &str = "agent.longeron.test";
const DEPLOYMENT: &str = "RunnerDeployment";
const AUTOSCALED: &str = "AutoscalingRunnerSet";
/// How many scenarios run at once. They mostly wait for pods.
const CONCURRENCY: usize = 3;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The directory that has gitlab-runner and gitlab-runner-helper
    #[arg(long, value_name = "DIR")]
    directory: PathBuf,
    /// The image that theirs are based on, and that jobs run in. It needs BusyBox's programs [default: REGISTRY/busybox:1]
    #[arg(long, value_name = "IMAGE")]
    base_image: Option<String>,
}

pub(crate) async fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let (images, chart) = (&Images::push(env, arguments)?, Chart::find(env, DOMAIN).await?);
    let setup = LocalProvider::install(DOMAIN, "longeron-e2e-agent").await?;
    let provider = setup.start()?;
    chart.install().await?;
    println!("Fleets of {}", images.agent);
    let site = |kind| Site::new(env, images, kind);
    let scenarios = [
        async { jobs(site(DEPLOYMENT).await?).await }.boxed_local(),
        async { cache(env, site(DEPLOYMENT).await?).await }.boxed_local(),
        async { restricted(env, site(AUTOSCALED).await?).await }.boxed_local(),
        async { killed(site(DEPLOYMENT).await?).await }.boxed_local(),
        async { killed(site(AUTOSCALED).await?).await }.boxed_local(),
    ];
    let passed = stream::iter(scenarios)
        .buffer_unordered(CONCURRENCY)
        .inspect_ok(|passed| println!("  ok: {passed}"))
        .try_collect::<Vec<_>>();
    if let Err(error) = passed.await {
        return Err(error.context(format!("\n{}\n", chart::state().await)));
    }
    chart.remove().await?;
    provider.terminate().await?;
    setup.uninstall().await
}

async fn jobs(site: Site<'_>) -> Result<String> {
    site.apply(json!({"replicas": 2}), "", "").await?;
    let first = site.queue(JobSpec { artifacts: vec!["out".into()], ..job(&["cp README out"]) });
    site.ends(first, JobState::Success).await?;
    site.passes(JobSpec { dependencies: vec![first], ..job(&["grep cloned out"]) }).await?;
    site.ends(site.queue(job(&["exit 3"])), JobState::Failed).await?;

    let flags = [
        "CI_DEBUG_SERVICES",
        "FF_PRINT_POD_EVENTS",
        "FF_KUBERNETES_HONOR_ENTRYPOINT",
        "FF_WAIT_FOR_POD_TO_BE_REACHABLE",
    ];
    let variables = flags.map(|flag| (flag.into(), "true".into())).into();
    let log = site.passes(JobSpec { variables, services: vec![site.images.job.clone()], ..job(&["sleep 2"]) }).await?;
    ensure!(log.contains("Started container") && !log.contains("forbidden"), "the Role lacks a right:\n{log}");

    let long = site.start_long_job().await?;
    await_protected(&site.team.namespace, 2, 1).await?;
    site.sim().cancel_job(long);
    await_protected(&site.team.namespace, 0, 2).await?;
    site.team.delete_namespace(0).await?;
    Ok("jobs clone, pass artifacts on, fail, are canceled and set feature flags; only a job and its agent are kept from eviction".into())
}

/// A bucket, and the lines of a config that name it. The agent's helper would not trust GitLab's CA for it.
async fn bucket(env: &Environment, site: &Site<'_>) -> Result<(Sim, String)> {
    let bucket = Sim::start_with(Config { listen: (env.host_ip, 0).into(), ..Config::default() }).await?;
    // `kubectl create secret --from-file` keeps a file's last line break.
    let keys = json!({"accesskey": format!("{BUCKET_ACCESS_KEY}\n"), "secretkey": BUCKET_SECRET_KEY});
    let metadata = json!({"name": "s3access", "namespace": site.team.namespace});
    apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})]).await?;
    let address = bucket.url().replace("http://", "");
    let s3 = format!("ServerAddress = '{address}', BucketName = '{BUCKET}', BucketLocation = 'here', Insecure = true");
    Ok((bucket, format!("cache = {{Type = 's3', s3 = {{{s3}}}}}")))
}

/// A job that looks for the cache's key in all that it can read of its pod, and then runs `script`.
fn caching(script: &str) -> JobSpec {
    let (start, end) = BUCKET_SECRET_KEY.split_at(5);
    let search = format!("if env | cat - /scripts*/* | grep -q '{start}''{end}'; then exit 1; fi");
    JobSpec { cache: vec!["kept".into()], ..job(&[&search, script]) }
}

async fn cache(env: &Environment, site: Site<'_>) -> Result<String> {
    let (bucket, config) = bucket(env, &site).await?;
    site.apply(json!({"gitlab": {"cacheSecretRef": {"name": "s3access"}}}), "", &config).await?;
    site.passes(caching("echo first > kept")).await?;
    let revision = settled(&site.fleet(), 1, &Value::Null).await?;
    kubectl(&site.team.args("annotate runners.projects.DOMAIN build longeron.dev/rotate-requested-at=1")).await?;
    settled(&site.fleet(), 1, &revision).await?;
    site.passes(caching("grep first kept")).await?;
    let keys = bucket.bucket_keys();
    ensure!(
        matches!(&keys[..], [key] if key.starts_with("runner/1-") && key.contains("/project/1/")),
        "the bucket has {keys:?}"
    );
    site.team.delete_namespace(0).await?;
    Ok("the cache takes the chart's Secret, is the runner's and the project's alone, and outlives a rotation".into())
}

async fn restricted(env: &Environment, site: Site<'_>) -> Result<String> {
    kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", site.team.namespace)).await?;
    let (bucket, config) = bucket(env, &site).await?;
    let variable = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "s3access", "key": key}}});
    let container = json!({
        "env": [variable("CACHE_S3_ACCESS_KEY", "accesskey"), variable("CACHE_S3_SECRET_KEY", "secretkey")],
        "securityContext": {"readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let user = json!({"runAsUser": 1500, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut spec = json!({"minRunners": 1, "template": {"spec": {"securityContext": user, "containers": [container]}}});
    site.apply(spec.clone(), "log_format = 'json'", &config).await?;
    let message = ready_reason(&site.fleet(), "JobPodsRefused").await?;
    ensure!(message.contains("restrictedJobs"), "the fleet says {message}");

    spec["gitlab"] = json!({"restrictedJobs": true});
    site.apply(spec, "log_format = 'json'", &config).await?;
    settled(&site.fleet(), 1, &Value::Null).await?;
    until("the agent logs JSON", async || {
        let log = kubectl(&site.team.args("logs -l longeron.dev/fleet")).await?;
        let line = log.lines().find(|line| line.contains("Starting runner")).context("it has not started")?;
        Ok(serde_json::from_str::<Value>(line)?)
    })
    .await?;
    let log = site
        .passes(JobSpec { artifacts: vec!["kept".into()], ..caching("cp README kept; test $(id -u) != 0") })
        .await?;
    ensure!(bucket.bucket_keys().len() == 1, "nothing was cached:\n{log}");
    site.team.delete_namespace(0).await?;
    Ok("where restricted is enforced the fleet says so, and one setting runs jobs, with a read-only agent, JSON logs and \
        the cache's variables"
        .into())
}

async fn killed(site: Site<'_>) -> Result<String> {
    // Nothing in a container can send SIGKILL to its process 1.
    site.apply(json!({"template": {"spec": {"shareProcessNamespace": true}}}), "", "").await?;
    site.start_long_job().await?;
    let (pods, secrets) =
        (site.team.args("pods -l runner-pod"), site.team.args("secrets --field-selector=type=kubernetes.io/dockercfg"));
    let (job_pods, job_secrets) = (all(&pods).await?, all(&secrets).await?);
    let ([pod], [secret]) = (&job_pods[..], &job_secrets[..]) else { anyhow::bail!("the job has no pod or no Secret") };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    // As if the agent had been killed before it made the pod the Secret's owner.
    let disown = r#"--type=merge -p {"metadata":{"ownerReferences":null}}"#;
    kubectl(&site.team.args(&format!("patch secret {} {disown}", text(&secret["metadata"]["name"])))).await?;
    // The command dies with its container, so its exit status says nothing.
    _ = kubectl(
        &site
            .team
            .args(&format!("exec {} -- killall -KILL gitlab-runner", text(&pod["metadata"]["labels"]["runner-pod"]))),
    )
    .await;
    gone(&pods).await?;
    gone(&secrets).await?;
    site.passes(job(&["true"])).await?;
    let passed = format!("a killed agent's job pod and Secret go, and its {} runs the next job", site.kind);
    site.team.delete_namespace(0).await.map(|()| passed)
}
