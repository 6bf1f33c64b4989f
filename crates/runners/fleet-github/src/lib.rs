//! The GitHub back end of runner fleets.
//!
//! A fleet owns a runner scale set, whose life the managed-resource planner decides. Each member is registered in it
//! for one job, and a listener holds its message session.

mod client;
mod connection;
mod credential;
mod lifecycle;
mod listener;
mod messages;
mod pod;
mod pool;
mod roots;
mod target;

use std::sync::Arc;

pub use credential::DefaultCredential;
use fleet::{Backend, Pool};
use runners_api_types::fleet::FleetSpec;

/// The flags of the GitHub back end.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct GitHubFlags {
    /// The agent's image, where a fleet's template gives none
    #[arg(long, value_name = "IMAGE", default_value = "ghcr.io/actions/actions-runner:2.338.2")]
    github_runner_image: String,
    #[command(flatten)]
    default: DefaultCredential,
}

/// The [`Backend`].
pub struct GitHub(Arc<Shared>);

struct Shared {
    flags: GitHubFlags,
    /// Held from the look at a scale set that a user has named until the fleet's status says that it has it.
    importing: tokio::sync::Mutex<()>,
}

impl GitHub {
    /// The back end with these flags. A default credential that is wrong fails the fleets that use it, and no more.
    pub fn new(flags: GitHubFlags) -> Self {
        Self(Arc::new(Shared { flags, importing: Default::default() }))
    }
}

impl Backend for GitHub {
    fn pool(&self, spec: &FleetSpec) -> Option<Box<dyn Pool>> {
        spec.github.as_ref().map(|_| Box::new(pool::ScaleSetPool::new(self.0.clone())) as _)
    }
}
