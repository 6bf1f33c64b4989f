//! Builds clients, and holds what they share.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use chrono::Utc;
use prometheus_client::registry::Registry;
use reqwest::{redirect, retry};

use crate::{
    Client, Credential, Server,
    account::{Account, lock},
    metrics::Metrics,
};

/// Below the idle limits of common load balancers: a POST on a connection that is being closed has an unknown outcome.
const IDLE_LIMIT: Duration = Duration::from_secs(30);

/// How to reach a server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Accepts any TLS certificate.
    pub insecure_skip_verify: bool,
    /// The longest that one request may take, from connecting to the end of the reply. The default is 20 seconds.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { insecure_skip_verify: false, timeout: Duration::from_secs(20) }
    }
}

/// A server, and the digest of a credential.
type AccountKey = (Server, [u8; 32]);

/// The source of a process's clients. They share its metrics, and a request budget per server and credential.
#[derive(Debug, Default)]
pub struct Clients {
    metrics: Metrics,
    accounts: Mutex<HashMap<AccountKey, Arc<Account>>>,
}

impl Clients {
    /// Builds a client. It sends nothing.
    pub fn connect(&self, server: Server, credential: Credential, options: &Options) -> Result<Client> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("longeron/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            // Shorter than the whole, so that a server that never accepts is known to have done nothing.
            .connect_timeout(options.timeout / 2)
            .pool_idle_timeout(IDLE_LIMIT)
            .tls_danger_accept_invalid_certs(options.insecure_skip_verify)
            .build()
            .context("cannot set up TLS: check that the provider's image has CA certificates")?;
        let account = self.account((server.clone(), credential.digest()));
        Ok(Client { http, server, credential, timeout: options.timeout, account, metrics: self.metrics.clone() })
    }

    /// Adds the counter `longeron_gitlab_requests`.
    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    fn account(&self, key: AccountKey) -> Arc<Account> {
        let (mut accounts, now) = (lock(&self.accounts), Utc::now());
        // A pause outlives its clients, or editing a provider config would end it.
        accounts.retain(|_, account| Arc::strong_count(account) > 1 || account.budget().blocked_until(now).is_some());
        accounts.entry(key).or_insert_with(|| Arc::new(Account::new())).clone()
    }
}
