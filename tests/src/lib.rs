//! What the tests of the binaries share: a real API server, the provider under Crossplane's role, and a simulated GitLab.

mod conditions;
mod installation;
mod managed;
mod runner;
mod team;
mod world;

pub use installation::{Installation, ONLY_RUNNERS, crds_of, provider_binary};
pub use managed::Managed;
pub use runner::{Kind, Owner, Runner};
pub use team::MASKED_VALUE;
pub use world::World;
