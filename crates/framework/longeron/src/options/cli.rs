use std::time::Duration;

use longeron_kube::internal::flags::{Command, CommonFlags, duration};

const ABOUT: &str = "A Crossplane provider. With no command, it reconciles its resources until it is stopped.";
const NOTES: &str = "The cluster is the one that KUBECONFIG names, or else the one that the provider runs in.\n\
                     Durations look like 500ms, 30s or 1h30m. Turn a switch off with --no-SWITCH or --SWITCH=false.";

/// A provider's flags. Those that providers written in Go also have keep their names.
#[derive(clap::Parser)]
#[command(about = ABOUT, long_about = None, after_help = NOTES, args_override_self = true)]
pub(super) struct Cli {
    #[command(flatten)]
    pub(super) common: CommonFlags,
    /// How often each external resource is checked for drift
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    pub(super) poll: Duration,
    /// Honour spec.managementPolicies
    #[arg(long = "enable-management-policies", default_value = "true")]
    pub(super) management_policies: bool,
    /// How often objects are counted for the state metrics
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub(super) poll_state_metric: Duration,
    /// Serve the API groups under this domain, to run beside another provider of the same kinds
    // This flag changes the CRDs, so it may also follow `crds`.
    #[arg(long, value_name = "DOMAIN", global = true)]
    pub(super) api_domain: Option<String>,
    /// How long a new external resource or token may take to show in every read
    #[arg(long, value_name = "DURATION", default_value = "70s", value_parser = duration)]
    pub(super) creation_grace: Duration,
    /// How long a create or reset of unknown outcome may still land
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = duration)]
    pub(super) search_window: Duration,
    /// How long one operation on the external system may take
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    pub(super) call_timeout: Duration,
    /// Let a namespaced provider config read other namespaces, and the provider's environment and files
    #[arg(long)]
    pub(super) trust_namespaced_configs: bool,
    #[command(subcommand)]
    pub(super) command: Option<Command>,
}
