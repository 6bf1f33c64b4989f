//! A strict simulator of GitHub's runner scale sets, at an address of the GitHub Enterprise Server form.
//!
//! It follows what GitHub's own clients show of the protocol, and shares no types with ours. Where GitHub's behaviour
//! is not known, it does whatever is harder on the client: every JSON reply of the Actions service starts with
//! a byte-order mark, and a message that is delivered again has its old statistics.
//!
//! The protocol between a runner and GitHub is not simulated. A JIT config here is base64 of `{"url", "token"}`, with
//! which a stand-in agent posts to `/-/agent/take` for a job, to `check` while that runs, and then to `finish`.

mod auth;
mod http;
mod queue;
mod service;
mod sim;
mod wire;
mod world;

pub use sim::Sim;
pub use world::{Job, JobState, LoggedRequest, Runner, ScaleSet, Session, Settings};

/// A personal access token that may manage every scope's runners.
pub const TOKEN: &str = "ghp_simulated";
/// The ID of the one GitHub App. [`Sim::app_key`] has its key.
pub const APP_ID: u64 = 41;
/// Its client ID.
pub const APP_CLIENT_ID: &str = "Iv23simulated";
/// The ID of its installation.
pub const INSTALLATION_ID: u64 = 4100;
