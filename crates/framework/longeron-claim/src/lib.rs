//! Binds namespaced claims to cluster-scoped composite resources (XRs), and runs composites written in Rust.
//!
//! [`offers`] serves `ClaimOffer`s, which work for any kind of XR. [`composite`] reconciles one kind of XR with a
//! [`Composite`], where Crossplane would use a Composition.
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! use clap::Parser;
//! use longeron_claim::{ApiResource, Child, Children, Composite, Desired, Flags, Manager, Xr};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! use serde_json::json;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Spec {
//!     /// Where the files are kept.
//!     region: String,
//! }
//!
//! #[derive(Serialize, JsonSchema)]
//! struct Status {}
//!
//! struct Archives(ApiResource);
//!
//! impl Composite for Archives {
//!     type Spec = Spec;
//!     type Status = Status;
//!     const GROUP: &str = "example.org";
//!     const KIND: &str = "XArchive";
//!     const PLURAL: &str = "xarchives";
//!     const DESCRIPTION: &str = "A place to keep files.";
//!
//!     fn child_kinds(&self) -> Vec<ApiResource> {
//!         vec![self.0.clone()]
//!     }
//!
//!     fn compose(&self, xr: &Xr<Spec>, children: &Children) -> anyhow::Result<Desired<Status>> {
//!         let bucket = Child::new(&self.0, json!({"forProvider": {"region": xr.spec.region}}));
//!         let ready = children.get("bucket").is_some_and(|it| it.trouble("Ready").is_none());
//!         Ok(Desired::new(Status {}).with_child("bucket", bucket).ready(ready))
//!     }
//! }
//!
//! #[derive(Parser)]
//! struct Cli {
//!     #[command(flatten)]
//!     flags: Flags,
//! }
//!
//! fn main() -> ExitCode {
//!     let archives = Archives(longeron_claim::kind("storage.example.org", "v1", "Bucket", "buckets"));
//!     Manager::new("archive-controller", Cli::parse().flags)
//!         .with(longeron_claim::offers())
//!         .with(longeron_claim::composite(archives, None))
//!         .main()
//! }
//! ```

mod claim;
mod composite;
mod keys;
mod offer;
mod primary;
mod reference;
mod restore;
mod secret;
mod status;
#[cfg(test)]
mod testing;

pub use composite::{Child, Children, Composite, Desired, Observed, Xr, composite};
pub use kube::core::ApiResource;
pub use longeron_core::{Column, ConnectionDetails};
pub use longeron_kube::{Controller, Flags, Manager};
pub use offer::offers;

/// Names a kind for [`Composite::child_kinds`].
pub fn kind(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    longeron_kube::internal::cluster::resource(group, version, kind, plural)
}
