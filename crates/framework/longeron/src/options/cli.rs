use std::{path::PathBuf, time::Duration};

use longeron_kube::internal::flags::{CommonFlags, duration};

use crate::commands::{check, diff, import};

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
    /// Serve only these kinds, such as Bucket, or Bucket.storage for one API group [default: all]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', global = true)]
    pub(super) kinds: Vec<String>,
    /// How long a new external resource or token may take to show in every read
    #[arg(long, value_name = "DURATION", default_value = "70s", value_parser = duration)]
    pub(super) creation_grace: Duration,
    /// How long a create or reset of unknown outcome may still land
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = duration)]
    pub(super) search_window: Duration,
    /// How long one operation on the external system may take
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    pub(super) call_timeout: Duration,
    /// How long the external system may work on a create, update or delete that it has accepted
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub(super) operation_timeout: Duration,
    /// How long a token goes on working after its successor is published
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub(super) token_overlap: Duration,
    /// Let a namespaced provider config read other namespaces, and the provider's environment and files
    #[arg(long)]
    pub(super) trust_namespaced_configs: bool,
    #[command(subcommand)]
    pub(super) command: Option<Command>,
}

/// What a provider can do in place of running its controllers.
#[derive(Clone, Debug, clap::Subcommand)]
#[command(about = None, long_about = None)]
pub(crate) enum Command {
    /// Print the CRDs as YAML
    Crds {
        /// Write one file per CRD to this directory instead
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Store every object in its CRD's storage version, so that a later release can drop the other versions
    Migrate,
    /// Show what the provider would do if manifests were applied, and change nothing
    #[command(after_help = "The exit code is 0 for no change, 1 for changes, and 2 for a refusal or an error.")]
    Diff(diff::Arguments),
    /// Print manifests for external resources that exist, and change nothing
    Import(import::Arguments),
    /// Test the CRDs, the provider's rights and the provider configs, and change nothing
    #[command(after_help = "The exit code is 1 if something must be mended.")]
    Check(check::Arguments),
}
