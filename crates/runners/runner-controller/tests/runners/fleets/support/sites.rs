//! A namespace with a kubelet and a CI server of its own.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, JobState, PROJECT_ID};

use super::{Fleet, Kubelet, until};
use crate::{stack::Stack, team::Team};

/// A job that a test can count on seeing run, and one that runs until the test ends it.
pub(crate) const SHORT: Duration = Duration::from_millis(600);
pub(crate) const LONG: Duration = Duration::from_secs(3600);

pub(crate) fn secret(namespace: &str, name: &str, data: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "stringData": data,
    })
}

pub(crate) struct GitLab<'a> {
    pub(crate) stack: &'a Stack,
    pub(crate) team: Team,
    pub(crate) kubelet: Kubelet,
}

impl<'a> GitLab<'a> {
    /// In the shared stack, with the project runner `build`.
    pub(crate) async fn start() -> Result<Self> {
        let site = Self::of(Stack::shared().await?, Team::new(Stack::shared().await?).await?)?;
        site.stack.apply(&site.runner("Project", "build")).await.map(|()| site)
    }

    pub(crate) fn of(stack: &'a Stack, team: Team) -> Result<Self> {
        Ok(Self { stack, kubelet: Kubelet::start(stack, &team.namespace)?, team })
    }

    /// The manifest of a runner whose Secret has its name.
    pub(crate) fn runner(&self, scope: &str, name: &str) -> Value {
        let (group, parameters) = match scope {
            "Project" => ("projects", json!({"projectId": PROJECT_ID})),
            "Group" => ("groups", json!({"groupId": GROUP_ID})),
            _ => ("instance", json!({})),
        };
        let config = json!({"kind": "ProviderConfig", "name": "default"});
        json!({
            "apiVersion": format!("{group}.gitlab.m.crossplane.io/v1alpha1"),
            "kind": "Runner",
            "metadata": {"name": name, "namespace": self.team.namespace},
            "spec": {
                "forProvider": parameters,
                "providerConfigRef": config,
                "writeConnectionSecretToRef": {"name": name},
            },
        })
    }

    /// Applies a fleet named `ci`, on the runner `build` unless `spec` says otherwise.
    pub(crate) async fn fleet(&self, kind: &str, mut spec: Value) -> Result<Fleet<'a>> {
        if spec["gitlab"]["runnerRef"].is_null() {
            spec["gitlab"]["runnerRef"] = json!({"name": "build"});
        }
        let fleet = Fleet::new(self.stack, &self.team.namespace, kind, "ci");
        fleet.apply(spec).await.map(|()| fleet)
    }

    /// Has the provider replace the token of `build`, and waits until it has.
    pub(crate) async fn rotate(&self) -> Result<()> {
        let resets = self.team.only_runner()?.resets;
        self.stack
            .annotate(&self.runner("Project", "build"), "longeron.dev/rotate-requested-at", Some(&resets.to_string()))
            .await?;
        until("the token is reset", || self.team.only_runner().is_ok_and(|it| it.resets > resets)).await
    }

    /// Queues a job, and waits until an agent has it. Returns its ID, and that agent's system ID.
    pub(crate) async fn start_job(&self, duration: Duration) -> Result<(u64, String)> {
        let id = self.team.gitlab.add_job(PROJECT_ID, &[], duration);
        let taker = || self.team.gitlab.jobs().into_iter().find(|job| job.id == id)?.taken_by;
        until("an agent takes the job", || taker().is_some()).await?;
        Ok((id, taker().context("no agent has it")?.1))
    }

    pub(crate) fn count(&self, state: JobState) -> usize {
        self.team.gitlab.jobs().iter().filter(|job| job.state == state).count()
    }

    /// The system IDs that GitLab has a record of.
    pub(crate) fn managers(&self) -> Vec<String> {
        self.team.gitlab.runners().into_iter().flat_map(|runner| runner.managers).map(|it| it.system_id).collect()
    }
}

pub(crate) struct GitHub<'a> {
    pub(crate) stack: &'a Stack,
    pub(crate) namespace: String,
    pub(crate) sim: sim_github::Sim,
    pub(crate) kubelet: Kubelet,
}

impl<'a> GitHub<'a> {
    /// In the shared stack.
    pub(crate) async fn start() -> Result<Self> {
        Self::within(Stack::shared().await?).await
    }

    /// With a token in the Secret `github`.
    pub(crate) async fn within(stack: &'a Stack) -> Result<Self> {
        let namespace = stack.cluster.namespace("team").await?;
        stack.apply(&secret(&namespace, "github", json!({"github_token": sim_github::TOKEN}))).await?;
        Ok(Self { stack, sim: sim_github::Sim::start().await?, kubelet: Kubelet::start(stack, &namespace)?, namespace })
    }

    /// Applies a fleet for the repository `acme/app`, with that Secret, unless `spec` says otherwise.
    pub(crate) async fn named(&self, name: &str, kind: &str, mut spec: Value) -> Result<Fleet<'a>> {
        let defaults = [
            ("configUrl", json!(format!("{}/acme/app", self.sim.url()))),
            ("credentialsSecretRef", json!({"name": "github"})),
        ];
        for (field, value) in defaults {
            if spec["github"].get(field).is_none() {
                spec["github"][field] = value;
            }
        }
        spec["github"].as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let fleet = Fleet::new(self.stack, &self.namespace, kind, name);
        fleet.apply(spec).await.map(|()| fleet)
    }

    /// As [`named`](Self::named) `ci`.
    pub(crate) async fn fleet(&self, kind: &str, spec: Value) -> Result<Fleet<'a>> {
        self.named("ci", kind, spec).await
    }

    pub(crate) fn only_set(&self) -> Result<sim_github::ScaleSet> {
        let mut sets = self.sim.sets();
        ensure!(sets.len() == 1, "GitHub has {} scale sets", sets.len());
        sets.pop().context("GitHub has no scale set")
    }

    pub(crate) fn session(&self) -> Option<String> {
        Some(self.only_set().ok()?.session?.id)
    }

    /// Queues a job, and waits until an agent has it.
    pub(crate) async fn start_job(&self, duration: Duration) -> Result<u64> {
        let id = self.sim.add_job(self.only_set()?.id, duration);
        until("an agent takes the job", || self.sim.jobs().iter().any(|job| job.id == id && job.runner.is_some()))
            .await
            .map(|()| id)
    }

    pub(crate) fn count(&self, state: sim_github::JobState) -> usize {
        self.sim.jobs().iter().filter(|job| job.state == state).count()
    }

    pub(crate) fn check_empty(&self) -> Result<()> {
        let left = (self.sim.sets().len(), self.sim.runners().len());
        ensure!(left == (0, 0), "GitHub has these many scale sets and runners left: {left:?}");
        Ok(())
    }
}
