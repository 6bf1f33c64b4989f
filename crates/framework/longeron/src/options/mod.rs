//! A provider's settings, and the command line that gives them.

mod command;
mod flags;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

pub(crate) use command::{Command, parse};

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
    /// How many objects of a kind are reconciled at once: at least 1. `--max-reconcile-rate`, 10 by default.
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
    /// The first delay after a failure, which later ones grow from. `--retry`, a second by default.
    pub retry: Duration,
    /// How long a new external resource or token may take to show in every read. `--creation-grace`, 70 seconds by
    /// default, since database replicas commonly serve until they are a minute behind.
    pub creation_grace: Duration,
    /// How long a create or reset of unknown outcome may still land. `--search-window`, 90 seconds by default.
    pub search_window: Duration,
    /// How long one call to a connector may take. `--call-timeout`, a minute by default.
    pub call_timeout: Duration,
    /// How long the leader's Lease lasts unless it is renewed. `--lease-duration`, 30 seconds by default.
    pub lease_duration: Duration,
    /// Whether a namespaced provider config may read other namespaces, and the provider's environment and files.
    /// `--trust-namespaced-configs`, off by default: whoever can write such a config could then read any Secret.
    pub trust_namespaced_configs: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            debug: false,
            sync: Duration::from_hours(1),
            poll: Duration::from_mins(1),
            leader_election: false,
            max_reconcile_rate: 10,
            poll_state_metric: Duration::from_secs(5),
            management_policies: true,
            metrics_bind_address: Some((Ipv4Addr::UNSPECIFIED, 8080).into()),
            api_domain: None,
            retry: Duration::from_secs(1),
            creation_grace: Duration::from_secs(70),
            search_window: Duration::from_secs(90),
            call_timeout: Duration::from_mins(1),
            lease_duration: Duration::from_secs(30),
            trust_namespaced_configs: false,
        }
    }
}
