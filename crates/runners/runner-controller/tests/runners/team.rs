//! A namespace and a GitLab of its own.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sim_gitlab::{ADMIN_TOKEN, Sim};

use crate::{
    pool::Pool,
    stack::{CONFIGS, Stack},
};

/// The credential, and what every runner token starts with.
pub(crate) const SECRETS: [&str; 2] = [ADMIN_TOKEN, "glrt-"];

#[derive(Clone)]
pub(crate) struct Team {
    pub(crate) namespace: String,
    pub(crate) gitlab: Sim,
}

impl Team {
    /// One whose provider config is named `default`.
    pub(crate) async fn new(stack: &Stack) -> Result<Self> {
        let team = Self::without_config(stack).await?;
        stack.apply(&team.config("default")).await?;
        Ok(team)
    }

    pub(crate) async fn without_config(stack: &Stack) -> Result<Self> {
        let team = Self { namespace: stack.cluster.namespace("team").await?, gitlab: Sim::start().await? };
        let (metadata, data) = (json!({"name": "gitlab", "namespace": team.namespace}), json!({"token": ADMIN_TOKEN}));
        stack.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
        Ok(team)
    }

    /// The manifest of a provider config for its GitLab.
    pub(crate) fn config(&self, name: &str) -> Value {
        let secret = json!({"name": "gitlab", "namespace": self.namespace, "key": "token"});
        json!({
            "apiVersion": CONFIGS,
            "kind": "ProviderConfig",
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {"baseURL": self.gitlab.url(), "credentials": {"source": "Secret", "secretRef": secret}},
        })
    }

    /// The one runner in its GitLab.
    pub(crate) fn only_runner(&self) -> Result<sim_gitlab::Runner> {
        let mut runners = self.gitlab.runners();
        ensure!(runners.len() == 1, "the GitLab of {} has {runners:?}", self.namespace);
        runners.pop().context("GitLab has no runner")
    }
}

/// A pool with this spec that is ready, for a new team in the shared stack.
pub(crate) async fn ready_pool(spec: Value) -> Result<Pool<'static>> {
    let stack = Stack::shared().await?;
    let pool = Pool::new(stack, &Team::new(stack).await?, "build");
    pool.apply(spec).await?;
    pool.ready().await.map(|_| pool)
}
