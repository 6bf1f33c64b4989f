//! A real Kubernetes API server for testing Crossplane providers, and a [`conformance`] suite that runs on it.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use anyhow::{Context, ensure};
//! use longeron_testkit::{Cluster, Process, eventually};
//!
//! # async fn example() -> anyhow::Result<()> {
//! # let (crds, manifest) = (vec![], "");
//! let cluster = Cluster::start().await?;
//! cluster.install_crds(&crds).await?;
//!
//! // Run the provider with the rights that Crossplane would give it, and no more.
//! let identity = cluster.provider_identity("provider-example", &crds).await?;
//! let mut command = Command::new("provider-example");
//! command.env("KUBECONFIG", identity.kubeconfig());
//! let provider = Process::spawn(command)?;
//!
//! cluster.apply(manifest).await?;
//! eventually("the bucket has an ID", async || {
//!     let bucket = cluster.get("example.org/v1", "Bucket", None, "logs").await?.context("no bucket")?;
//!     ensure!(bucket["status"]["atProvider"]["id"].is_string(), "status is {}", bucket["status"]);
//!     Ok(())
//! })
//! .await?;
//!
//! ensure!(provider.terminate().await?.success());
//! # Ok(())
//! # }
//! ```
//!
//! # What it needs
//!
//! Linux or macOS, and a directory that holds `etcd`, `kube-apiserver` and `kubectl`: the one named by
//! `KUBEBUILDER_ASSETS`, or else the cache that Longeron's `hack/kube-assets` fills for `KUBE_VERSION`.
//! It does not need root.
//!
//! # What it leaves behind
//!
//! Nothing. Every [`Cluster`] and [`Process`] is cleaned up when it is dropped. If it never is, because it lives in a
//! `static` or the test process exits or is killed, it is cleaned up a moment after that process ends.

mod access;
mod admin;
mod api_proxy;
mod assets;
mod audit;
mod backup;
mod cluster;
pub mod conformance;
mod control_plane;
mod crds;
mod forwarding;
mod garbage;
mod identity;
mod kstatus;
mod objects;
mod pki;
mod poll;
mod process;
mod scratch;
mod snapshot;
mod storage;
mod subcommand;
mod watchdog;

pub use api_proxy::{ApiFault, ApiProxy, ProxiedRequest};
pub use assets::admission_policy_version;
pub use audit::ApiRequest;
pub use backup::{Backup, Restore};
pub use cluster::Cluster;
pub use identity::{Identity, provider_account};
pub use kstatus::kstatus;
pub use poll::{consistently, eventually, eventually_within, that};
pub use process::Process;
pub use snapshot::EtcdSnapshot;
pub use subcommand::Finished;
