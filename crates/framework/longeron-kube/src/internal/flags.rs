//! The flags that every Longeron process has, and parsers for values. An error says what would be accepted.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use super::share::Share;

/// Longer durations are capped at this, so that adding one to a time cannot overflow.
const YEAR: Duration = Duration::from_hours(365 * 24);

/// The flags that providers and managers share.
#[derive(Clone, Debug, Parser)]
#[command(about = None, long_about = None)]
pub struct CommonFlags {
    /// Log in more detail
    #[arg(short, long)]
    pub debug: bool,
    /// Act only while holding a Lease
    #[arg(short, long)]
    pub leader_election: bool,
    /// How long that Lease lasts unless renewed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub lease_duration: Duration,
    /// Where to serve metrics and health: HOST:PORT, :PORT, or 0 for nowhere
    // The path keeps clap from taking `Option` to mean that the flag has no default.
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = address)]
    pub metrics_bind_address: std::option::Option<SocketAddr>,
    /// How many objects of a kind are reconciled at once. In a provider, this is for each provider config
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = count)]
    pub max_reconcile_rate: usize,
    /// The first delay after a failure, which later ones grow from
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    pub retry: Duration,
    /// The longest that an object goes without being looked at
    #[arg(short, long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub sync: Duration,
    #[command(flatten)]
    pub share: Share,
}

impl Default for CommonFlags {
    fn default() -> Self {
        Self::parse_from([""])
    }
}

/// What a binary can do in place of running its controllers.
#[derive(Clone, Debug, clap::Subcommand)]
#[command(about = None, long_about = None)]
pub enum Command {
    /// Print the CRDs as YAML
    Crds {
        /// Write one file per CRD to this directory instead
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

/// The spellings of Go's `strconv.ParseBool`.
pub fn boolean(text: &str) -> Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => bail!("expected true or false"),
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|parsed| *parsed > Duration::ZERO);
    let positive = parsed.context("expected a duration above zero, such as 500ms, 30s or 1h30m")?;
    Ok(Duration::from(positive).min(YEAR))
}

fn count(text: &str) -> Result<usize> {
    let count: NonZeroU16 = text.parse().ok().context("expected a whole number from 1 to 65535")?;
    Ok(count.get().into())
}

/// Parses `HOST:PORT`, `:PORT`, or `0` for no address.
pub fn address(text: &str) -> Result<Option<SocketAddr>> {
    if text == "0" {
        return Ok(None);
    }
    let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
    let (host, port) = parts.context("expected HOST:PORT, :PORT, or 0 to serve nothing")?;
    if host.is_empty() {
        return Ok(Some((Ipv4Addr::UNSPECIFIED, port).into()));
    }
    // Go, too, prefers the IPv4 address of a name such as `localhost`.
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.map(Some).with_context(|| format!("cannot find the address of {host}"))
}

pub fn domain(text: &str) -> Result<String> {
    ensure!(text.split('.').all(is_label), "expected a lower-case DNS name, such as example.org");
    Ok(text.into())
}

fn is_label(label: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !label.is_empty() && label.chars().all(allowed) && !label.starts_with('-') && !label.ends_with('-')
}
