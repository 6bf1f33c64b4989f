//! GitLab's data and rules, with no knowledge of HTTP.

mod accounts;
mod contact;
mod holdings;
mod jobs;
mod namespaces;
mod policy;
mod replica;
mod runner;
mod storage;
mod store;
pub(crate) mod tags;
pub(crate) mod token;
pub(crate) mod validation;

use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

pub(crate) use accounts::{Membership, Token, User};
pub use accounts::{Role, Scope};
pub(crate) use contact::{LastContact, has_polled};
pub use holdings::OwnedToken;
pub(crate) use holdings::Variable;
pub use jobs::{Job, JobSpec, JobState};
pub(crate) use namespaces::Namespace;
pub use namespaces::Owner;
pub(crate) use policy::Viewer;
pub use replica::ReplicaReads;
pub(crate) use runner::Status;
pub use runner::{AccessLevel, Manager, Runner, RunnerType};
pub use storage::Repository;
pub use store::Backup;
pub(crate) use token::TokenKind;

use crate::profile::{Behaviour, Profile};
use accounts::Accounts;
use holdings::Variables;
use jobs::Jobs;
use namespaces::Namespaces;
use replica::{LoadBalancer, Replicated};
use storage::Storage;
use store::Store;

pub(crate) struct World {
    pub(crate) url: String,
    pub(crate) is_under_sub_path: bool,
    pub(crate) behaviour: Behaviour,
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) namespaces: Namespaces,
    pub(crate) runners: Store,
    pub(crate) jobs: Jobs,
    pub(crate) variables: Replicated<Variables>,
    /// Every token that was ever made, in the order of their IDs.
    pub(crate) owned_tokens: Vec<OwnedToken>,
    pub(crate) storage: Storage,
    pub(crate) load_balancer: LoadBalancer,
}

pub(crate) struct Settings {
    pub(crate) token_lifetime: Option<Duration>,
    /// The kind of a personal access token, unless another is asked for.
    pub(crate) personal_tokens: TokenKind,
    /// How far the server's clock is ahead of the machine's.
    pub(crate) clock_offset: TimeDelta,
    pub(crate) graphql: bool,
    /// Whether the server has a Premium licence.
    pub(crate) licensed: bool,
    pub(crate) online: bool,
    pub(crate) contact_step: Duration,
    pub(crate) runner_limit: usize,
}

impl World {
    pub(crate) fn seeded(url: String, profile: &Profile) -> Self {
        let personal_tokens = if profile.fine_grained { TokenKind::FineGrained } else { TokenKind::Classic };
        let (mut accounts, mut namespaces) = (Accounts::default(), Namespaces::default());
        let root = accounts.add_user("root", true);
        accounts.register(crate::ADMIN_TOKEN, root, personal_tokens, &[Scope::Api], Utc::now());
        accounts.set_role(root, Owner::Group(namespaces.add_group("acme")), Role::Owner);
        namespaces.add_project("acme/app");
        let settings = Settings {
            token_lifetime: None,
            personal_tokens,
            clock_offset: TimeDelta::zero(),
            graphql: true,
            licensed: false,
            online: false,
            contact_step: Duration::ZERO,
            runner_limit: 1000,
        };
        Self {
            url,
            is_under_sub_path: profile.sub_path,
            behaviour: Behaviour::of(profile.version),
            settings,
            accounts,
            namespaces,
            runners: Store::new(profile.replica_lag),
            storage: Storage::default(),
            jobs: Jobs { rows: Replicated::new(profile.replica_lag) },
            variables: Replicated::new(profile.replica_lag),
            owned_tokens: Vec::new(),
            load_balancer: LoadBalancer::default(),
        }
    }

    /// The server's time, at the precision that REST reports, so that what a client reads equals what is stored.
    pub(crate) fn now(&self) -> DateTime<Utc> {
        let machine = Utc::now();
        machine.checked_add_signed(self.settings.clock_offset).unwrap_or(machine).trunc_subsecs(3)
    }

    /// Handles one request of a user, whose reads may go to the replica. Writes always go to the primary.
    pub(crate) fn load_balanced<T>(&mut self, handle: impl FnOnce(&mut Self) -> T) -> T {
        let is_stale = self.load_balancer.next_is_stale();
        self.read_from_replica(is_stale);
        let outcome = handle(self);
        self.use_primary();
        outcome
    }

    /// Sends the rest of this request's reads to the primary, as the start of a transaction does.
    pub(crate) fn use_primary(&mut self) {
        self.read_from_replica(false);
    }

