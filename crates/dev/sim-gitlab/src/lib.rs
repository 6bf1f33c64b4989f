//! A strict simulator of GitLab's API for runners and teams, as a library and a binary.
//!
//! It validates, normalises, authorises and fails as GitLab's source says that GitLab does, and it shares no types
//! with any client, so that a client's misunderstanding shows up as a failed test.
//!
//! ```
//! use sim_gitlab::{Fault, Owner, PROJECT_ID, Sim};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let sim = Sim::start().await?;
//! // The next runner is created, but its ID and token never reach the client.
//! sim.inject(Fault::on("POST", "/api/v4/user/runners").times(1).commit_then_drop());
//!
//! let runner = sim.add_runner(Some(Owner::Project(PROJECT_ID)));
//! assert_eq!(sim.accepts(&runner.token), Some(runner.id));
//! # Ok(()) }
//! ```
//!
//! A new simulator holds the administrator `root` ([`ADMIN_TOKEN`]), the group `acme` ([`GROUP_ID`]) and the project
//! `acme/app` ([`PROJECT_ID`]). Every group and project is private.
//!
//! Under `/api/v4` it serves runners, jobs, groups, projects, members, variables, access tokens and deploy tokens. At
//! `/api/graphql` it answers queries for runners and pending jobs. Where GitLab's behaviour is not known, it does
//! whatever is harder on the client. It is the Enterprise Edition with no licence, unless [`Sim::set_licensed`] gives it
//! one.
//!
//! For a real agent it also takes jobs' logs and artifacts, serves a [`Repository`] by Git's dumb protocol, and has the S3
//! bucket [`BUCKET`] for their cache.
//!
//! # Profiles
//!
//! A [`Profile`], given as [`Config::profile`] or `--profile`, says which GitLab to be. The default is 18.3.
//!
//! | | `17.1` | `18.3` | `newest` |
//! |---|---|---|---|
//! | A missing runner | `404 Not found` | `404 Not found` | `404 Runner Not Found` |
//! | REST `created_at`, `created_by`, `job_execution_status` | no | yes | yes |
//! | `token_expires_at` in REST details, and as a parameter of create | no | no | yes |
//! | The maintenance note is shown to | any reader | any reader | those who may update |
//! | GraphQL status after a verify | `NEVER_CONTACTED` | `OFFLINE` | `NEVER_CONTACTED` |
//! | GraphQL `compatibleRunnerId` | no | yes | yes |
//! | Complexity of `CiRunner.projects` | one point more | | |
//! | Deleting a group or a project | deletes, or with a licence marks | marks for deletion | marks for deletion |
//! | Hidden variables, and descriptions of access tokens | no | yes | yes |
//!
//! `src/profile/behaviour.rs` has every difference, with the file of GitLab's source that it comes from. These words
//! combine with a version and with each other:
//!
//! - **`replicas`**: about half of users' requests see runners, managers, jobs and variables as they were 60 seconds ago. So does
//!   the lookup inside a write: deleting a new runner can answer 404 and leave it, resetting a deleted one can answer
//!   201, and an update skips the fields that the stale copy already has. See [`Sim::set_replica_reads`].
//! - **`fine-grained`**: [`ADMIN_TOKEN`] and the tokens from [`Sim::add_token`] get the same `404 Not Found` for a
//!   runner, project or group that is missing or hidden, and for a runner whose owner was deleted.
//! - **`sub-path`**: GitLab is under `/gitlab`, where the scope `manage_runner` opens nothing.
//!
//! # Control API
//!
//! For tests that run the binary. It takes no credential and shows runner tokens, so keep the simulator away from
//! networks you do not trust. Its requests are not logged, delayed, throttled or faulted.
//!
//! | Request under `/-/sim/` | JSON body | Effect |
//! |---|---|---|
//! | `GET runners` | | Every [`Runner`], with its token |
//! | `GET requests` | | The log, as [`LoggedRequest`]s |
//! | `DELETE requests` | | Empties the log |
//! | `PUT token-lifetime` | `{"seconds": 30}` | Lifetime of tokens issued from now on; `null` for no expiry |
//! | `PUT online` | `{"enabled": true}` | [`Sim::set_online`] |
//! | `PUT graphql` | `{"enabled": false}` | [`Sim::set_graphql`] |
//! | `POST faults` | see below | Injects a [`Fault`] and answers `{"id": 1}` |
//! | `DELETE faults` | | Removes every fault |
//!
//! A fault has a `method`, a `path` and an `effect`, and optionally `times`, `user` and `headers`. The effect is named
//! after a method of [`Fault`] and takes its arguments from `status`, `body` and `seconds`:
//!
//! ```json
//! {"method": "POST", "path": "/api/v4/user/runners", "times": 1, "effect": "commit_then_reply", "status": 502}
//! ```

mod bucket;
mod config;
mod control;
mod duration;
mod fault;
mod git;
mod graphql;
mod log;
mod pipeline;
mod profile;
mod rest;
mod server;
mod sim;
mod state;
mod teams;
mod throttle;
mod wire;
mod world;

pub use bucket::{BUCKET, BUCKET_ACCESS_KEY, BUCKET_SECRET_KEY};
pub use config::{Config, Tls};
pub use duration::parse_duration;
pub use fault::{Fault, FaultId};
pub use log::LoggedRequest;
pub use profile::{Profile, Version};
pub use sim::Sim;
pub use world::{
    AccessLevel, Backup, Job, JobSpec, JobState, Manager, OwnedToken, Owner, ReplicaReads, Repository, Role, Runner,
    RunnerType, Scope,
};

/// The ID of the administrator, `root`.
pub const ADMIN_ID: u64 = 1;
/// The administrator's personal access token, with the scope `api`.
pub const ADMIN_TOKEN: &str = "glpat-simulated-admin";
/// The ID of the group `acme`.
pub const GROUP_ID: u64 = 1;
/// The ID of the project `acme/app`.
pub const PROJECT_ID: u64 = 1;
