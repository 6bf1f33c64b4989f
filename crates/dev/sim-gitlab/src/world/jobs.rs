//! The job queue.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::replica::Table;
use super::{Owner, Runner, World};

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It waits for a runner.
    Pending,
    /// An agent has taken it. It stays so for good if the agent is killed.
    Running,
    /// The agent said that it passed.
    Success,
    /// The agent said that it failed, or was aborted.
    Failed,
    /// A user canceled it.
    Canceled,
}

/// A CI job, which does nothing but take time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// Never reused.
    pub id: u64,
    /// Its project's ID.
    pub project: u64,
    /// The tags that a runner needs in order to take it.
    pub tags: Vec<String>,
    /// How long its script sleeps.
    pub duration: Duration,
    /// How far it has come.
    pub state: JobState,
    /// When it was queued.
    pub queued_at: DateTime<Utc>,
    /// When an agent took it.
    pub started_at: Option<DateTime<Utc>>,
    /// The runner's ID and the agent's system ID, once one has taken it.
    pub taken_by: Option<(u64, String)>,
    #[serde(skip)]
    pub(crate) token: String,
}

/// In order of ID.
impl Table for Vec<Job> {
    type Change = Job;

    fn apply(&mut self, job: Job) {
        match self.binary_search_by_key(&job.id, |stored| stored.id) {
            Ok(index) => self[index] = job,
            Err(index) => self.insert(index, job),
        }
    }
}

impl World {
    pub(crate) fn add_job(&mut self, project: u64, tags: Vec<String>, duration: Duration) -> u64 {
        let (id, token) = (self.jobs.primary().len() as u64 + 1, format!("glcbt-{:032x}", fastrand::u128(..)));
        let state = JobState::Pending;
        self.jobs.write(Job {
            id,
            project,
            tags,
            duration,
            state,
            queued_at: self.now(),
            started_at: None,
            taken_by: None,
            token,
        });
        id
    }

    pub(crate) fn job(&self, id: u64) -> Option<&Job> {
        self.jobs.primary().iter().find(|job| job.id == id)
    }

    pub(crate) fn set_job_state(&mut self, id: u64, state: JobState) {
        if let Some(job) = self.job(id).filter(|job| job.state != state) {
            self.jobs.write(Job { state, ..job.clone() });
        }
    }

    /// Oldest first.
    pub(crate) fn pending_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.read().iter().filter(|job| job.state == JobState::Pending)
    }

    /// Whether the runner could take the job if it were not paused.
    pub(crate) fn suits(&self, job: &Job, runner: &Runner) -> bool {
        let project = Owner::Project(job.project);
        let is_in_reach = runner.assignments().any(|to| to.is_none_or(|to| self.namespaces.contains(to, project)));
        is_in_reach && if job.tags.is_empty() { runner.run_untagged } else { runner.has_tags(&job.tags) }
    }

    /// Gives the agent the oldest job that its runner can take.
    pub(crate) fn take_job(&mut self, runner: u64, system_id: &str) -> Option<&Job> {
        let taker = self.runners.get(runner).filter(|runner| !runner.paused)?;
        let job = self.pending_jobs().find(|job| self.suits(job, taker))?.clone();
        let (id, taken_by) = (job.id, Some((runner, system_id.into())));
        self.jobs.write(Job { state: JobState::Running, started_at: Some(self.now()), taken_by, ..job });
        self.job(id)
    }

    /// Whether one of the runner's agents, or with `None` any, has a job.
    pub(crate) fn is_busy(&self, runner: u64, system_id: Option<&str>) -> bool {
        let mut takers =
            self.jobs.read().iter().filter(|job| job.state == JobState::Running).flat_map(|job| &job.taken_by);
        takers.any(|(id, agent)| *id == runner && system_id.is_none_or(|wanted| wanted == agent))
    }
}
