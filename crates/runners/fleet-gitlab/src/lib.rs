//! The GitLab back end of runner fleets.
//!
//! A `Runner` object owns the registration and the token, and every pod shares that token. So nothing here creates or
//! deletes a runner, and a member needs only a `config.toml` and a system ID of its own.

mod agents;
mod config;
mod listener;
mod pod;
mod pool;
mod source;

use std::{sync::Arc, time::Duration};

use fleet::{Backend, Pool};
use longeron::{Connect, prometheus_client::registry::Registry};
use longeron_kube::internal::flags::{domain, duration};
use runners_api_types::fleet::FleetSpec;

/// The flags of the GitLab back end.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitLabFlags {
    /// The domain that provider-gitlab serves its API groups under
    #[arg(long, value_name = "DOMAIN", default_value = "crossplane.io", value_parser = domain)]
    pub gitlab_api_domain: String,
    /// The agent's image, where a fleet's template gives none
    #[arg(long, value_name = "IMAGE", default_value = "gitlab/gitlab-runner:v19.3.0")]
    gitlab_runner_image: String,
    /// How often an AutoscalingRunnerSet asks GitLab for pending jobs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    gitlab_poll: Duration,
}

/// The [`Backend`].
pub struct GitLab(Arc<Shared>);

struct Shared {
    flags: GitLabFlags,
    /// Makes the clients that sign in as a user, and keeps a request budget for each credential.
    users: gitlab_config::GitLab,
    /// Makes those that sign in with a runner's token.
    agents: gitlab_client::Clients,
}

impl GitLab {
    /// The back end with these flags.
    pub fn new(flags: GitLabFlags) -> Self {
        Self(Arc::new(Shared { flags, users: Default::default(), agents: Default::default() }))
    }
}

impl Backend for GitLab {
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>> {
        spec.gitlab.as_ref().map(|_| Box::new(pool::Runner::new(self.0.clone())) as _)
    }

    fn register_metrics(&self, registry: &mut Registry) {
        self.0.users.register_metrics(registry);
    }
}
