//! Serves the kinds of `runners.longeron.dev`.

use std::process::ExitCode;

use clap::Parser;
use longeron_kube::{Flags, Manager, flags::domain};
use runner_pool::RunnerPools;

/// Turns runner pools into GitLab runners.
///
/// The cluster is the one that KUBECONFIG names, or else the one that this runs in.
#[derive(Parser)]
#[command(version, args_override_self = true)]
struct Cli {
    /// The domain that provider-gitlab serves its API groups under
    #[arg(long, value_name = "DOMAIN", default_value = "crossplane.io", value_parser = domain)]
    gitlab_api_domain: String,
    /// Where composites' connection Secrets go [default: the namespace that this runs in]
    #[arg(long, value_name = "NAMESPACE", value_parser = domain)]
    connection_secret_namespace: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let pools = longeron_claim::composite(RunnerPools::new(&cli.gitlab_api_domain), cli.connection_secret_namespace);
    Manager::new("runner-controller", cli.flags).with(pools).main()
}
