//! The handle that tests hold.

use std::sync::Arc;
use std::time::Duration;

use chrono::{NaiveDate, TimeDelta};
use parking_lot::MutexGuard;

use crate::server::Server;
use crate::state::State;
use crate::throttle::Throttle;
use crate::wire::Site;
use crate::world::TokenKind;
use crate::{
    Backup, Config, Fault, FaultId, Job, JobSpec, JobState, LoggedRequest, Owner, Profile, ReplicaReads, Repository,
    Role, Runner, Scope,
};

/// A running simulator. Clones share it, and it stops when the last one is dropped.
///
/// Its methods bypass the API: they skip permissions and validation, and log no request.
/// They read the primary database, and their changes reach a replica as late as any other.
#[derive(Clone)]
pub struct Sim {
    server: Arc<Server>,
}

impl std::fmt::Debug for Sim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sim").field(&self.url()).finish()
    }
}

impl Sim {
    /// Starts as GitLab 18.3 on a free loopback port, in the current Tokio runtime.
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_with(Config::default()).await
    }

    /// Starts as configured. Fails if the address is taken, or the profile or the TLS identity is unusable.
    pub async fn start_with(config: Config) -> anyhow::Result<Self> {
        Ok(Self { server: Arc::new(Server::start(config).await?) })
    }

    /// The base URL, with the sub-path and without a final slash.
    pub fn url(&self) -> String {
        self.server.shared.site.url()
    }

    /// Which GitLab this is. Its `sub_path` is also set if [`Config::sub_path`] was.
    pub fn profile(&self) -> Profile {
        self.server.shared.profile.clone()
    }

    pub(crate) fn site(&self) -> &Site {
        &self.server.shared.site
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.server.shared.lock()
    }
}

/// Groups, projects and users.
impl Sim {
    /// Returns the ID of the group at `path`, creating it and its ancestors if need be.
    pub fn add_group(&self, path: impl AsRef<str>) -> u64 {
        self.state().world.namespaces.add_group(path.as_ref())
    }

    /// Returns the ID of the project at `path`, creating it and its groups if need be.
    pub fn add_project(&self, path: impl AsRef<str>) -> u64 {
        self.state().world.namespaces.add_project(path.as_ref())
    }

    /// The full path of every project, oldest first, including those that are marked for deletion.
    pub fn projects(&self) -> Vec<String> {
        let state = self.state();
        let projects = state.world.namespaces.all().filter(|namespace| matches!(namespace.key, Owner::Project(_)));
        projects.map(|project| project.full_path.clone()).collect()
    }

    /// Renames or transfers a project. Its old path then redirects.
    pub fn move_project(&self, id: u64, path: impl AsRef<str>) {
        self.state().world.namespaces.transfer(Owner::Project(id), path.as_ref());
    }

    /// Deletes a project at once. A runner that another project uses passes to that project.
    ///
    /// Every other runner of the project stays, with no owner. Its token still works, but it gets no jobs. Only an
    /// administrator with a classic token can read or delete it, and nobody can update it or reset its token.
    pub fn delete_project(&self, id: u64) {
        self.state().world.delete_namespace(Owner::Project(id));
    }

    /// Deletes a group and all that it contains. The runners fare as in [`delete_project`](Self::delete_project).
    pub fn delete_group(&self, id: u64) {
        self.state().world.delete_namespace(Owner::Group(id));
    }

    /// Adds a user who belongs to nothing yet.
    pub fn add_user(&self, name: impl AsRef<str>) -> u64 {
        self.state().world.accounts.add_user(name.as_ref(), false)
    }

    /// Sets a user's role in a group or project. A group passes it on to all that it contains.
    pub fn grant(&self, user: u64, on: Owner, role: Role) {
        self.state().world.accounts.set_role(user, on, role);
    }

    /// Issues a personal access token, good as `Private-Token` and as `Authorization: Bearer`.
    ///
    /// It is fine-grained if the profile says so, and otherwise classic.
    pub fn add_token(&self, user: u64, scopes: &[Scope]) -> String {
        let kind = self.state().world.settings.personal_tokens;
        self.issue(user, kind, scopes)
    }

