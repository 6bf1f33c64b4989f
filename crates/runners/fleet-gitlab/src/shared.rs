//! What all fleets of this back end share.

use std::time::Duration;

use longeron_kube::internal::flags::{domain, duration};

/// The flags of the GitLab back end.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitLabFlags {
    /// The domain that provider-gitlab serves its API groups under
    #[arg(long, value_name = "DOMAIN", default_value = "crossplane.io", value_parser = domain)]
    pub gitlab_api_domain: String,
    /// The agent's image, where a fleet's template gives none
    #[arg(long, value_name = "IMAGE", default_value = "gitlab/gitlab-runner:v19.3.0")]
    pub(crate) gitlab_runner_image: String,
    /// How often an AutoscalingRunnerSet asks GitLab for pending jobs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub(crate) gitlab_poll: Duration,
}

pub(crate) struct Shared {
    pub(crate) flags: GitLabFlags,
    /// Makes the clients that sign in as a user, and keeps a request budget for each credential.
    pub(crate) users: gitlab_config::GitLab,
    /// Makes those that sign in with a runner's token.
    pub(crate) agents: gitlab_client::Clients,
}
