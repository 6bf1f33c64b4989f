//! Shares HTTP clients, and so their connections, among all who have the same TLS and proxy settings.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use reqwest::{Client, redirect, retry};
use sha2::{Digest, Sha256};

use crate::{Proxy, Trust};

/// Below the idle limits of common load balancers: a POST on a connection that is being closed has an unknown outcome.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// How many unused connections a client keeps to one server.
const IDLE_CONNECTIONS: usize = 64;

/// Clients that send each request once, follow no redirect and keep no cookie. They hold no credential for the server,
/// so nothing passes from one user of a client to another.
#[derive(Default)]
pub struct Pool(Mutex<HashMap<[u8; 32], Weak<Client>>>);

impl Pool {
    /// The client for these settings. Its connections close when its last user drops it.
    ///
    /// `timeout` is the longest that one request may take, from connecting to the end of the reply.
    pub fn client(&self, trust: Trust<'_>, proxy: Option<&Proxy>, timeout: Duration) -> Result<Arc<Client>> {
        let (key, mut clients) = (digest(trust, proxy, timeout), self.0.lock());
        if let Some(client) = clients.get(&key).and_then(Weak::upgrade) {
            return Ok(client);
        }
        let builder = Client::builder()
            .user_agent(concat!("longeron/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .timeout(timeout)
            // Shorter than the whole, so that a server that never accepts is known to have done nothing.
            .connect_timeout(timeout / 2)
            .pool_idle_timeout(IDLE_LIMIT)
            .pool_max_idle_per_host(IDLE_CONNECTIONS);
        let client = Arc::new(crate::client(builder, trust, proxy)?);
        clients.retain(|_, client| client.strong_count() > 0);
        clients.insert(key, Arc::downgrade(&client));
        Ok(client)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

fn digest(trust: Trust<'_>, proxy: Option<&Proxy>, timeout: Duration) -> [u8; 32] {
    let roots = match trust {
        Trust::SystemAnd(roots) => Some(roots.pem()),
        Trust::Any => None,
    };
    let proxy = proxy.map(|proxy| (proxy.address(), proxy.bypass()));
    Sha256::digest(format!("{:?}", (roots, proxy, timeout))).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Roots;

    #[test]
    fn a_client_is_shared_only_by_equal_settings_and_only_while_it_is_used() {
        let (pool, second, none) = (Pool::default(), Duration::from_secs(1), Roots::default());
        let own = Roots::from_pem(rcgen::generate_simple_self_signed(["a.test".into()]).unwrap().cert.pem()).unwrap();
        let proxy = |bypass: &[String]| Proxy::parse("http://proxy.test:3128", bypass).unwrap();
        let settings = [
            (Trust::SystemAnd(&none), None, second),
            (Trust::SystemAnd(&none), None, second * 2),
            (Trust::SystemAnd(&own), None, second),
            (Trust::Any, None, second),
            (Trust::Any, Some(proxy(&[])), second),
            (Trust::Any, Some(proxy(&["a.test".into()])), second),
            (Trust::Any, Some(proxy(&[]).with_login("a:1").unwrap()), second),
            (Trust::Any, Some(proxy(&[]).with_login("a:2").unwrap()), second),
        ];
        let clients = || {
            settings.each_ref().map(|(trust, proxy, timeout)| pool.client(*trust, proxy.as_ref(), *timeout).unwrap())
        };
        let (first, again) = (clients(), clients());
        for (index, client) in first.iter().enumerate() {
            let shared: Vec<_> = (0..again.len()).filter(|other| Arc::ptr_eq(client, &again[*other])).collect();
            assert_eq!(shared, [index]);
        }
        let dropped = Arc::downgrade(&first[0]);
        drop((first, again));
        assert!(dropped.upgrade().is_none());
    }
}
