//! Builds clients, and holds what they share.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use anyhow::Result;
use chrono::Utc;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use crate::{Client, Credential, Proxy, Roots, Server, account::Account, metrics::Metrics, transport::Transport};

/// How to reach a server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Accepts any TLS certificate.
    pub insecure_skip_verify: bool,
    /// Certificate authorities to trust as well as the system's.
    pub roots: Roots,
    /// The proxy to use. With none, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply.
    pub proxy: Option<Proxy>,
    /// A cap on the credential's requests, through this client or any other, for as long as this client exists.
    pub max_requests_per_minute: Option<NonZeroU32>,
    /// The longest that one request may take, from connecting to the end of the reply. The default is 20 seconds.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            insecure_skip_verify: false,
            roots: Roots::default(),
            proxy: None,
            max_requests_per_minute: None,
            timeout: Duration::from_secs(20),
        }
    }
}

/// A server, and the digest of a credential.
type AccountKey = (Server, [u8; 32]);

/// The source of a process's clients. They share its metrics, connections if their TLS and proxy settings are equal,
/// and a quota per server and credential.
#[derive(Debug, Default)]
pub struct Clients {
    metrics: Metrics,
    pool: egress::Pool,
    accounts: Mutex<HashMap<AccountKey, Arc<Account>>>,
}

impl Clients {
    /// Builds a client. It sends nothing.
    pub fn connect(&self, server: Server, credential: Credential, options: &Options) -> Result<Client> {
        let trust =
            if options.insecure_skip_verify { egress::Trust::Any } else { egress::Trust::SystemAnd(&options.roots) };
        let http = self.pool.client(trust, options.proxy.as_ref(), options.timeout)?;
        let account = self.account((server.clone(), credential.digest()));
        let _limit = options.max_requests_per_minute.map(|limit| account.limit(limit));
        let (timeout, metrics) = (options.timeout, self.metrics.clone());
        Ok(Client::new(Transport { http, server, credential, timeout, account, metrics, _limit, is_patient: false }))
    }

    /// Adds the counter `longeron_gitlab_requests`.
    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    fn account(&self, key: AccountKey) -> Arc<Account> {
        let (mut accounts, now) = (self.accounts.lock(), Utc::now());
        // Pauses and counts outlive their clients, or editing a provider config would end them.
        let is_live = |account: &Arc<Account>| Arc::strong_count(account) > 1 || account.has_live_state(now);
        // Sweeping only before the map grows keeps the cost of a connect independent of the number of accounts.
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| is_live(account));
        }
        let account = accounts.remove(&key).filter(is_live).unwrap_or_default();
        accounts.insert(key, account.clone());
        account
    }
}
