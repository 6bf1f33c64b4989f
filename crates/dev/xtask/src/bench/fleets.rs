//! `make bench-fleets`: the time from a job's being queued to the creation of its pod.
//!
//! The API server is real, and has no node, so each job adds one pod and no pod is ever deleted. Both CI servers are simulated.

use std::{collections::HashSet, future::ready, path::PathBuf, pin::pin, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::{FutureExt, StreamExt, future::try_join};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use longeron_testkit::{Cluster, Process, eventually, that};
use longeron_tests::crds_of;
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, PROJECT_ID};
use tokio::time::{Instant, sleep, timeout};

use crate::files;

const LATENCY: Duration = Duration::from_millis(50);
const JOB: Duration = Duration::from_secs(60);
/// Single jobs come this far apart, so that they are spread evenly over several 10-second polls of GitLab.
const SPACING: Duration = Duration::from_millis(730);
const SINGLES: usize = 41;
const BURST: usize = 100;
const WEBHOOK_TOKEN: &str = "bench";

#[derive(Args)]
pub(crate) struct Arguments {
    /// The directory that contains runner-controller and provider-gitlab
    #[arg(long, value_name = "DIR")]
    binaries: PathBuf,
    /// Where fleets.md is written
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub(crate) async fn run(Arguments { binaries, output }: Arguments) -> Result<()> {
    let cluster = Cluster::start().await?;
    let (mut processes, webhook) = (Vec::new(), std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    for name in ["provider-gitlab", "runner-controller"] {
        cluster.install_crds(&crds_of(&binaries.join(name), &[])?).await?;
        let mut command = Command::new(binaries.join(name));
        command.arg("--metrics-bind-address=0").env_clear().env("KUBECONFIG", cluster.kubeconfig());
        command.args((name == "runner-controller").then(|| format!("--gitlab-webhook-bind-address={webhook}")));
        processes.push(Process::spawn(command)?);
    }
    let github = sim_github::Sim::start().await?;
    github.configure(|settings| settings.latency = LATENCY);

    let spec =
        json!({"github": {"configUrl": format!("{}/acme", github.url()), "credentialsSecretRef": {"name": "ci"}}});
    let namespace = fleet(&cluster, spec, |_| vec![secret(json!({"github_token": sim_github::TOKEN}))]).await?;
    let set = github.sets().first().context("there is no scale set")?.id;
    let on_github = row("GitHub", &cluster, &namespace, || github.add_job(set, JOB)).await?;

    let (gitlab, namespace) = gitlab_fleet(&cluster, Value::Null).await?;
    let polled =
        row("GitLab, polled every 10 s", &cluster, &namespace, || gitlab.add_job(PROJECT_ID, &[], JOB)).await?;

    let (gitlab, namespace) = gitlab_fleet(&cluster, json!({"name": "webhook"})).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let queue = || {
        let event = client.post(format!("http://{webhook}")).header("x-gitlab-token", WEBHOOK_TOKEN);
        let event = event.json(&json!({"object_kind": "build", "build_status": "pending"}));
        // A lost event shows as a long wait.
        tokio::spawn(sleep(LATENCY).then(|()| event.send()));
        gitlab.add_job(PROJECT_ID, &[], JOB)
    };
    let hinted = row("GitLab, with its webhook", &cluster, &namespace, queue).await?;

    let head = format!(
        "| From job queued to pod created | Median of {SINGLES} | Longest | Last of {BURST} at once |\n\
         |---|---|---|---|"
    );
    let table = format!("{head}\n{on_github}\n{polled}\n{hinted}\n");
    files::write(&output.join("fleets.md"), &table)?;
    println!("\n{table}");
    Ok(())
}

fn secret(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "stringData": data})
}

