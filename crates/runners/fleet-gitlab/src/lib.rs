//! The GitLab back end of runner fleets.
//!
//! A `Runner` object owns the registration and the token, and every pod shares that token. So nothing here creates or
//! deletes a runner, and a replica needs only a `config.toml` and a system ID of its own.

mod agents;
mod cache_inputs;
mod config;
mod hints;
mod listener;
mod pod;
mod pool;
mod source;
mod webhook;

pub use pool::{GitLab, GitLabFlags};
