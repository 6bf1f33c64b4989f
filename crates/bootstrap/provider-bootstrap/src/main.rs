//! A Crossplane provider for kubeadm join tokens.

use std::process::ExitCode;

use connector_bootstrap::{BootstrapTokens, Clusters};
use longeron::Provider;

fn main() -> ExitCode {
    // Whoever may create a token may add nodes, so there is no kind for tenants.
    let provider = Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only();
    provider.version(env!("CARGO_PKG_VERSION")).serve(BootstrapTokens).main()
}
