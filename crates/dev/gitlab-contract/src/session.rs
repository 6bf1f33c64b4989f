//! The state of one run that both the checks and the cleanup use.

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use parking_lot::Mutex;

use crate::{Config, Problem, api::Api, inventory::Inventory, poll, reply::Reply};

/// The connection and the inventory. They outlive the checks, so that the cleanup can run however the checks end.
pub(crate) struct Session {
    pub(crate) api: Api,
    pub(crate) inventory: Mutex<Inventory>,
    /// The scratch project's name, and the description of every runner that is made in it.
    pub(crate) name: String,
    pub(crate) max_lag: Duration,
}

impl Session {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let name = format!("longeron-contract-{}-{:012x}", Utc::now().timestamp(), fastrand::u64(..1 << 48));
        Ok(Self { api: Api::new(config)?, inventory: Mutex::default(), name, max_lag: config.max_lag })
    }

    /// Repeats `attempt` until it succeeds, or the longest allowed replication lag has passed.
    pub(crate) async fn eventually<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Problem>>,
    {
        poll::eventually(self.max_lag, attempt).await
    }

    /// Reads `path` until the status is 200 and `check` accepts the reply.
    pub(crate) async fn read<T>(&self, path: &str, check: impl Fn(&Reply) -> Result<T, Problem>) -> Result<T, Problem> {
        self.eventually(|| async { check(&self.api.get(path).await?.with_status(200)?) }).await
    }
}
