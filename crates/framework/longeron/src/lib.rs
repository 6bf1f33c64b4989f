//! A crash-safe reconciler and runtime for Crossplane providers.
//!
//! Declare a [`ManagedKind`], say how to [`Connect`], write a [`Connector`], and hand them to a [`Provider`]. It brings
//! the CRDs, finalizers, policies, connection Secrets, provider configs, Events, metrics and leader election, and
//! the subcommands `diff`, `import` and `check`.
//!
//! ```no_run
//! use std::{path::PathBuf, process::ExitCode};
//!
//! use anyhow::Result;
//! use longeron::*;
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! use tokio::fs;
//!
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Content {
//!     /// What the note says.
//!     text: String,
//! }
//!
//! struct Note;
//!
//! impl ManagedKind for Note {
//!     type Parameters = Content;
//!     type State = Content;
//!     const KIND: &str = "Note";
//!     const PLURAL: &str = "notes";
//!     const DESCRIPTION: &str = "A text file.";
//! }
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Config {
//!     /// Where the notes are kept.
//!     directory: PathBuf,
//! }
//!
//! struct Disk;
//!
//! #[async_trait]
//! impl Connect for Disk {
//!     type Config = Config;
//!     type Client = PathBuf;
//!
//!     fn sources(&self, _: &Config) -> Result<Vec<Source>> {
//!         Ok(Vec::new())
//!     }
//!
//!     async fn connect(&self, config: &Config, _: &Inputs) -> Result<PathBuf> {
//!         Ok(config.directory.clone())
//!     }
//! }
//!
//! #[async_trait]
//! impl Connector for Note {
//!     type Kind = Self;
//!     type Client = PathBuf;
//!
//!     fn external_name(&self, note: &Resource<Self>) -> Option<String> {
//!         Some(note.uid.clone())
//!     }
//!
//!     async fn observe(&self, directory: &PathBuf, note: &Resource<Self>) -> Result<Option<Observed<Self>>> {
//!         let text = match fs::read_to_string(directory.join(&note.uid)).await {
//!             Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
//!             text => text?,
//!         };
//!         let diff = Diff::new().compare("text", Some(&note.parameters.text), &text);
//!         Ok(Some(Observed::new(Content { text }).with_diff(diff)))
//!     }
//!
//!     async fn create(&self, directory: &PathBuf, note: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
//!         fs::write(directory.join(&note.uid), &note.parameters.text).await?;
//!         Ok(Created::new(&note.uid))
//!     }
//!
//!     async fn update(&self, directory: &PathBuf, note: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
//!         fs::write(directory.join(&note.uid), &note.parameters.text).await?;
//!         Ok(Updated::default())
//!     }
//!
//!     async fn delete(&self, directory: &PathBuf, note: &Resource<Self>) -> Result<()> {
//!         Ok(fs::remove_file(directory.join(&note.uid)).await?)
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     Provider::new("notes", "example.org", Disk).cluster_scoped_only().serve(Note).main()
//! }
//! ```

mod commands;
mod config_key;
mod configs;
mod connector;
mod context;
mod controllers;
mod crd;
mod erased;
mod family;
mod index;
mod metrics;
mod migrate;
mod options;
mod prediction;
mod provider;
mod readers;
mod reconciler;
mod references;
mod seal_key;
mod shares;
mod sources;

pub use async_trait::async_trait;
pub use connector::{
    Area, AreaFlag, Check, Connect, Connector, Created, Discovered, Findings, Inputs, Issued, Observed, Progress,
    Resource, Search, Severity, Updated,
};
pub use longeron_core::{
    Column, ConnectionDetails, Creator, CredentialSource, Credentials, Diff, EnvSelector, ErrorClass, FsSelector,
    Identity, KeySelector, ManagedKind, Marker, Operation, OperationKind, Prerequisite, Reference, Replacement, Rule,
    Source, Time, TokenSpec, Version,
};
pub use longeron_core::{
    plan::{Deleted, Deletion, Event},
    wire::Condition,
};
pub use longeron_kube::internal::share::Share;
pub use options::Options;
pub use provider::Provider;
// These appear in our signatures, so callers need the same versions.
pub use {anyhow, chrono, k8s_openapi, kube, prometheus_client, schemars};
