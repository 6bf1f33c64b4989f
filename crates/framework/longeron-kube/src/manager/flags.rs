use std::{net::SocketAddr, path::PathBuf, time::Duration};

use crate::{
    flags,
    tracking::{self, TrackingKeys},
};

/// The command line that every [`Manager`](crate::Manager) has. Flatten it into a `clap::Parser` of your own.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// Log in more detail
    #[arg(short, long)]
    pub(super) debug: bool,
    /// Act only while holding a Lease
    #[arg(short, long)]
    pub(super) leader_election: bool,
    /// How long that Lease lasts unless renewed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration)]
    pub(super) lease_duration: Duration,
    /// Where to serve metrics and health: HOST:PORT, :PORT, or 0 for nowhere
    // The path keeps clap from taking `Option` to mean that the flag has no default.
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = flags::address)]
    pub(super) metrics_bind_address: std::option::Option<SocketAddr>,
    /// How many objects of a kind are reconciled at once
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = flags::count)]
    pub(super) max_reconcile_rate: usize,
    /// The first delay after a failure, which later ones grow from
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = flags::duration)]
    pub(super) retry: Duration,
    /// The longest that an object goes without being looked at
    #[arg(short, long, value_name = "DURATION", default_value = "1h", value_parser = flags::duration)]
    pub(super) sync: Duration,
    /// How long a claim or composite restored from a backup waits for the objects that it names, before it makes them again
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flags::duration)]
    pub(super) restore_window: Duration,
    /// Labels and annotations that are not copied to children, with commas between. * stands for any text
    #[arg(long, value_name = "KEYS", default_value = tracking::DEFAULT)]
    pub(super) tracking_keys: TrackingKeys,
    #[command(subcommand)]
    pub(super) command: Option<Command>,
}

#[derive(Clone, Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Print the CRDs as YAML
    Crds {
        /// Write one file per CRD to this directory instead
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}
