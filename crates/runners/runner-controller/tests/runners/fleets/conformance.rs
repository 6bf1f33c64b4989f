//! A fault at every write that the controller makes to Kubernetes, GitLab or GitHub.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::conformance::{Controller, External, Faults, Scenario, Stage};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Owner, PROJECT_ID};

use super::support::{AUTOSCALED, DEPLOYMENT, Fleet, Kubelet, LONG, running_image, secret};
use crate::{
    objects::items,
    stack::{PROJECT_RUNNERS, Stack},
    team::Team,
};

/// The least that `docs/guarantees.md` claims.
const FAULT_POINTS: usize = 250;
const CONCURRENCY: usize = 4;
/// Three times the controller's first backoff.
const POLL_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    /// A `RunnerDeployment` on GitLab gets another image.
    Rollout,
    /// A job comes for an `AutoscalingRunnerSet` on GitLab.
    GitLabScaleUp,
    /// One with an idle pod is deleted.
    GitLabDelete,
    /// A new `AutoscalingRunnerSet` on GitHub is registered, and a job comes for it.
    GitHubScaleUp,
    /// One with an idle pod is deleted, together with its credential.
    GitHubDelete,
}

/// The controller watches every namespace, so each environment has a cluster of its own.
struct Environment {
    stack: Stack,
    namespace: String,
    _kubelet: Kubelet,
}

impl Environment {
    async fn open() -> Result<Self> {
        let stack = Stack::idle().await?;
        let namespace = Team::new(&stack).await?.namespace;

        Ok(Self { _kubelet: Kubelet::start(&stack, &namespace)?, stack, namespace })
    }
}

struct Run {
    environment: Arc<Environment>,
    story: Story,
    gitlab: sim_gitlab::Sim,
    github: sim_github::Sim,
    /// The simulator's address, as the controller and the pods know it.
    url: String,
}

impl Run {
    async fn new(environment: Arc<Environment>, story: Story) -> Result<Self> {
        Ok(Self {
            environment,
            story,
            gitlab: sim_gitlab::Sim::start().await?,
            github: sim_github::Sim::start().await?,
            url: String::new(),
        })
    }

    fn fleet(&self) -> Fleet<'_> {
        Fleet::new(
            &self.environment.stack,
            &self.environment.namespace,
            if self.story == Story::Rollout { DEPLOYMENT } else { AUTOSCALED },
            "ci",
        )
    }

    fn is_on_github(&self) -> bool {
        matches!(self.story, Story::GitHubScaleUp | Story::GitHubDelete)
    }

    fn credential(&self) -> Value {
        secret(&self.environment.namespace, "github", json!({"github_token": sim_github::TOKEN}))
    }

    fn on_github(&self, spare: usize) -> Value {
        json!({
            "minRunners": spare,
            "github": {"configUrl": format!("{}/acme", self.url), "credentialsSecretRef": {"name": "github"}},
        })
    }

    /// Writes what the provider would, since its own requests are not to go through the proxy.
    async fn register_in_gitlab(&self) -> Result<()> {
        let (Environment { stack, namespace, .. }, runner) =
            (&*self.environment, self.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))));
        let config = Team { namespace: namespace.clone(), gitlab: self.gitlab.clone() }.config("default");
        stack.patch(&config, json!({"spec": {"baseURL": self.url}})).await?;
        stack.apply(&secret(namespace, "build", json!({"token": runner.token}))).await?;
        let reference = json!({"kind": "ProviderConfig", "name": "default"});
        let spec = json!({"forProvider": {"projectId": PROJECT_ID}, "providerConfigRef": reference, "writeConnectionSecretToRef": {"name": "build"}});
        stack
            .apply(&json!({
                "apiVersion": PROJECT_RUNNERS,
                "kind": "Runner",
                "metadata": {"name": "build", "namespace": namespace},
                "spec": spec,
            }))
            .await?;
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "reason": "Available",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        });
        let status = json!({
            "status": {"conditions": [ready], "atProvider": {"id": runner.id}, "external": {"server": self.url}},
        });
        stack.cluster.patch_status(PROJECT_RUNNERS, "Runner", Some(namespace), "build", status).await.map(drop)
    }
}

fn is_write(method: &str, path: &str) -> bool {
    let is_agent_s = path.starts_with("/api/v4/jobs") || path.starts_with("/-/");
    let only_asks = path.starts_with("/api/v3/") || path.ends_with("/graphql");
    method != "GET" && !is_agent_s && !only_asks
}

