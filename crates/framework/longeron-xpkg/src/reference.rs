//! Where a package is pushed.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use url::{Host, Url};

/// `HOST/REPOSITORY:TAG`, checked to be something that a `Provider`'s `spec.package` can name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The host, with its port if one was given.
    pub(crate) registry: String,
    pub(crate) repository: String,
    pub(crate) tag: String,
    host: Host,
}

impl Reference {
    /// Whether the registry is on this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name.ends_with(".localhost"),
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        }
    }

    /// Whether the registry is on this machine or at a private address, where TLS is often left out.
    pub(crate) fn is_local(&self) -> bool {
        self.is_loopback() || matches!(self.host, Host::Ipv4(address) if address.is_private())
    }

    /// What to tell a user whose credentials are missing or refused.
    pub(crate) fn login_hint(&self) -> String {
        format!("log in to {} (with docker or crane) as someone who may push to {}", self.registry, self.repository)
    }
}

impl FromStr for Reference {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // Checked before the text is quoted in any message, since `@` may follow a password.
        ensure!(!text.contains('@'), "a reference to push to has no `@`, digest or login: write HOST/REPOSITORY:TAG");
        parse(text).with_context(|| format!("a Provider could not name {text}"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.registry, self.repository, self.tag)
    }
}

fn parse(text: &str) -> Result<Reference> {
    ensure!(!text.contains("://"), "it starts with a scheme: write HOST/REPOSITORY:TAG");
    let (registry, rest) = text.split_once('/').context("it has no registry: write HOST/REPOSITORY:TAG")?;
    ensure!(
        registry.contains('.') && !registry.split('.').any(str::is_empty),
        "Crossplane needs a dot within the registry's host: use its full name, or 127.0.0.1 for localhost"
    );
    let host = Url::parse(&format!("https://{registry}"))
        .ok()
        .filter(|_| registry.bytes().all(|b| b.is_ascii_alphanumeric() || b".-:".contains(&b)))
        .and_then(|url| Some(url.host()?.to_owned()))
        .context("its registry is not a HOST or HOST:PORT")?;
    let (repository, tag) = rest.split_once(':').context("it has no tag: add one, such as :v1.0.0")?;
    ensure!(
        repository.len() <= 255 && repository.split('/').all(is_path_part),
        "a repository is lower-case letters and digits, joined by `/`, `.`, `_` or `-`"
    );
    ensure!(is_tag(tag), "a tag is 1 to 128 letters, digits, `_`, `.` or `-`, and starts with neither of the last two");
    Ok(Reference { registry: registry.to_owned(), repository: repository.to_owned(), tag: tag.to_owned(), host })
}

fn is_path_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |separator: &str| matches!(separator, "." | "_" | "__") || separator.bytes().all(|b| b == b'-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
}
