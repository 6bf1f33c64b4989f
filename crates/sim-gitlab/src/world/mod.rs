//! GitLab's data and rules, with no knowledge of HTTP.

mod accounts;
mod jobs;
mod namespaces;
mod policy;
mod presence;
mod runner;
mod store;
pub(crate) mod tags;
pub(crate) mod token;
pub(crate) mod validation;

use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

pub use accounts::{Role, Scope};
pub(crate) use accounts::{Token, TokenKind, User};
pub use jobs::{Job, JobState};
pub(crate) use namespaces::Namespace;
pub use namespaces::Owner;
pub(crate) use policy::Viewer;
pub(crate) use presence::Status;
pub use runner::{AccessLevel, Manager, Runner, RunnerType};

use accounts::Accounts;
use namespaces::Namespaces;
use store::Store;

pub(crate) struct World {
    pub(crate) url: String,
    pub(crate) settings: Settings,
    pub(crate) accounts: Accounts,
    pub(crate) namespaces: Namespaces,
    pub(crate) runners: Store,
    pub(crate) jobs: Vec<Job>,
}

pub(crate) struct Settings {
    pub(crate) token_lifetime: Option<Duration>,
    pub(crate) expiry_in_details: bool,
    pub(crate) graphql: bool,
    pub(crate) job_matching: bool,
    pub(crate) online: bool,
    pub(crate) contact_step: Duration,
    pub(crate) runner_limit: usize,
}

impl World {
    pub(crate) fn seeded(url: String) -> Self {
        let (mut accounts, mut namespaces) = (Accounts::default(), Namespaces::default());
        let root = accounts.add_user("root", true);
        accounts.register(crate::ADMIN_TOKEN, root, TokenKind::Classic, &[Scope::Api]);
        accounts.set_role(root, Owner::Group(namespaces.add_group("acme")), Some(Role::Owner));
        namespaces.add_project("acme/app");
        let settings = Settings {
            token_lifetime: None,
            expiry_in_details: false,
            graphql: true,
            job_matching: true,
            online: false,
            contact_step: Duration::ZERO,
            runner_limit: 1000,
        };
        Self { url, settings, accounts, namespaces, runners: Store::default(), jobs: Vec::new() }
    }

    /// A runner with default settings and a fresh token, not yet stored.
    pub(crate) fn draft_runner(&self, owner: Option<Owner>, creator: u64) -> Runner {
        Runner { token_expires_at: self.new_token_expiry(), ..Runner::new(owner, creator) }
    }

    /// The old token dies at once. The new one lives as the settings now say, whatever the first one was given.
    pub(crate) fn reset_token(&mut self, id: u64) -> Option<&Runner> {
        let expiry = self.new_token_expiry();
        self.runners.edit(id, |runner| {
            runner.token = token::for_runner(runner.runner_type);
            runner.token_expires_at = expiry;
            runner.token_rotation_deadline = None;
            runner.resets += 1;
            runner.updated_at = now();
        })
    }

    fn new_token_expiry(&self) -> Option<DateTime<Utc>> {
        after(now(), self.settings.token_lifetime?).map(|expiry| expiry.trunc_subsecs(3))
    }

    /// A shared runner passes to the next project that uses it.
    pub(crate) fn delete_project(&mut self, project: u64) {
        self.namespaces.delete_project(project);
        let owner = Owner::Project(project);
        let assigned: Vec<u64> = self.runners.assigned_to([Some(owner)]).iter().map(|runner| runner.id).collect();
        for id in assigned {
            let runner = self.runners.edit(id, |runner| {
                runner.shared_with.retain(|other| *other != project);
                if runner.owner == Some(owner) && !runner.shared_with.is_empty() {
                    runner.owner = Some(Owner::Project(runner.shared_with.remove(0)));
                }
            });
            if runner.is_some_and(|runner| runner.owner == Some(owner)) {
                self.runners.remove(id);
            }
        }
    }

    /// The runners that could take this owner's jobs: its own, its ancestors' and the instance's.
    pub(crate) fn runners_available_to(&self, owner: Owner) -> Vec<&Runner> {
        self.runners.assigned_to(self.namespaces.lineage(owner).map(Some).chain([None]))
    }
}

/// The time at the precision that REST reports, so that what a client reads equals what is stored.
pub(crate) fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(3)
}

/// `None` if that is beyond the calendar.
pub(crate) fn after(start: DateTime<Utc>, duration: Duration) -> Option<DateTime<Utc>> {
    start.checked_add_signed(TimeDelta::from_std(duration).ok()?)
}
