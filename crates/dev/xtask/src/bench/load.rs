//! The workload: a GitLab with projects, and the objects that ask for runners in them.

use std::{collections::HashSet, ops::Range, pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams, WatchEvent, WatchParams},
};
use longeron_testkit::Cluster;
use serde_json::{Value, json};
use sim_gitlab::{Config, Owner, Role, Scope, Sim};
use tokio::time::{Instant, timeout};

use crate::objects::is_true;

pub(crate) const SECRETS: usize = 4000;
const SECRET_BYTES: usize = 32 * 1024;
const LATENCY: Duration = Duration::from_millis(50);
const PER_PROJECT: usize = 50;
const NAMESPACE: &str = "default";
const RUNNERS: &str = "projects.gitlab.m.crossplane.io";
/// How many creates are sent at once, to resemble a GitOps tool.
const CREATORS: usize = 8;
/// How long the provider may go without making any runner ready.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Load {
    pub(crate) gitlab: Sim,
    client: kube::Client,
}

impl Load {
    /// Sets up a GitLab whose runners are all online. The credential is a Maintainer's, because GitLab allows an
    /// administrator larger queries than most users get.
    pub(crate) async fn prepare(cluster: &Cluster, poll: Duration) -> Result<Self> {
        let gitlab = Sim::start_with(Config { latency: LATENCY, ..Config::default() }).await?;
        let user = gitlab.add_user("platform");
        gitlab.grant(user, Owner::Group(gitlab.add_group("bench")), Role::Maintainer);
        gitlab.set_online(true);
        // Each runner's contact time changes once per poll. If it changed on every read, a provider that reconciles
        // on its own status updates would never become idle.
        gitlab.set_contact_step(poll);
        let (token, metadata) =
            (gitlab.add_token(user, &[Scope::Api]), json!({"name": "gitlab", "namespace": NAMESPACE}));
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}});
        let credentials = json!({
            "source": "Secret",
            "method": "PersonalAccessToken",
            "secretRef": {"name": "gitlab", "namespace": NAMESPACE, "key": "token"},
        });
        let config = json!({
            "apiVersion": "gitlab.m.crossplane.io/v1beta1",
            "kind": "ProviderConfig",
            "metadata": metadata,
            "spec": {"baseURL": gitlab.url(), "credentials": credentials},
        });
        cluster.apply(&format!("{secret}\n---\n{config}")).await?;
        Ok(Self { gitlab, client: cluster.client()? })
    }

    fn api(&self, group: &str, version: &str, kind: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        Api::namespaced_with(self.client.clone(), NAMESPACE, &resource)
    }

    pub(crate) async fn add_unrelated_secrets(&self, count: usize) -> Result<()> {
        let secret = |n| {
            let (name, data) = (format!("unrelated-{n}"), json!({"blob": "x".repeat(SECRET_BYTES)}));
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
        };
        create(&self.api("", "v1", "Secret"), (0..count).map(secret)).await.map(drop)
    }

    /// Creates the runners with these numbers. The returned future waits until each is `Ready`.
    pub(crate) async fn create_runners(&self, numbers: Range<usize>) -> Result<impl Future<Output = Result<()>>> {
        let (api, mut version) = (self.api(RUNNERS, "v1alpha1", "Runner"), None);
        let names = numbers.clone().map(name).collect();
        for written in create(&api, numbers.map(|n| self.runner(n))).await? {
            version = version.max(written.and_then(|it| it.parse::<u64>().ok()));
        }
        Ok(async move { await_ready(&api, version.unwrap_or_default().to_string(), names).await })
    }

    /// The manifest has only one tag. The simulator shuffles tags, and a provider that compares their order would
    /// see that as drift.
    fn runner(&self, n: usize) -> Value {
        let project = self.gitlab.add_project(format!("bench/project-{}", n / PER_PROJECT));
        json!({
            "apiVersion": format!("{RUNNERS}/v1alpha1"),
            "kind": "Runner",
            "metadata": {"name": name(n)},
            "spec": {
                "forProvider": {"projectId": project, "description": name(n), "tagList": ["docker"]},
                "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"},
                "writeConnectionSecretToRef": {"name": name(n)},
            },
        })
    }
}

/// Names sort in order of creation, so a new runner is never first in a list.
fn name(n: usize) -> String {
    format!("runner-{n:06}")
}

/// Creates the objects, and returns their resource versions.
async fn create(api: &Api<DynamicObject>, objects: impl Iterator<Item = Value>) -> Result<Vec<Option<String>>> {
    let create = async |object| {
        Ok(api.create(&PostParams::default(), &serde_json::from_value(object)?).await?.metadata.resource_version)
    };
    stream::iter(objects).map(create).buffer_unordered(CREATORS).try_collect().await
}

async fn await_ready(api: &Api<DynamicObject>, mut version: String, mut waiting: HashSet<String>) -> Result<()> {
    let (total, mut shown, mut progressed) = (waiting.len(), Instant::now(), Instant::now());
    loop {
        let mut events = pin!(api.watch(&WatchParams::default(), &version).await?);
        while let Some(event) = timeout(PROGRESS_TIMEOUT.saturating_sub(progressed.elapsed()), events.try_next())
            .await
            .with_context(|| format!("{} runners did not become Ready", waiting.len()))??
        {
            let runner = match event {
                WatchEvent::Added(runner) | WatchEvent::Modified(runner) => runner,
                WatchEvent::Error(error) => bail!("the watch failed: {}", error.message),
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => continue,
            };
            version = runner.metadata.resource_version.unwrap_or_default();
            if is_true(&runner.data, "Ready") && waiting.remove(&runner.metadata.name.unwrap_or_default()) {
                progressed = Instant::now();
            }
            if waiting.is_empty() {
                return Ok(());
            }
            if shown.elapsed() > Duration::from_secs(10) {
                println!("  {} of {total} are Ready", total - waiting.len());
                shown = Instant::now();
            }
        }
    }
}
