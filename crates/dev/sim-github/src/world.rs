//! GitHub's data, with no knowledge of HTTP.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

/// How the server behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The address that it gives out for itself, for clients that come through something else.
    pub public_url: String,
    /// How long each request by a client waits before it is handled. Not at all by default.
    pub latency: Duration,
    /// How long a poll waits for a message. 50 seconds by default.
    pub poll_for: Duration,
    /// How long a session lasts that nobody polls. Two minutes by default.
    pub session_lingers: Duration,
    /// How long an administrator's token lasts. An hour by default.
    pub admin_token_lasts: Duration,
    /// Whether all labels but the first vanish in silence, as on older servers.
    pub drops_labels: bool,
    /// Whether an update leaves a scale set's labels as they are. What GitHub does is not known.
    pub fixes_labels: bool,
}

/// A runner scale set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScaleSet {
    /// Reused only by [`Sim::reuse_set_id`](crate::Sim::reuse_set_id).
    pub id: u64,
    /// When it was created.
    pub created_on: DateTime<Utc>,
    /// Whose it is, such as `orgs/acme`.
    pub scope: String,
    /// Unique within its group.
    pub name: String,
    /// The ID of its runner group.
    pub group: u64,
    /// What `runs-on` can ask for.
    pub labels: Vec<String>,
    /// Its one message session.
    pub session: Option<Session>,
    /// What has yet to go into a message.
    pub(crate) items: VecDeque<Value>,
    /// The message that has not been acknowledged.
    pub(crate) delivered: Option<Value>,
}

/// A message session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Session {
    /// Its ID.
    pub id: String,
    /// The capacity that its last poll gave.
    pub capacity: Option<u64>,
    pub(crate) token: String,
    pub(crate) polls: usize,
    pub(crate) used_at: Instant,
}

/// A runner, registered for one job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runner {
    /// Never reused.
    pub id: u64,
    /// Unique within its scope.
    pub name: String,
    /// The ID of its scale set.
    pub set: u64,
    /// The ID of its job.
    pub job: Option<u64>,
    /// Its JIT config.
    pub config: String,
    pub(crate) token: String,
}

/// The status of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It is on offer to a scale set.
    Available,
    /// The scale set has acquired it.
    Assigned,
    /// A runner has it. It stays so for good if the runner is killed.
    Running,
    /// It ran to its end.
    Succeeded,
    /// Its runner was told to stop, or a user canceled it.
    Canceled,
}

/// A job, which does nothing but take time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// Its request ID, which needs 64 bits.
    pub id: u64,
    /// The ID of its scale set.
    pub set: u64,
    /// How long it takes.
    pub duration: Duration,
    /// Its status.
    pub state: JobState,
    /// When it was queued.
    pub queued_at: DateTime<Utc>,
    /// The name of the runner that took it.
    pub runner: Option<String>,
}

/// One request by a client, recorded as it is answered. Agents' requests are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoggedRequest {
    /// In upper case.
    pub method: String,
    /// Without the query.
    pub path: String,
    /// The status of the reply.
    pub status: u16,
}

/// What a token gives access to.
pub(crate) enum Grant {
    Personal,
    Installation,
    Registration { scope: String },
    Admin { scope: String, until: DateTime<Utc> },
}

/// Answers the requests with this method whose path has this text.
pub(crate) struct Fault {
    pub(crate) method: String,
    pub(crate) text: String,
    pub(crate) status: u16,
    /// Whether the request is carried out first.
    pub(crate) commits: bool,
    /// How many more requests it applies to, if not to all.
    pub(crate) remaining: Option<u32>,
    /// The `Retry-After` header, in seconds.
    pub(crate) retry_after: Option<u64>,
}

impl Fault {
    pub(crate) fn new(method: &str, text: &str, status: u16) -> Self {
        Self { method: method.into(), text: text.into(), status, commits: false, remaining: None, retry_after: None }
    }
}

