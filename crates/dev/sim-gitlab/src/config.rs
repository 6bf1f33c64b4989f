//! What must be decided before the simulator starts.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::Profile;

/// How to serve. The default is GitLab 18.3, over plain HTTP on a free loopback port, with no delay.
#[derive(Clone, Debug)]
pub struct Config {
    /// The address to bind. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Which GitLab to be.
    pub profile: Profile,
    /// Where GitLab is installed, such as `/git`. If empty, the profile decides between `/gitlab` and the root.
    pub sub_path: String,
    /// How long each API request waits before it is handled.
    pub latency: Duration,
    /// Serves HTTPS when set.
    pub tls: Option<Tls>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            profile: Profile::default(),
            sub_path: String::new(),
            latency: Duration::ZERO,
            tls: None,
        }
    }
}

impl Config {
    pub(crate) fn effective_sub_path(&self) -> &str {
        if self.sub_path.is_empty() && self.profile.sub_path { "/gitlab" } else { &self.sub_path }
    }
}

/// The server's identity.
#[derive(Clone)]
pub struct Tls {
    /// The certificate chain, leaf first.
    pub cert_pem: String,
    /// The leaf's private key.
    pub key_pem: String,
}

impl std::fmt::Debug for Tls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}
