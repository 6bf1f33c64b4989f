//! What all fleets of this back end share.

use crate::credential::DefaultCredential;

/// The flags of the GitHub back end.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitHubFlags {
    /// The agent's image, where a fleet's template gives none
    #[arg(long, value_name = "IMAGE", default_value = "ghcr.io/actions/actions-runner:2.338.2")]
    pub(crate) github_runner_image: String,
    #[command(flatten)]
    pub(crate) default: DefaultCredential,
}

pub(crate) struct Shared {
    pub(crate) flags: GitHubFlags,
    /// Locked during an import, from reading the scale set until status records it, so that two fleets cannot take one.
    pub(crate) importing: tokio::sync::Mutex<()>,
}
