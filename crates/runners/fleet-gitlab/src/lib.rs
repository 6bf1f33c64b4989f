//! The GitLab back end of runner fleets.
//!
//! A `Runner` object owns the registration and the token, and every pod shares that token. So nothing here creates or
//! deletes a runner, and a replica needs only a `config.toml` and a system ID of its own.

mod agents;
mod config;
mod listener;
mod pod;
mod pool;
mod shared;
mod source;

use std::sync::Arc;

use fleet::{Backend, Pool};
use longeron::{Connect, prometheus_client::registry::Registry};
use runners_api_types::fleet::FleetSpec;
pub use shared::GitLabFlags;
use shared::Shared;

/// The [`Backend`].
pub struct GitLab(Arc<Shared>);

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
