//! The job queue.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::namespaces::Namespaces;
use super::replica::{Replicated, Table};
use super::{Owner, Runner};

/// The status of a job.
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

/// What a job does, as `.gitlab-ci.yml` would say it.
#[derive(Clone, Debug, Default)]
pub struct JobSpec {
    /// Its shell commands.
    pub script: Vec<String>,
    /// Its variables, with their values.
    pub variables: Vec<(String, String)>,
    /// The images of its services.
    pub services: Vec<String>,
    /// The paths that it uploads as artifacts.
    pub artifacts: Vec<String>,
    /// The IDs of the jobs whose artifacts it downloads.
    pub dependencies: Vec<u64>,
    /// The paths that it restores from the cache, and saves there.
    pub cache: Vec<String>,
}

/// A CI job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// Never reused.
    pub id: u64,
    /// Its project's ID.
    pub project: u64,
    /// The tags that a runner needs in order to take it.
    pub tags: Vec<String>,
    /// What it does.
    #[serde(skip)]
    pub spec: JobSpec,
    /// Its status.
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

impl Job {
    /// Whether the runner could take the job if it were not paused.
    pub(crate) fn matches(&self, runner: &Runner, namespaces: &Namespaces) -> bool {
        let project = Owner::Project(self.project);
        let is_in_reach = runner.assignments().any(|to| to.is_none_or(|to| namespaces.contains(to, project)));
        is_in_reach && if self.tags.is_empty() { runner.run_untagged } else { runner.has_tags(&self.tags) }
    }
}

/// Every job. Reads may come from a replica unless they say otherwise. Writes go to the primary.
pub(crate) struct Jobs {
    pub(super) rows: Replicated<Vec<Job>>,
}

impl Jobs {
    /// Oldest first.
    pub(crate) fn all(&self) -> &[Job] {
        self.rows.read()
    }

    pub(crate) fn add(&mut self, project: u64, tags: Vec<String>, spec: JobSpec, queued_at: DateTime<Utc>) -> u64 {
        let (id, token) = (self.rows.primary().len() as u64 + 1, format!("glcbt-{:032x}", fastrand::u128(..)));
        let state = JobState::Pending;
        self.rows.write(Job { id, project, tags, spec, state, queued_at, started_at: None, taken_by: None, token });
        id
    }

    pub(crate) fn on_primary(&self, id: u64) -> Option<&Job> {
        self.rows.primary().iter().find(|job| job.id == id)
    }

    /// The running job that has this token.
    pub(crate) fn running_with(&self, token: &str) -> Option<&Job> {
        self.rows.primary().iter().find(|job| job.token == token && job.state == JobState::Running)
    }

    pub(crate) fn set_state(&mut self, id: u64, state: JobState) {
        if let Some(job) = self.on_primary(id).filter(|job| job.state != state) {
            self.rows.write(Job { state, ..job.clone() });
        }
    }

    /// Oldest first.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Job> {
        self.all().iter().filter(|job| job.state == JobState::Pending)
    }

    /// Gives the agent the oldest job that its runner can take.
    pub(crate) fn take(
        &mut self,
        runner: &Runner,
        system_id: &str,
        namespaces: &Namespaces,
        now: DateTime<Utc>,
    ) -> Option<&Job> {
        let job = self.pending().find(|job| !runner.paused && job.matches(runner, namespaces))?.clone();
        let (id, taken_by) = (job.id, Some((runner.id, system_id.into())));
        self.rows.write(Job { state: JobState::Running, started_at: Some(now), taken_by, ..job });
        self.on_primary(id)
    }

    /// Whether one of the runner's agents, or with `None` any, has a job.
    pub(crate) fn is_busy(&self, runner: u64, system_id: Option<&str>) -> bool {
        let mut takers = self.all().iter().filter(|job| job.state == JobState::Running).flat_map(|job| &job.taken_by);
        takers.any(|(id, agent)| *id == runner && system_id.is_none_or(|wanted| wanted == agent))
    }
}
