//! Keeps kubeadm join tokens alive, in the cluster that a provider config names.
//!
//! The external resource is a Secret in that cluster's `kube-system`, and the external name is the token's ID.
//!
//! ```no_run
//! use connector_bootstrap::{BootstrapTokens, Clusters};
//!
//! longeron::Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only().serve(BootstrapTokens).main();
//! ```

mod connect;
mod connector;
mod discovery;
mod gap;
mod joins;
mod kubeconfig;
mod look;
mod owned;
mod plan;
mod record;
mod settings;
mod target;
mod token;

pub use connect::Clusters;
pub use connector::BootstrapTokens;
pub use target::Target;
