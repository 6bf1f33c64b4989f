//! The GitHub back end of runner fleets.
//!
//! A fleet owns a runner scale set, which the managed-resource planner creates and deletes. Each replica is registered
//! in it for one job, and a listener holds its message session.

mod client;
mod connection;
mod credential;
mod labels;
mod lifecycle;
mod listener;
mod messages;
mod pod;
mod pool;
mod roots;
mod target;

pub use credential::DefaultCredential;
pub use pool::{GitHub, GitHubFlags};
