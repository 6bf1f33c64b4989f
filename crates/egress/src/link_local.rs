//! Keeps clients away from link-local addresses. Clouds serve a node's own credentials there, and a tenant chooses the
//! addresses that a controller calls.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// AWS serves instance metadata and pod identities in this network too, which is not link-local.
const AWS_METADATA: [u16; 2] = [0xfd00, 0xec2];
/// NAT64 translates the addresses with this prefix to the IPv4 address in their last 32 bits.
const NAT64: [u16; 2] = [0x64, 0xff9b];

/// The address is link-local.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the address is link-local, and Longeron never calls such an address")]
pub struct LinkLocal;

fn is_link_local(address: IpAddr) -> bool {
    let embedded = |address: Ipv6Addr| match address.segments() {
        [a, b, ..] if [a, b] == NAT64 => Some(Ipv4Addr::from(address.to_bits() as u32)),
        _ => address.to_ipv4(),
    };
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local()
                || address.segments().starts_with(&AWS_METADATA)
                || embedded(address).is_some_and(|it| it.is_link_local())
        }
    }
}

/// Refuses a URL whose host is a link-local address. A host's name is checked when it is resolved.
pub fn check_address(url: &Url) -> Result<(), LinkLocal> {
    match url.host() {
        Some(Host::Ipv4(address)) if is_link_local(address.into()) => Err(LinkLocal),
        Some(Host::Ipv6(address)) if is_link_local(address.into()) => Err(LinkLocal),
        _ => Ok(()),
    }
}

/// The `resolved` addresses that may be called. It is an error if only others are left.
fn callable(resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, LinkLocal> {
    let (refused, callable): (Vec<_>, Vec<_>) = resolved.into_iter().partition(|it| is_link_local(it.ip()));
    if callable.is_empty() && !refused.is_empty() { Err(LinkLocal) } else { Ok(callable) }
}

/// Resolves names for a client. The client connects to the very addresses that were checked, so a name cannot change
/// its answer in between.
pub(crate) struct Resolver {
    /// The hosts of the proxies that the process's own environment names, which no tenant chose.
    pub(crate) trusted: Vec<String>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let is_trusted = self.trusted.iter().any(|host| host == name.as_str());
        Box::pin(async move {
            let resolved: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            let addresses = if is_trusted { resolved } else { callable(resolved)? };
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

// These tests decide on addresses, and send nothing.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_link_local_address_is_refused() {
        let is_refused = |host: &str| check_address(&Url::parse(&format!("http://{host}/")).unwrap()).is_err();
        let ipv4 =
            ["169.254.0.1", "169.254.255.255:8080", "169.254.0.1.", "2851995649", "0xa9.0376.1", "%31%36%39.254.0.1"];
        let ipv6 =
            ["[fe80::1]", "[febf::1]", "[::ffff:169.254.0.1]", "[::169.254.0.1]", "[64:ff9b::a9fe:1]", "[fd00:ec2::1]"];
        for host in ipv4.into_iter().chain(ipv6) {
            assert!(is_refused(host), "{host}");
        }
        for host in [
            "169.253.255.255",
            "169.255.0.0",
            "10.0.0.1",
            "127.0.0.1",
            "[::1]",
            "[fd00::1]",
            "[2001:db8::a9fe:1]",
            "a.test",
        ] {
            assert!(!is_refused(host), "{host}");
        }
    }

    #[test]
    fn a_name_s_link_local_addresses_are_never_used() {
        let [local, public]: [SocketAddr; 2] = ["169.254.0.1:0", "192.0.2.1:0"].map(|it| it.parse().unwrap());
        assert_eq!(callable(vec![local, public]), Ok(vec![public]));
        assert_eq!(callable(vec![local]), Err(LinkLocal));
    }
}
