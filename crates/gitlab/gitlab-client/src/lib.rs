//! A careful client for GitLab's runners, groups and projects, over a transport of our own.
//!
//! - Each request is sent once and no redirect is followed, so nothing is created twice and the credential goes to
//!   one server only.
//! - Each [`Error`] knows whether the request may have taken effect, says what to do about it, and holds no secret.
//! - Clients with the same server and credential share one quota, which GitLab's own headers set, and the
//!   lowest `maxRequestsPerMinute` that any of them was given.
//!
//! ```
//! use gitlab_client::{Clients, Credential, Options, Server, TokenKind};
//!
//! # fn main() -> anyhow::Result<()> {
//! let server = Server::parse("https://example.com/gitlab/api/v4/")?;
//! let credential = Credential::new(TokenKind::Personal, "glpat-example")?;
//! let client = Clients::default().connect(server, credential, &Options::default())?;
//! assert_eq!(client.server().as_str(), "https://example.com/gitlab");
//! # Ok(()) }
//! ```

mod account;
mod batch;
mod client;
mod clients;
mod clock;
mod credential;
mod endpoints;
mod error;
mod expiry;
mod graphql;
mod jobs;
mod limiter;
mod listing;
mod lookup;
mod metrics;
mod model;
mod owner;
mod quota;
mod rest;
mod route;
mod samples;
mod server;
mod standing;
mod transport;

pub use account::AccountId;
pub use batch::{BatchedRunner, RunnerList};
pub use client::Client;
pub use clients::{Clients, Options};
pub use credential::{Credential, TokenKind};
pub use egress::{Proxy, Roots};
pub use error::{Error, Reason};
pub use graphql::RunnerMetadata;
pub use jobs::{JobQueue, Pending};
pub use listing::Since;
pub use model::{Group, Manager, Note, Project, Runner, Settings, Summary, Token};
pub use owner::{GroupId, Owner, OwnerPath, PathKind, ProjectId};
pub use rest::{Collection, Endpoint};
pub use samples::{SampleQuery, sample_queries};
pub use server::Server;
