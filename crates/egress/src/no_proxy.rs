//! The hosts that are reached without the proxy. No I/O.

use std::{fmt, net::IpAddr, num::NonZeroU16};

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;
use url::{Host, Url};

const FORMS: &str = "write example.com, .example.com, *.example.com or an IP address, each with an optional :port, \
                     or a range such as 10.0.0.0/8, or *";

const MAX_ENTRIES: usize = 1000;

/// A `NO_PROXY` list, read as Go reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NoProxy(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry {
    All,
    Range(IpNet),
    Address(IpAddr, Option<NonZeroU16>),
    /// A domain and its subdomains.
    Domain(String, Option<NonZeroU16>),
    /// The subdomains of a domain, but not the domain itself.
    Subdomains(String, Option<NonZeroU16>),
}

impl NoProxy {
    /// Reads `proxy.noProxy`. An item may hold several entries, with commas or spaces between them.
    pub(crate) fn parse(items: &[String]) -> Result<Self> {
        let entries = items.iter().enumerate().flat_map(|(index, item)| {
            words(item).map(move |word| match Entry::parse(word) {
                Some(entry) => Ok(entry),
                None if word.contains('@') => bail!("proxy.noProxy[{index}] must not hold a login: {FORMS}"),
                None => bail!("proxy.noProxy[{index}] has {:?}, which is not understood: {FORMS}", truncated(word)),
            })
        });
        let entries: Vec<_> = entries.take(MAX_ENTRIES + 1).collect::<Result<_>>()?;
        ensure!(
            entries.len() <= MAX_ENTRIES,
            "proxy.noProxy has more than {MAX_ENTRIES} entries: use domains and ranges"
        );
        Ok(Self(entries))
    }

    /// Reads the variable `NO_PROXY`. Other programs share it, so an entry that is not understood is only logged.
    pub(crate) fn parse_variable(text: &str) -> Self {
        let entries = words(text).enumerate().filter_map(|(index, word)| {
            let entry = Entry::parse(word);
            if entry.is_none() {
                tracing::warn!("entry {} of NO_PROXY is not understood, and is ignored: {FORMS}", index + 1);
            }
            entry
        });
        Self(entries.collect())
    }

    /// Whether every host is reached directly.
    pub(crate) fn matches_all(&self) -> bool {
        self.0.contains(&Entry::All)
    }

    /// The entries in the spelling that most tools read: lower-case ASCII, and `.x` in place of `*.x`.
    pub fn entries(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(Entry::to_string)
    }