pub(crate) struct World {
    pub(crate) settings: Settings,
    pub(crate) tokens: HashMap<String, Grant>,
    /// A group's ID is its place here, from 1.
    pub(crate) groups: Vec<String>,
    pub(crate) sets: BTreeMap<u64, ScaleSet>,
    pub(crate) runners: BTreeMap<u64, Runner>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) log: Vec<LoggedRequest>,
    last_id: u64,
}

pub(crate) struct Shared {
    pub(crate) world: Mutex<World>,
    /// Wakes the polls.
    pub(crate) changed: Notify,
}

pub(crate) fn secret(prefix: &str) -> String {
    format!("{prefix}{:032x}", fastrand::u128(..))
}

impl World {
    pub(crate) fn new(public_url: String) -> Self {
        let [poll_for, session_lingers, admin_token_lasts] = [50, 120, 3600].map(Duration::from_secs);
        Self {
            settings: Settings {
                public_url,
                latency: Duration::ZERO,
                poll_for,
                session_lingers,
                admin_token_lasts,
                drops_labels: false,
                fixes_labels: false,
            },
            tokens: [(crate::TOKEN.into(), Grant::Personal)].into(),
            groups: vec!["Default".into()],
            sets: BTreeMap::new(),
            runners: BTreeMap::new(),
            jobs: Vec::new(),
            faults: Vec::new(),
            log: Vec::new(),
            last_id: 0,
        }
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn add_set(&mut self, scope: &str, group: u64, name: &str, labels: Vec<String>) -> u64 {
        let (id, scope, name) = (self.next_id(), scope.into(), name.into());
        self.sets.insert(
            id,
            ScaleSet {
                id,
                created_on: Utc::now(),
                scope,
                name,
                group,
                labels,
                session: None,
                items: VecDeque::new(),
                delivered: None,
            },
        );
        id
    }

    pub(crate) fn find_set(&self, scope: &str, group: u64, name: &str) -> Option<&ScaleSet> {
        self.sets.values().find(|set| set.scope == scope && set.group == group && set.name.eq_ignore_ascii_case(name))
    }

    /// Sets a job's status, and queues the message that tells its scale set.
    pub(crate) fn set_job_state(&mut self, id: u64, state: JobState) {
        let Some(job) = self.jobs.iter_mut().find(|job| job.id == id) else { return };
        job.state = state;
        let (type_, result) = match state {
            JobState::Available => ("JobAvailable", None),
            JobState::Assigned => ("JobAssigned", None),
            JobState::Running => ("JobStarted", None),
            JobState::Succeeded => ("JobCompleted", Some("succeeded")),
            JobState::Canceled => ("JobCompleted", Some("canceled")),
        };
        let runner = self.runners.values().find(|runner| runner.job == Some(id)).map(|runner| runner.id);
        let item = json!({
            "messageType": type_,
            "runnerRequestId": if state == JobState::Available { id } else { 0 },
            "jobId": format!("job-{id}"),
            "queueTime": job.queued_at.to_rfc3339(),
            "finishTime": "0001-01-01T00:00:00",
            "runnerId": runner.unwrap_or_default(),
            "runnerName": job.runner.as_deref().unwrap_or_default(),
            "result": result,
        });
        self.sets.entry(job.set).and_modify(|set| set.items.push_back(item));
        if result.is_some() {
            self.runners.retain(|_, runner| runner.job != Some(id));
        }
    }

    pub(crate) fn statistics(&self, set: u64) -> Value {
        let count = |state| self.jobs.iter().filter(|job| job.set == set && job.state == state).count();
        let (assigned, running) = (count(JobState::Assigned), count(JobState::Running));
        let registered = self.runners.values().filter(|runner| runner.set == set).count();
        json!({
            "totalAvailableJobs": count(JobState::Available),
            "totalAcquiredJobs": 0,
            "totalAssignedJobs": assigned + running,
            "totalRunningJobs": running,
            "totalRegisteredRunners": registered,
            "totalBusyRunners": running,
            "totalIdleRunners": registered.saturating_sub(running),
        })
    }
}
