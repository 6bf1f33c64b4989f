//! A namespace with a GitLab, a runner and one fleet of real agents.

use anyhow::{Context, Result, ensure};
use longeron_testkit::that;
use serde_json::{Value, json};
use sim_gitlab::{JobSpec, JobState, PROJECT_ID, Sim};

use super::{
    DOMAIN,
    images::{Images, repository},
};
use crate::e2e::{
    environment::Environment,
    fleets,
    kubectl::{apply, until},
    team::Team,
};

pub(super) struct Site<'a> {
    pub(super) team: Team,
    pub(super) images: &'a Images,
    pub(super) kind: &'static str,
}

pub(super) fn job(script: &[&str]) -> JobSpec {
    JobSpec { script: script.iter().map(|&line| line.into()).collect(), ..JobSpec::default() }
}

impl<'a> Site<'a> {
    pub(super) async fn new(env: &Environment, images: &'a Images, kind: &'static str) -> Result<Self> {
        let team = fleets::team(env, DOMAIN).await?;
        team.gitlab.sim.set_repository(PROJECT_ID, repository()?);
        apply(&[team.runner("projects", "build", json!({"projectId": PROJECT_ID}))]).await?;
        Ok(Self { team, images, kind })
    }

    pub(super) fn sim(&self) -> &Sim {
        &self.team.gitlab.sim
    }

    /// Arguments for kubectl that name the fleet.
    pub(super) fn fleet(&self) -> String {
        self.team.args(&format!("{} build", self.kind))
    }

    /// Applies the fleet with this `spec`, local images, and these global and runner's lines in its config.
    pub(super) async fn apply(&self, mut spec: Value, global: &str, runner: &str) -> Result<()> {
        let Images { agent, helper, job } = self.images;
        // A job's shell ignores SIGTERM, so its pod would otherwise stay for 30 seconds.
        let executor = format!(
            "image = '{job}', helper_image = '{helper}', poll_interval = 1, pod_termination_grace_period_seconds = 1"
        );
        spec["gitlab"]["config"] = json!(format!("{global}\n[[runners]]\nkubernetes = {{{executor}}}\n{runner}"));
        spec["gitlab"]["runnerRef"] = json!({"name": "build"});
        let mut container = spec.pointer("/template/spec/containers/0").cloned().unwrap_or_default();
        (container["name"], container["image"]) = (json!("runner"), json!(agent));
        spec["template"]["spec"]["containers"] = json!([container]);
        let metadata = json!({"name": "build", "namespace": self.team.namespace});
        apply(&[json!({"apiVersion": "runners.longeron.dev/v1alpha1", "kind": self.kind, "metadata": metadata, "spec": spec})]).await
    }

    pub(super) fn queue(&self, job: JobSpec) -> u64 {
        self.sim().add_job_with(PROJECT_ID, &[], job)
    }

    /// Waits until the job has ended, and fails unless it did so in this state. Returns its log.
    pub(super) async fn ends(&self, id: u64, expected: JobState) -> Result<String> {
        let state = || self.sim().jobs().iter().find(|job| job.id == id).map(|job| job.state);
        let ended =
            until("the job ends", async || that(!matches!(state(), Some(JobState::Pending | JobState::Running)))).await;
        let log = self.sim().job_log(id);
        ended.with_context(|| format!("the log so far:\n{log}"))?;
        ensure!(state() == Some(expected), "the job ended as {:?}:\n{log}", state());
        Ok(log)
    }

    /// Runs a job that must pass. Returns its log.
    pub(super) async fn passes(&self, job: JobSpec) -> Result<String> {
        self.ends(self.queue(job), JobState::Success).await
    }

    /// Starts a job that does not end by itself, and waits until its script runs.
    pub(super) async fn start_long_job(&self) -> Result<u64> {
        let id = self.queue(job(&["echo sleeping-$((6 * 7))", "sleep 3000"]));
        let started = until("the script runs", async || that(self.sim().job_log(id).contains("sleeping-42"))).await;
        started.map(|()| id).with_context(|| self.sim().job_log(id))
    }
}