    /// The `no_proxy` of a job. Go never sends `localhost` to a proxy, but curl and git must be told.
    pub fn for_jobs(&self) -> String {
        self.entries().chain(["localhost", "127.0.0.1"].map(String::from)).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn matches(&self, url: &Url) -> bool {
        self.0.iter().any(|entry| entry.matches(url))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn truncated(word: &str) -> &str {
    &word[..word.floor_char_boundary(80)]
}

/// The `url` crate allows characters in a host that neither DNS nor an HTTP request does.
pub(crate) fn is_domain(name: &str) -> bool {
    let is_label = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    name.len() <= 254 && without_trailing_dot(name).split('.').all(is_label)
}

fn without_trailing_dot(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

impl Entry {
    fn parse(word: &str) -> Option<Self> {
        if word == "*" {
            return Some(Self::All);
        }
        if let Ok(range) = word.parse::<IpNet>() {
            return Some(Self::Range(range.trunc()));
        }
        let (host, port) = match word.rsplit_once(':') {
            Some((host, port)) if address(word).is_none() => (host, Some(port.parse().ok()?)),
            _ => (word, None),
        };
        if let Some(address) = address(host) {
            return Some(Self::Address(address, port));
        }
        let parent = host.strip_prefix("*.").or_else(|| host.strip_prefix('.'));
        // This refuses part of an address, such as `10.1`, which would never match.
        let Host::Domain(name) = Host::parse(parent.unwrap_or(host)).ok()? else { return None };
        let name = is_domain(&name).then(|| without_trailing_dot(&name).to_owned())?;
        Some(if parent.is_some() { Self::Subdomains(name, port) } else { Self::Domain(name, port) })
    }

    fn matches(&self, url: &Url) -> bool {
        let (name, ip) = (url.domain().map(without_trailing_dot), url.host_str().and_then(address));
        let is_under = |parent: &str| name.and_then(|it| it.strip_suffix(parent)).is_some_and(|it| it.ends_with('.'));
        let is_at = |port: &Option<NonZeroU16>| port.is_none_or(|it| Some(it.get()) == url.port_or_known_default());
        match self {
            Self::All => true,
            Self::Range(range) => ip.is_some_and(|ip| range.contains(&ip)),
            Self::Address(address, port) => ip == Some(*address) && is_at(port),
            Self::Domain(domain, port) => (name == Some(domain) || is_under(domain)) && is_at(port),
            Self::Subdomains(domain, port) => is_under(domain) && is_at(port),
        }
    }
}

/// An IP address, with or without brackets.
fn address(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    bare.parse::<IpAddr>().ok().map(|it| it.to_canonical())
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = |port: &Option<NonZeroU16>| port.map(|port| format!(":{port}")).unwrap_or_default();
        match self {
            Self::All => f.write_str("*"),
            Self::Range(range) => write!(f, "{range}"),
            Self::Address(IpAddr::V6(address), Some(port)) => write!(f, "[{address}]:{port}"),
            Self::Address(address, port) => write!(f, "{address}{}", suffix(port)),
            Self::Domain(domain, port) => write!(f, "{domain}{}", suffix(port)),
            Self::Subdomains(domain, port) => write!(f, ".{domain}{}", suffix(port)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(item: &str) -> Result<NoProxy> {
        NoProxy::parse(&["other.invalid".into(), item.into()])
    }

    #[test]
    fn each_form_covers_what_it_does_in_go() {
        for (item, direct, proxied) in [
            ("a.test", "a.test b.a.test:8443 a.test.", "ba.test a.test.org"),
            (".a.test", "b.a.test c.b.a.test", "a.test ba.test"),
            ("*.a.test", "b.a.test", "a.test ba.test"),
            ("a.test:443", "a.test b.a.test:443", "a.test:8443"),
            ("*.a.test:8443", "b.a.test:8443", "b.a.test a.test:8443"),
            (" A.Test ,, b.test\nc.test", "a.test B.test c.test", "d.test"),
            ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
            ("192.0.2.1", "192.0.2.1:8443 [::ffff:192.0.2.1]", "192.0.2.10"),
            ("192.0.2.1:8443", "192.0.2.1:8443", "192.0.2.1"),
            ("192.0.2.7/25", "192.0.2.1", "192.0.2.129 a.test"),
            ("2001:DB8::1", "[2001:db8:0::1]:8443", "[2001:db8::2]"),
            ("[2001:db8::1]:443", "[2001:db8::1]", "[2001:db8::1]:8443"),
            ("2001:db8::/48", "[2001:db8::9]", "[2001:db8:1::9] 192.0.2.1"),
            ("a.test, *", "b.test 192.0.2.1 [2001:db8::1]", ""),
            ("", "", "a.test"),
        ] {
            let matches = |host| parse(item).unwrap().matches(&format!("https://{host}/").parse().unwrap());
            words(direct).for_each(|host| assert!(matches(host), "{item} must cover {host}"));
            words(proxied).for_each(|host| assert!(!matches(host), "{item} must not cover {host}"));
        }
    }

    #[test]
    fn pods_get_the_spelling_that_curl_reads_too() {
        let bypass = parse("*.A.test, b.test.:80 bücher.test,[2001:DB8::1],[2001:db8::1]:80,10.1.2.3/8").unwrap();
        let expected = ".a.test,b.test:80,xn--bcher-kva.test,2001:db8::1,[2001:db8::1]:80,10.0.0.0/8";
        assert_eq!(bypass.for_jobs(), format!("other.invalid,{expected},localhost,127.0.0.1"));
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused_by_name() {
        let bad = "10.* 10.1 *a.test a.*.test *:443 :443 a.test: a.test:0 a.test:https a.test:65536 10.0.0.0/33 \
                   https://a.test a.test/path a.test;b.test <local> $(HOST) . a..test";
        for word in words(bad) {
            let message = parse(word).expect_err(word).to_string();
            assert!(message.starts_with(&format!("proxy.noProxy[1] has {word:?}")), "{message}");
        }
        assert!(!parse("me:hunter2@a.test").unwrap_err().to_string().contains("hunter2"));
    }

    proptest! {
        #[test]
        fn what_pods_get_reads_back_the_same(item in "(\\*|\\.|:|::|/|,|\\[|\\]|1|80|10\\.0\\.0\\.1|a|\\PC){0,6}") {
            if let Ok(bypass) = parse(&item) {
                prop_assert_eq!(NoProxy::parse(&bypass.entries().collect::<Vec<_>>()).unwrap(), bypass);
            }
        }
    }
}
