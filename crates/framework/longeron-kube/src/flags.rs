//! Reads the value of one flag. An error says what would be accepted.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// As good as never, and still safe to add to any time.
const YEAR: Duration = Duration::from_hours(365 * 24);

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

pub fn count(text: &str) -> Result<usize> {
    let count: NonZeroU16 = text.parse().ok().context("expected a whole number from 1 to 65535")?;
    Ok(count.get().into())
}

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