    fn read_from_replica(&mut self, enabled: bool) {
        self.runners.rows.read_from_replica(enabled);
        self.jobs.rows.read_from_replica(enabled);
        self.variables.read_from_replica(enabled);
    }

    /// A runner with default settings and a fresh token, not yet stored.
    pub(crate) fn new_runner(&self, owner: Option<Owner>, creator: u64) -> Runner {
        let runner = Runner::new(owner, creator, self.now());
        let token = token::for_runner(self.behaviour.token_format, runner.runner_type);
        Runner { token, token_expires_at: self.new_token_expiry(), ..runner }
    }

    /// The old token dies at once. The new one lives as the settings now say, whatever the first one was given.
    ///
    /// Returns the runner that was read, with the new token, even if the primary no longer has a runner to store it in.
    pub(crate) fn reset_token(&mut self, id: u64) -> Option<Runner> {
        let mut read = self.runners.get(id)?.clone();
        let token = token::for_runner(self.behaviour.token_format, read.runner_type);
        let (expiry, now) = (self.new_token_expiry(), self.now());
        let reset = |runner: &mut Runner| {
            runner.token.clone_from(&token);
            runner.token_expires_at = expiry;
            runner.token_rotation_deadline = None;
            runner.resets += 1;
            runner.updated_at = now;
        };
        self.runners.edit(id, reset);
        reset(&mut read);
        Some(read)
    }

    fn new_token_expiry(&self) -> Option<DateTime<Utc>> {
        after(self.now(), self.settings.token_lifetime?).map(|expiry| expiry.trunc_subsecs(3))
    }

    /// Deletes a project, or a group and all that it contains.
    ///
    /// GitLab deletes only the assignments of their runners. A shared runner thus passes to the next project that uses
    /// it, and any other is left without an owner (`owner` in `app/models/ci/runner.rb`).
    pub(crate) fn delete_namespace(&mut self, key: Owner) {
        self.use_primary();
        let deleted = self.namespaces.delete(key);
        let tokens = self.owned_tokens.iter().filter(|token| deleted.contains(&token.owner));
        tokens.map(|token| token.id).collect::<Vec<_>>().into_iter().for_each(|id| self.revoke_owned_token(id));
        let is_deleted = |project: u64| deleted.contains(&Owner::Project(project));
        let assigned = self.runners.assigned_to(deleted.iter().copied().map(Some));
        for id in assigned.iter().map(|runner| runner.id).collect::<Vec<_>>() {
            self.runners.edit(id, |runner| {
                runner.shared_with.retain(|project| !is_deleted(*project));
                if runner.owner.is_some_and(|owner| deleted.contains(&owner)) && !runner.shared_with.is_empty() {
                    runner.owner = Some(Owner::Project(runner.shared_with.remove(0)));
                }
            });
        }
        let waiting: Vec<_> = self.jobs.pending().filter(|job| is_deleted(job.project)).map(|job| job.id).collect();
        waiting.into_iter().for_each(|id| self.jobs.set_state(id, JobState::Canceled));
    }

    /// Whether a DELETE only marks a group or a project for deletion.
    pub(crate) fn delays_deletion(&self) -> bool {
        self.behaviour.delays_deletion || self.settings.licensed
    }

    /// Changes the variables of an owner, in the primary database.
    pub(crate) fn edit_variables(&mut self, owner: Option<Owner>, edit: impl FnOnce(&mut Vec<Variable>)) {
        let mut variables = self.variables.primary().of(owner).to_vec();
        edit(&mut variables);
        self.variables.write((owner, variables));
    }

    pub(crate) fn revoke_owned_token(&mut self, id: u64) {
        if let Some(token) = self.owned_tokens.iter_mut().find(|token| token.id == id) {
            token.revoked = true;
            self.accounts.revoke(&token.secret);
        }
    }

    /// Whether the runner's project or group has been deleted.
    pub(crate) fn is_ownerless(&self, runner: &Runner) -> bool {
        runner.owner.is_some_and(|owner| self.namespaces.get(owner).is_none())
    }

    /// The runners that could take this owner's jobs: its own, its ancestors' and the instance's.
    pub(crate) fn runners_available_to(&self, owner: Owner) -> Vec<&Runner> {
        self.runners.assigned_to(self.namespaces.self_and_ancestors(owner).map(Some).chain([None]))
    }
}

/// `None` if that is beyond the calendar.
pub(crate) fn after(start: DateTime<Utc>, duration: Duration) -> Option<DateTime<Utc>> {
    start.checked_add_signed(TimeDelta::from_std(duration).ok()?)
}
