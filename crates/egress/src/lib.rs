//! The trusted certificates and the proxy of an HTTP client, which runner pods get too.

mod diagnosis;
mod link_local;
mod no_proxy;
mod pool;
mod proxy;
mod roots;
mod verifier;

use anyhow::{Context, Result};
pub use diagnosis::Diagnosis;
pub use link_local::{LinkLocal, check_address};
pub use no_proxy::NoProxy;
pub use pool::Pool;
pub use proxy::Proxy;
use reqwest::ClientBuilder;
pub use roots::Roots;

/// Which server certificates a client accepts.
#[derive(Clone, Copy, Debug)]
pub enum Trust<'a> {
    /// One that is in date, has the server's name, and is among these or signed by one of these or by a system root.
    SystemAnd(&'a Roots),
    /// Any at all, so that whoever is on the network path can read the traffic.
    Any,
}

/// Builds a client, and replaces any TLS or proxy settings of `builder`.
///
/// With no `proxy`, `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` apply, in upper or lower case.
///
/// The client refuses a name that resolves to a link-local address. A URL may give an address in place of a name, so
/// pass each URL to [`check_address`] too.
pub fn client(builder: ClientBuilder, trust: Trust<'_>, proxy: Option<&Proxy>) -> Result<reqwest::Client> {
    let builder = match trust {
        Trust::SystemAnd(roots) => builder.tls_backend_preconfigured(verifier::client_config(roots)?),
        Trust::Any => builder.tls_danger_accept_invalid_certs(true),
    };
    let proxies = match proxy {
        Some(proxy) => proxy.proxies(),
        None => proxy::Proxies::from_environment(|name| std::env::var(name).ok())?,
    };
    let trusted = if proxy.is_none() { proxies.hosts() } else { Vec::new() };
    let builder = builder.dns_resolver(link_local::Resolver { trusted });
    let proxy = reqwest::Proxy::custom(move |url| proxies.proxy_for(url).map(str::to_owned));
    builder.no_proxy().proxy(proxy).build().context("cannot set up the HTTP client")
}
