//! The workload: a GitLab with projects, and the objects that ask for runners in them.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams, WatchEvent, WatchParams},
};
use longeron_testkit::Cluster;
use serde_json::{Value, json};
use sim_gitlab::{Config, Owner, Role, Scope, Sim};
use tokio::time::{Instant, timeout};

use crate::{bench::teams, objects::is_true};

pub(crate) const SECRETS: usize = 4000;
const SECRET_BYTES: usize = 32 * 1024;
const LATENCY: Duration = Duration::from_millis(50);
const PER_PROJECT: usize = 50;
const RUNNERS: &str = "projects.gitlab.m.crossplane.io";
/// How many creates are sent at once, to resemble a GitOps tool.
const CREATORS: usize = 8;
/// How long the provider may go without making any object of a kind ready.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(600);

/// Who owns the runners.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Shape {
    /// One namespace, provider config and credential for all runners
    OneCredential,
    /// A namespace, a provider config, a credential and a project for each runner
    Tenants,
    /// One credential, and for each runner a group with 5 projects, 10 members, 20 variables and 2 tokens
    Teams,
}

impl Shape {
    /// How many managed resources there are for each runner.
    pub(crate) fn objects_per_runner(self) -> usize {
        if self == Self::Teams { teams::OBJECTS } else { 1 }
    }
}

pub(crate) struct Load {
    pub(crate) gitlab: Sim,
    client: kube::Client,
    shape: Shape,
    /// The group that has every project.
    group: u64,
}

impl Load {
    /// Sets up a GitLab, and the tenants for `runners` runners.
    pub(crate) async fn prepare(cluster: &Cluster, shape: Shape, runners: usize) -> Result<Self> {
        let gitlab = Sim::start_with(Config { latency: LATENCY, ..Config::default() }).await?;
        let load = Self { group: gitlab.add_group("bench"), gitlab, client: cluster.client()?, shape };
        let tenants = 0..if shape == Shape::Tenants { runners } else { 1 };
        let namespace = |n| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(n)}});
        load.create(tenants.clone().map(namespace)).await?;
        load.create(tenants.flat_map(|n| load.config_and_credential(n))).await?;
        Ok(load)
    }

    /// Has an agent contact GitLab for each runner, once per `poll`. If the contact time changed on every read, a
    /// provider that reconciles on its own status updates would never become idle.
    pub(crate) fn bring_online(&self, poll: Duration) {
        self.gitlab.set_online(true);
        self.gitlab.set_contact_step(poll);
    }

    /// The credential is not an administrator's, because GitLab allows those larger queries than most users get.
    fn config_and_credential(&self, tenant: usize) -> [Value; 2] {
        let namespace = namespace(tenant);
        let user = self.gitlab.add_user(&namespace);
        self.gitlab.grant(
            user,
            Owner::Group(self.group),
            if self.shape == Shape::Teams { Role::Owner } else { Role::Maintainer },
        );
        let (token, metadata) =
            (self.gitlab.add_token(user, &[Scope::Api]), json!({"name": "gitlab", "namespace": namespace}));
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}});
        let credentials = json!({
            "source": "Secret",
            "method": "PersonalAccessToken",
            "secretRef": {"name": "gitlab", "namespace": namespace, "key": "token"},
        });
        let config = json!({
            "apiVersion": "gitlab.m.crossplane.io/v1beta1",
            "kind": "ProviderConfig",
            "metadata": metadata,
            "spec": {"baseURL": self.gitlab.url(), "credentials": credentials},
        });
        [secret, config]
    }

    pub(crate) async fn add_unrelated_secrets(&self, count: usize) -> Result<()> {
        let secret = |n| {
            let metadata = json!({"name": format!("unrelated-{n}"), "namespace": namespace(0)});
            let data = json!({"blob": "x".repeat(SECRET_BYTES)});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
        };
        self.create((0..count).map(secret)).await.map(drop)
    }

    /// Creates the runners or teams with these numbers. The returned future waits until each object is `Ready`.
    pub(crate) async fn create_runners(&self, numbers: Range<usize>) -> Result<impl Future<Output = Result<()>>> {
        let objects = numbers.flat_map(|n| match self.shape {
            Shape::Teams => teams::objects(&self.gitlab, self.group, &namespace(0), n),
            Shape::OneCredential | Shape::Tenants => vec![self.runner(n)],
        });
        let (objects, mut names) = (objects.collect::<Vec<_>>(), HashMap::<GroupVersionKind, HashSet<String>>::new());
        for object in &objects {
            let object = serde_json::from_value::<DynamicObject>(object.clone())?;
            names
                .entry(object.types.as_ref().context("it has no kind")?.try_into()?)
                .or_default()
                .insert(object.name_any());
        }
        let (version, client) = (self.create(objects.into_iter()).await?, self.client.clone());
        let waits = names.into_iter().map(move |(kind, names)| {
            await_ready(Api::all_with(client.clone(), &ApiResource::from_gvk(&kind)), version.to_string(), names)
        });
        Ok(async move { try_join_all(waits).await.map(drop) })
    }

    /// The manifest has only one tag. The simulator shuffles tags, and a provider that compares their order would
    /// see that as drift.
    pub(crate) fn runner(&self, n: usize) -> Value {
        let (tenant, project) = if self.shape == Shape::Tenants { (n, n) } else { (0, n / PER_PROJECT) };
        let project = self.gitlab.add_project(format!("bench/project-{project}"));
        json!({
            "apiVersion": format!("{RUNNERS}/v1alpha1"),
            "kind": "Runner",
            "metadata": {"name": name(n), "namespace": namespace(tenant)},
            "spec": {
                "forProvider": {"projectId": project, "description": name(n), "tagList": ["docker"]},
                "providerConfigRef": {"kind": "ProviderConfig", "name": "gitlab"},
                "writeConnectionSecretToRef": {"name": name(n)},
            },
        })
    }

    /// Creates the objects, and returns the latest of their resource versions.
    async fn create(&self, objects: impl Iterator<Item = Value>) -> Result<u64> {
        let create = async |object| {
            let object: DynamicObject = serde_json::from_value(object)?;
            let kind = ApiResource::from_gvk(&object.types.as_ref().context("it has no kind")?.try_into()?);
            let api: Api<DynamicObject> = match &object.metadata.namespace {
                Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind),
                None => Api::all_with(self.client.clone(), &kind),
            };
            let created = api.create(&PostParams::default(), &object).await?;
            anyhow::Ok(created.metadata.resource_version.context("it has no version")?.parse::<u64>()?)
        };
        let versions = stream::iter(objects).map(create).buffer_unordered(CREATORS);
        versions.try_fold(0, async |latest, version| Ok(version.max(latest))).await
    }
}

fn namespace(tenant: usize) -> String {
    format!("team-{tenant:06}")
}

/// Names sort in order of creation, so a new runner is never first in a list.
fn name(n: usize) -> String {
    format!("runner-{n:06}")
}

async fn await_ready(api: Api<DynamicObject>, mut version: String, mut waiting: HashSet<String>) -> Result<()> {
    let (total, mut shown, mut progressed) = (waiting.len(), Instant::now(), Instant::now());
    loop {
        let mut events = pin!(api.watch(&WatchParams::default(), &version).await?);
        while let Some(event) = timeout(PROGRESS_TIMEOUT.saturating_sub(progressed.elapsed()), events.try_next())
            .await
            .with_context(|| format!("{} objects did not become Ready", waiting.len()))??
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
