//! Checks, against a real GitLab, each thing that the provider assumes of it.
//!
//! A [`Suite`] makes a scratch project, checks each [`Assumption`] inside it, and removes what it made. It speaks raw
//! HTTP, so that a mistake in `gitlab-client` cannot hide a difference in GitLab. Only the text of the GraphQL queries
//! comes from that crate.

mod api;
mod checks;
mod cleanup;
mod config;
mod context;
mod inventory;
mod poll;
mod reply;
mod report;
mod runner;
mod session;
mod suite;

pub use checks::{Assumption, assumptions};
pub use config::{Address, Config, Token};
pub use context::Context;
pub use report::{Cleanup, Outcome, Problem, Report, Verdict};
pub use suite::Suite;
