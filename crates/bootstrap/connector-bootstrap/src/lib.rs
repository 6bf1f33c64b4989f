//! Keeps kubeadm join tokens valid in the cluster that a provider config names.
//!
//! The external resource is a Secret in that cluster's `kube-system`, and the external name is the token's ID.
//!
//! The kind has no [`longeron::TokenSpec`], which is for a secret that is shown once and replaced under the same
//! external name. A join token can be read back, is extended with the same value, must expire once its node has joined,
//! and gets a new ID when it rotates. The framework's renewal window does not fit either: it falls back to two thirds
//! of the lifetime for a TTL under 12 seconds, and a join token is refreshed after one sixth of any TTL.
//!
//! ```no_run
//! use connector_bootstrap::{BootstrapTokens, Clusters};
//!
//! longeron::Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only().serve(BootstrapTokens).main();
//! ```

mod connect;
mod connector;
mod discovery;
mod downtime;
mod joins;
mod kubeconfig;
mod observation;
mod owned;
mod plan;
mod record;
mod settings;
mod target;
mod token;

pub use connect::Clusters;
pub use connector::BootstrapTokens;
pub use target::Target;