/// A GitLab, and the namespace of a fleet on it that has this `webhookSecretRef`.
async fn gitlab_fleet(cluster: &Cluster, webhook: Value) -> Result<(sim_gitlab::Sim, String)> {
    let (gitlab, mut hook) = (sim_gitlab::Sim::start().await?, secret(json!({"token": WEBHOOK_TOKEN})));
    gitlab.set_latency(LATENCY);
    hook["metadata"]["name"] = json!("webhook");
    let mut spec = json!({"gitlab": {"runnerRef": {"name": "ci"}}});
    if !webhook.is_null() {
        spec["gitlab"]["webhookSecretRef"] = webhook;
    }
    let namespace = fleet(cluster, spec, |namespace| {
        let credentials = json!({
            "source": "Secret",
            "secretRef": {"namespace": namespace, "name": "ci", "key": "token"},
        });
        let config = json!({"baseURL": gitlab.url(), "credentials": credentials});
        let (reference, token) = (json!({"kind": "ProviderConfig", "name": "ci"}), json!({"name": "token"}));
        let runner = json!({
            "forProvider": {"projectId": PROJECT_ID},
            "providerConfigRef": reference,
            "writeConnectionSecretToRef": token,
        });
        vec![
            secret(json!({"token": ADMIN_TOKEN})),
            hook.clone(),
            json!({"apiVersion": "gitlab.m.crossplane.io/v1beta1", "kind": "ProviderConfig", "spec": config}),
            json!({"apiVersion": "projects.gitlab.m.crossplane.io/v1alpha1", "kind": "Runner", "spec": runner}),
        ]
    })
    .await?;
    Ok((gitlab, namespace))
}

/// Makes a namespace with a fleet and the objects that it needs, by default named `ci`, and waits until it is Running.
async fn fleet(cluster: &Cluster, spec: Value, needs: impl Fn(&str) -> Vec<Value>) -> Result<String> {
    let (namespace, api_version, kind) =
        (cluster.namespace("bench").await?, "runners.longeron.dev/v1alpha1", "AutoscalingRunnerSet");
    for mut object in
        needs(&namespace).into_iter().chain([json!({"apiVersion": api_version, "kind": kind, "spec": spec})])
    {
        object["metadata"] =
            json!({"name": object["metadata"]["name"].as_str().unwrap_or("ci"), "namespace": namespace});
        cluster.apply(&object.to_string()).await?;
    }
    let phase = async || {
        anyhow::Ok(json!(cluster.get(api_version, kind, Some(&namespace), "ci").await?)["status"]["phase"].take())
    };
    eventually("the fleet is Running", async || that(phase().await? == "Running")).await?;
    Ok(namespace)
}

/// Measures one CI server, and returns its row of the table. The n-th pod is attributed to the n-th job.
async fn row(name: &str, cluster: &Cluster, namespace: &str, queue: impl Fn() -> u64) -> Result<String> {
    println!("{name}: {SINGLES} jobs one by one, and then {BURST} at once");
    let pods: Api<Pod> = Api::namespaced(cluster.client()?, namespace);
    // The API server may close a watch during a burst, and `watcher` resumes it.
    let (events, mut seen) = (watcher(pods.clone(), watcher::Config::default()).applied_objects(), HashSet::new());
    let mut creations = pin!(
        events.filter_map(move |pod| ready(pod.is_ok_and(|pod| seen.insert(pod.metadata.name)).then(Instant::now)))
    );
    let mut waits = async |count, spacing| {
        let queueing = async {
            let mut times = Vec::new();
            for _ in 0..count {
                times.push(Instant::now());
                queue();
                if let Some(spacing) = spacing {
                    sleep(spacing).await;
                }
            }
            Ok(times)
        };
        let (queued, created) =
            try_join(queueing, timeout(JOB * 2, creations.by_ref().take(count).collect::<Vec<_>>())).await?;
        let mut waits: Vec<_> =
            queued.iter().zip(created).map(|(queued, created)| (created - *queued).as_secs_f64()).collect();
        waits.sort_by(f64::total_cmp);
        ensure!(waits.len() == count, "the watch ended early");
        Ok(waits)
    };
    let (single, burst) = (waits(SINGLES, Some(SPACING)).await?, waits(BURST, None).await?);
    ensure!(
        pods.list_metadata(&Default::default()).await?.items.len() == SINGLES + BURST,
        "there are more pods than jobs"
    );
    Ok(format!("| {name} | {:.2} s | {:.2} s | {:.1} s |", single[SINGLES / 2], single[SINGLES - 1], burst[BURST - 1]))
}
