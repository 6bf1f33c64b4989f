//! A Crossplane provider for kubeadm join tokens.

use std::process::ExitCode;

use connector_bootstrap::{BootstrapTokens, Clusters};
use longeron::Provider;

fn main() -> ExitCode {
    // Whoever can create a token can add nodes to the cluster, so there is no namespaced kind for tenants.
    let provider = Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only();
    provider.version(env!("CARGO_PKG_VERSION")).serve(BootstrapTokens).main()
}