    /// Issues an OAuth token, good only as `Authorization: Bearer`.
    pub fn add_oauth_token(&self, user: u64, scopes: &[Scope]) -> String {
        self.issue(user, TokenKind::OAuth, scopes)
    }

    /// Issues a fine-grained token, to which a hidden runner and a missing one are the same bare 404.
    ///
    /// The scopes stand in for its permissions. Of the versions of GitLab, only the newest has such tokens.
    pub fn add_fine_grained_token(&self, user: u64, scopes: &[Scope]) -> String {
        self.issue(user, TokenKind::FineGrained, scopes)
    }

    fn issue(&self, user: u64, kind: TokenKind, scopes: &[Scope]) -> String {
        let world = &mut self.state().world;
        let now = world.now();
        world.accounts.issue(user, kind, scopes, now)
    }

    /// Makes a user's token stop working as this date begins in UTC, by the server's clock. By default it never does.
    pub fn set_credential_expiry(&self, token: &str, date: Option<NaiveDate>) {
        self.state().world.accounts.set_expiry(token, date);
    }

    /// Revokes a user's token.
    pub fn revoke_token(&self, token: &str) {
        self.state().world.accounts.revoke(token);
    }
}

/// Runners.
impl Sim {
    /// Every runner, oldest first.
    pub fn runners(&self) -> Vec<Runner> {
        self.state().world.runners.all().cloned().collect()
    }

    /// How many runners there are, without copying them.
    pub fn runner_count(&self) -> usize {
        self.state().world.runners.all().len()
    }

    /// The runner with this ID.
    pub fn runner(&self, id: u64) -> Option<Runner> {
        self.state().world.runners.get(id).cloned()
    }

    /// Adds a runner with default settings, made by the administrator. No owner means an instance runner.
    pub fn add_runner(&self, owner: Option<Owner>) -> Runner {
        let world = &mut self.state().world;
        let runner = world.new_runner(owner, crate::ADMIN_ID);
        world.runners.add(runner).clone()
    }

    /// Changes anything but a runner's ID, and says whether it exists. `edit` must not call the simulator.
    pub fn edit_runner(&self, id: u64, edit: impl FnOnce(&mut Runner)) -> bool {
        self.state().world.runners.edit(id, edit).is_some()
    }

    /// Deletes a runner, and says whether it existed.
    pub fn delete_runner(&self, id: u64) -> bool {
        self.state().world.runners.remove(id)
    }

    /// Replaces a runner's token and returns the new one.
    ///
    /// # Panics
    ///
    /// If there is no such runner.
    #[track_caller]
    pub fn reset_token(&self, id: u64) -> String {
        let token = self.state().world.reset_token(id).map(|runner| runner.token);
        token.expect("the runner whose token is reset should exist")
    }

    /// Copies the runners.
    pub fn back_up(&self) -> Backup {
        self.state().world.runners.back_up()
    }

    /// Goes back to a backup. The IDs of the runners that were made since are handed out again.
    pub fn restore(&self, backup: &Backup) {
        self.state().world.runners.restore(backup);
    }

    /// The runner that this token would authenticate now. Unlike the verify endpoint, it changes nothing.
    pub fn accepts(&self, token: &str) -> Option<u64> {
        let world = &self.state().world;
        world.runners.authenticate(token, world.now()).map(|runner| runner.id)
    }
}

/// Jobs.
impl Sim {
    /// Queues a job that only sleeps this long, and returns its ID.
    pub fn add_job(&self, project: u64, tags: &[&str], duration: Duration) -> u64 {
        let script = vec![format!("sleep {}", duration.as_secs_f64())];
        self.add_job_with(project, tags, JobSpec { script, ..JobSpec::default() })
    }

    /// Queues a job, and returns its ID.
    pub fn add_job_with(&self, project: u64, tags: &[&str], spec: JobSpec) -> u64 {
        let world = &mut self.state().world;
        let now = world.now();
        world.jobs.add(project, tags.iter().map(|tag| (*tag).into()).collect(), spec, now)
    }

    /// Gives a project the repository that its jobs clone. Without one, they clone nothing.
    pub fn set_repository(&self, project: u64, repository: Repository) {
        self.state().world.storage.repositories.insert(project, repository);
    }