impl Scenario for Run {
    fn controllers(&self, _: &Stage) -> Vec<Controller<'_>> {
        let program = &self.environment.stack.composites;
        let mut command = program.command();
        // A create that got no answer is searched for until 90 of these have passed.
        command.arg("--retry=20ms");
        // Asking again about a busy runner counts as a write, and must leave room for the silence that ends a run.
        command.arg("--pod-backoff=2s");
        vec![Controller::new(program.name, &program.identity, command)]
    }

    fn external(&self) -> Result<Option<External>> {
        External::http(&if self.is_on_github() { self.github.url().into() } else { self.gitlab.url() }, is_write)
            .map(Some)
    }

    async fn prepare(&mut self, context: &Stage) -> Result<()> {
        self.url = context.external_url().context("there is no proxy")?.into();
        self.github.configure(|it| (it.public_url, it.session_lingers) = (self.url.clone(), POLL_INTERVAL * 2));
        if self.is_on_github() {
            self.environment.stack.apply(&self.credential()).await?;
        }
        let (spec, pods) = match self.story {
            Story::GitHubScaleUp => return Ok(()),
            Story::GitHubDelete => (self.on_github(1), 1),
            Story::GitLabDelete => {
                self.register_in_gitlab().await?;
                (json!({"minRunners": 1, "gitlab": {"runnerRef": {"name": "build"}}}), 1)
            }
            Story::Rollout | Story::GitLabScaleUp => {
                self.register_in_gitlab().await?;
                (json!({"gitlab": {"runnerRef": {"name": "build"}}}), usize::from(self.story == Story::Rollout))
            }
        };
        self.fleet().apply(spec).await?;
        context.await_quiet(POLL_INTERVAL, async || self.fleet().check_running(pods).await).await.map(drop)
    }

    async fn begin(&self) -> Result<()> {
        match self.story {
            Story::Rollout => self.fleet().edit(json!({"template": running_image("next")})).await,
            Story::GitLabScaleUp => Ok(_ = self.gitlab.add_job(PROJECT_ID, &[], LONG)),
            Story::GitLabDelete => self.environment.stack.remove(&self.fleet().object).await,
            Story::GitHubScaleUp => self.fleet().apply(self.on_github(0)).await,
            Story::GitHubDelete => {
                self.environment.stack.remove(&self.credential()).await?;
                self.environment.stack.remove(&self.fleet().object).await
            }
        }
    }

    async fn ending(&self) -> Result<Value> {
        let (fleet, sets) = (self.fleet(), self.github.sets());
        if let (Story::GitHubScaleUp, [set], []) = (self.story, &sets[..], &self.github.jobs()[..]) {
            self.github.add_job(set.id, LONG);
        }
        let (status, secrets) = match self.story {
            Story::GitLabDelete | Story::GitHubDelete => fleet.check_gone().await.map(|()| (Value::Null, 0))?,
            Story::Rollout => {
                (fleet.check_running(1).await?["status"].take(), fleet.children_of("Secret").await?.len())
            }
            // A controller that has been overtaken may retire the pod, which then keeps its job all the same.
            _ => {
                let status = fleet.get().await?["status"].take();
                ensure!(status["phase"] == "Running" && status["busyReplicas"] == 1, "its status is {status}");
                ensure!(fleet.pods().await?.len() == 1, "there is more than one pod");
                (status, fleet.children_of("Secret").await?.len())
            }
        };
        let is_busy = self.gitlab.jobs().iter().all(|job| job.taken_by.is_some())
            && self.github.jobs().iter().all(|job| job.runner.is_some());
        ensure!(is_busy && status["queuedJobs"].as_u64().unwrap_or_default() == 0, "the job is waiting");
        let managers: Vec<_> =
            self.gitlab.runners().iter().map(|runner| (runner.resets, runner.managers.len())).collect();
        let sessions: Vec<_> = self.github.sets().iter().map(|set| set.session.is_some()).collect();
        Ok(json!({
            "secrets": secrets,
            "managers": managers,
            "sessions": sessions,
            "registrations": self.github.runners().len(),
        }))
    }

    async fn review(&self) -> Result<Vec<(&'static str, String)>> {
        let fleet = self.fleet();
        let objects = json!([self.environment.stack.find(&fleet.object).await?, fleet.pods().await?]);
        Ok(vec![("an Event", json!(fleet.events().await?).to_string()), ("the fleet or a pod", objects.to_string())])
    }

    fn secrets(&self) -> Vec<String> {
        let configs = self.github.runners().into_iter().map(|runner| runner.config);
        [ADMIN_TOKEN, "glrt-", sim_github::TOKEN, "eyJ0eXAi", "queue_"]
            .map(String::from)
            .into_iter()
            .chain(configs)
            .collect()
    }

    async fn clean_up(&self) -> Result<()> {
        let (Environment { stack, namespace, .. }, fleet) = (&*self.environment, self.fleet());
        let left =
            stack.find(&fleet.object).await?.into_iter().chain(fleet.children().await?).chain(fleet.events().await?);
        try_join_all(left.map(async |object| {
            if !items(&object["metadata"]["finalizers"]).is_empty() {
                stack.patch(&object, json!({"metadata": {"finalizers": null}})).await?;
            }
            if object["kind"] == "Pod" {
                // The kubelet then kills the agent, which would otherwise wait for its job.
                stack
                    .cluster
                    .patch_status(
                        "v1",
                        "Pod",
                        Some(namespace),
                        crate::objects::name(&object),
                        json!({"status": {"phase": "Failed"}}),
                    )
                    .await?;
            }
            stack.remove(&object).await
        }))
        .await?;
        match stack.find(&self.credential()).await? {
            Some(stuck) => stack.patch(&stuck, json!({"metadata": {"finalizers": null}})).await,
            None => Ok(()),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_survives_every_fault_in_rollout_scale_up_and_deletion() -> Result<()> {
    let stories =
        [Story::Rollout, Story::GitLabScaleUp, Story::GitLabDelete, Story::GitHubScaleUp, Story::GitHubDelete];
    let report =
        Faults::new(POLL_INTERVAL).writes_vary().run(&stories, CONCURRENCY, Environment::open, Run::new).await?;
    println!("{report}");
    report.expect_fault_points(FAULT_POINTS)
}
