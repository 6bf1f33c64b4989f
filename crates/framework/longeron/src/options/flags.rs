//! The table of flags. Those that providers written in Go also have keep their names, so a Deployment carries over.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use longeron_kube::flags as values;

use super::Options;

pub(super) struct Flag {
    pub(super) long: &'static str,
    pub(super) short: Option<char>,
    /// Read in place of the variables that follow from its name.
    pub(super) variable: Option<&'static str>,
    pub(super) help: &'static str,
    pub(super) field: Field,
}

/// The type of a flag's value, and where in [`Options`] it goes.
pub(super) enum Field {
    Switch(fn(&mut Options) -> &mut bool),
    Duration(fn(&mut Options) -> &mut Duration),
    Count(fn(&mut Options) -> &mut usize),
    Address(fn(&mut Options) -> &mut Option<SocketAddr>),
    Domain(fn(&mut Options) -> &mut Option<String>),
}

pub(super) const FLAGS: &[Flag] = &[
    Flag::new("debug", Field::Switch(|o| &mut o.debug), "Log in more detail").short('d'),
    Flag::new("sync", Field::Duration(|o| &mut o.sync), "The longest that an object goes without being looked at")
        .short('s'),
    Flag::new("poll", Field::Duration(|o| &mut o.poll), "How often each external resource is checked for drift"),
    Flag::new("leader-election", Field::Switch(|o| &mut o.leader_election), "Act only while holding a Lease")
        .short('l')
        .variable("LEADER_ELECTION"),
    Flag::new("lease-duration", Field::Duration(|o| &mut o.lease_duration), "How long that Lease lasts unless renewed"),
    Flag::new(
        "max-reconcile-rate",
        Field::Count(|o| &mut o.max_reconcile_rate),
        "How many objects of a kind are reconciled at once",
    ),
    Flag::new(
        "enable-management-policies",
        Field::Switch(|o| &mut o.management_policies),
        "Honour spec.managementPolicies",
    )
    .variable("ENABLE_MANAGEMENT_POLICIES"),
    Flag::new(
        "metrics-bind-address",
        Field::Address(|o| &mut o.metrics_bind_address),
        "Where to serve metrics and health: HOST:PORT, :PORT, or 0 for nowhere",
    ),
    Flag::new(
        "poll-state-metric",
        Field::Duration(|o| &mut o.poll_state_metric),
        "How often objects are counted for the state metrics",
    ),
    Flag::new(
        "api-domain",
        Field::Domain(|o| &mut o.api_domain),
        "Serve the API groups under this domain, to run beside another provider of the same kinds",
    ),
    Flag::new("retry", Field::Duration(|o| &mut o.retry), "The first delay after a failure; later ones grow"),
    Flag::new(
        "creation-grace",
        Field::Duration(|o| &mut o.creation_grace),
        "How long a new external resource or token may take to show in every read",
    ),
    Flag::new(
        "search-window",
        Field::Duration(|o| &mut o.search_window),
        "How long a create or reset of unknown outcome may still land",
    ),
    Flag::new(
        "call-timeout",
        Field::Duration(|o| &mut o.call_timeout),
        "How long one operation on the external system may take",
    ),
    Flag::new(
        "trust-namespaced-configs",
        Field::Switch(|o| &mut o.trust_namespaced_configs),
        "Let a namespaced provider config read other namespaces, and the provider's environment and files",
    ),
];

impl Flag {
    const fn new(long: &'static str, field: Field, help: &'static str) -> Self {
        Self { long, short: None, variable: None, help, field }
    }

    const fn short(self, short: char) -> Self {
        Self { short: Some(short), ..self }
    }

    const fn variable(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }

    /// The variables that set it for the provider `name`. The first one wins, and is the one that help shows.
    ///
    /// A provider in Go derives them from the name of its binary: `provider-NAME`, but `crossplane-NAME-provider` in
    /// its image.
    pub(super) fn variables(&self, name: &str) -> Vec<String> {
        if let Some(own) = self.variable {
            return vec![own.into()];
        }
        let derive = |binary| format!("{binary}_{}", self.long).to_uppercase().replace(['-', '.'], "_");
        [format!("provider-{name}"), format!("crossplane-{name}-provider")].map(derive).into()
    }
}

impl Field {
    /// Stores the value that `text` spells, for the provider `name`.
    pub(super) fn set(&self, options: &mut Options, name: &str, text: &str) -> Result<()> {
        match self {
            Self::Switch(field) => *field(options) = values::boolean(text)?,
            Self::Duration(field) => *field(options) = values::duration(text)?,
            Self::Count(field) => *field(options) = values::count(text)?,
            Self::Address(field) => *field(options) = values::address(text)?,
            Self::Domain(field) => *field(options) = Some(domain(name, text)?),
        }
        Ok(())
    }

    /// The default as a user would type it, unless it is off or absent.
    pub(super) fn default_text(&self) -> Option<String> {
        let options = &mut Options::default();
        match self {
            Self::Switch(field) => field(options).then(|| "true".into()),
            Self::Duration(field) => Some(match field(options).as_secs() {
                seconds if seconds % 3600 == 0 => format!("{}h", seconds / 3600),
                seconds if seconds % 60 == 0 => format!("{}m", seconds / 60),
                seconds => format!("{seconds}s"),
            }),
            Self::Count(field) => Some(field(options).to_string()),
            Self::Address(field) => field(options).map(|address| format!(":{}", address.port())),
            Self::Domain(field) => field(options).take(),
        }
    }

    pub(super) fn placeholder(&self) -> &'static str {
        match self {
            Self::Switch(_) => "BOOL",
            Self::Duration(_) => "DURATION",
            Self::Count(_) => "COUNT",
            Self::Address(_) => "ADDRESS",
            Self::Domain(_) => "DOMAIN",
        }
    }
}

/// A domain for the API groups of the provider `name`.
fn domain(name: &str, text: &str) -> Result<String> {
    // The group becomes part of label values and names, which hold 63 characters.
    const MAX_GROUP: usize = 56;
    let domain = values::domain(text)?;
    let group = format!("{name}.m.{domain}");
    ensure!(group.len() <= MAX_GROUP, "the API group {group} would be longer than {MAX_GROUP} characters");
    Ok(domain)
}
