//! A provider's settings, and the command line that gives them.

mod cli;
mod parse;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;
use longeron_kube::internal::{flags::CommonFlags, share::Share};

use self::cli::Cli;
pub(crate) use self::{cli::Command, parse::parse};

/// How a provider runs. Each field has a flag, and each flag an environment variable: see `--help`.
///
/// Flags take durations as Go writes them, such as `90s` or `1h30m`. They refuse zero, and cap at a year.
///
/// ```
/// use std::time::Duration;
///
/// let mut options = longeron::Options::default();
/// options.poll = Duration::from_secs(10);
/// options.metrics_bind_address = None;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// `--debug`. Only `main` sets up the log.
    pub(crate) debug: bool,
    /// The longest that an object goes without being looked at again. `--sync`, an hour by default.
    pub sync: Duration,
    /// How often each external resource is checked for drift. `--poll`, a minute by default.
    pub poll: Duration,
    /// Whether to act only while holding a Lease, so that replicas take turns. `--leader-election`, off by default.
    pub leader_election: bool,
    /// How many objects of a kind are reconciled at once for one provider config: at least 1. All configs together may
    /// have twice as many. `--max-reconcile-rate`, 10 by default.
    pub max_reconcile_rate: usize,
    /// How often objects are counted for the state metrics. `--poll-state-metric`, 5 seconds by default.
    pub poll_state_metric: Duration,
    /// Whether `spec.managementPolicies` is honoured. `--enable-management-policies`, on by default.
    pub management_policies: bool,
    /// Where metrics and health are served, if anywhere. `--metrics-bind-address`, `:8080` by default. An unspecified
    /// IP stands for every address, IPv4 and IPv6.
    pub metrics_bind_address: Option<SocketAddr>,
    /// The domain to serve the API groups under, in place of the provider's own. `--api-domain`.
    pub api_domain: Option<String>,
    /// The kinds to serve, such as `Bucket`, or `Bucket.storage` for one API group. `--kinds`, all by default.
    pub kinds: Vec<String>,
    /// The first delay after a failure, which later ones grow from. `--retry`, a second by default.
    pub retry: Duration,
    /// How long a new external resource or token may take to show in every read. `--creation-grace`, 70 seconds by
    /// default, since database replicas commonly serve until they are a minute behind.
    pub creation_grace: Duration,
    /// How long a create or reset of unknown outcome may still land. `--search-window`, 90 seconds by default.
    pub search_window: Duration,
    /// How long one call to a connector may take. `--call-timeout`, a minute by default.
    pub call_timeout: Duration,
    /// How long the external system may work on a create, update or delete that it has accepted. It replaces
    /// `search_window` for a kind that has operations. `--operation-timeout`, 30 minutes by default.
    pub operation_timeout: Duration,
    /// How long a token goes on working after its successor is published. `--token-overlap`, an hour by default.
    pub token_overlap: Duration,
    /// How long the leader's Lease lasts unless it is renewed. `--lease-duration`, 30 seconds by default.
    pub lease_duration: Duration,
    /// Whether a namespaced provider config may read other namespaces, and the provider's environment and files.
    /// `--trust-namespaced-configs`, off by default: whoever can write such a config could then read any Secret.
    pub trust_namespaced_configs: bool,
    /// Which objects the provider serves. `--namespaces` and `--selector`, the whole cluster by default.
    pub share: Share,
}

impl Default for Options {
    fn default() -> Self {
        Cli::parse_from([""]).into()
    }
}

impl From<Cli> for Options {
    fn from(cli: Cli) -> Self {
        Self {
            debug: cli.common.debug,
            sync: cli.common.sync,
            leader_election: cli.common.leader_election,
            lease_duration: cli.common.lease_duration,
            max_reconcile_rate: cli.common.max_reconcile_rate,
            metrics_bind_address: cli.common.metrics_bind_address,
            retry: cli.common.retry,
            poll: cli.poll,
            poll_state_metric: cli.poll_state_metric,
            management_policies: cli.management_policies,
            api_domain: cli.api_domain,
            kinds: cli.kinds,
            creation_grace: cli.creation_grace,
            search_window: cli.search_window,
            call_timeout: cli.call_timeout,
            operation_timeout: cli.operation_timeout,
            token_overlap: cli.token_overlap,
            trust_namespaced_configs: cli.trust_namespaced_configs,
            share: cli.common.share,
        }
    }
}

impl Options {
    /// The settings that the process runtime reads.
    pub(crate) fn common(&self) -> CommonFlags {
        let Self {
            debug, sync, leader_election, lease_duration, max_reconcile_rate, metrics_bind_address, retry, ..
        } = *self;
        let share = self.share.clone();
        CommonFlags {
            debug,
            leader_election,
            lease_duration,
            metrics_bind_address,
            max_reconcile_rate,
            retry,
            sync,
            share,
        }
    }
}
