fn main() {
use connector_bootstrap::{BootstrapTokens, Clusters};

longeron::Provider::new("bootstrap", "longeron.dev", Clusters).cluster_scoped_only().serve(BootstrapTokens).main();
}
