//! The GitHub back end of runner fleets.
//!
//! A fleet owns a runner scale set, which the managed-resource planner creates and deletes. Each replica is registered
//! in it for one job, and a listener holds its message session.

mod client;
mod connection;
mod credential;
mod lifecycle;
mod listener;
mod messages;
mod pod;
mod pool;
mod roots;
mod shared;
mod target;

use std::sync::Arc;

pub use credential::DefaultCredential;
use fleet::{Backend, Pool};
use runners_api_types::fleet::FleetSpec;
pub use shared::GitHubFlags;
use shared::Shared;

/// The [`Backend`].
pub struct GitHub(Arc<Shared>);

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
