//! Serves `ClaimOffer`s, and binds their claims.

use std::process::ExitCode;

use clap::Parser;
use longeron_claim::{Flags, Manager};

/// Offers namespaced claims for cluster-scoped composite resources, and binds them.
///
/// The cluster is the one that KUBECONFIG names, or else the one that this runs in.
#[derive(Parser)]
#[command(version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    Manager::new("claim-controller", Cli::parse().flags).with(longeron_claim::offers()).main()
}
