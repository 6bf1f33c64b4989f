//! What the tests of the binaries share: a real API server, the provider under Crossplane's role, and a simulated GitLab.

mod conditions;
mod installation;
mod runner;
mod world;

pub use installation::{Installation, crds_of, provider_binary};
pub use runner::{Kind, Owner, Runner};
pub use world::World;