    /// As much of a job's log as its agent has sent.
    pub fn job_log(&self, id: u64) -> String {
        String::from_utf8_lossy(self.state().world.storage.logs.get(&id).map_or(&[], Vec::as_slice)).into_owned()
    }

    /// The keys of the objects in [`BUCKET`](crate::BUCKET).
    pub fn bucket_keys(&self) -> Vec<String> {
        self.state().world.storage.objects.keys().cloned().collect()
    }

    /// Cancels a job, which its agent learns at its next update.
    pub fn cancel_job(&self, id: u64) {
        self.state().world.jobs.set_state(id, JobState::Canceled);
    }

    /// Every job, oldest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.state().world.jobs.all().to_vec()
    }
}

/// The server's settings.
impl Sim {
    /// Sets the lifetime of runner tokens issued from now on. By default they never expire.
    pub fn set_token_lifetime(&self, lifetime: Option<Duration>) {
        self.state().world.settings.token_lifetime = lifetime;
    }

    /// Overrides whether REST details have `token_expires_at`, which only the newest version shows.
    pub fn set_expiry_in_details(&self, shown: bool) {
        self.state().world.behaviour.expiry_in_details = shown;
    }

    /// When off, REST details have no `maintenance_note` key at all, as before GitLab 17. On by default.
    pub fn set_notes_shown(&self, shown: bool) {
        self.state().world.behaviour.note_in_details = shown;
    }

    /// Decides which of the next requests read stale data. It has no effect on a profile without replicas.
    pub fn set_replica_reads(&self, reads: ReplicaReads) {
        self.state().world.load_balancer.reads = reads;
    }

    /// Puts the server's clock this far ahead of the machine's, or behind it if negative.
    ///
    /// That clock gives the `Date` header and every time stored from now on, and decides what has expired. The request
    /// log keeps the machine's time.
    pub fn set_clock_offset(&self, offset: TimeDelta) {
        self.state().world.settings.clock_offset = offset;
    }

    /// When off, the GraphQL endpoint answers 404. On by default.
    pub fn set_graphql(&self, enabled: bool) {
        self.state().world.settings.graphql = enabled;
    }

    /// Overrides whether GraphQL takes `compatibleRunnerId`, which GitLab does from 18.1.
    pub fn set_job_matching(&self, enabled: bool) {
        self.state().world.behaviour.job_matching = enabled;
    }

    /// When on, the API shows every runner as having made contact at the moment of the read.
    pub fn set_online(&self, online: bool) {
        self.state().world.settings.online = online;
    }

    /// Makes that moment advance only this often, so that two reads in a row mostly agree.
    pub fn set_contact_step(&self, step: Duration) {
        self.state().world.settings.contact_step = step;
    }

    /// Sets how many runners one group or project may have. The default is 1,000.
    pub fn set_runner_limit(&self, limit: usize) {
        self.state().world.settings.runner_limit = limit;
    }

    /// Limits each user's requests per minute, and starts the count afresh. Off by default.
    pub fn set_rate_limit(&self, per_minute: Option<u32>) {
        self.state().throttle = per_minute.map(|limit| Throttle::new(limit, Duration::from_secs(60)));
    }

    /// Like [`set_rate_limit`](Self::set_rate_limit), for tests that cannot wait a minute.
    pub fn set_rate_limit_per(&self, requests: u32, period: Duration) {
        self.state().throttle = Some(Throttle::new(requests, period));
    }

    /// Changes [`Config::latency`].
    pub fn set_latency(&self, latency: Duration) {
        self.state().latency = latency;
    }
}

/// The request log and faults.
impl Sim {
    /// The API requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.state().log.entries().to_vec()
    }

    /// Empties the log.
    pub fn clear_requests(&self) {
        self.state().log.clear();
    }

    /// Makes matching requests go wrong from now on.
    pub fn inject(&self, fault: Fault) -> FaultId {
        self.state().faults.add(fault)
    }

    /// Removes one fault. Requests that it has already caught are not released.
    pub fn clear_fault(&self, id: FaultId) {
        self.state().faults.remove(id);
    }

    /// Removes every fault. Requests already caught are not released.
    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }
}
