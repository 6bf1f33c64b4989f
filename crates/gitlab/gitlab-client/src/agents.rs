//! The agents behind a runner, which GitLab calls its managers.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::{Client, Error, Reason, route::Route, transport::Request};

/// One agent that has used a runner's token.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Manager {
    /// What it calls itself.
    pub system_id: String,
    job_execution_status: Option<String>,
}

impl Manager {
    /// Whether it has a job. Older servers do not say.
    pub fn is_busy(&self) -> Option<bool> {
        self.job_execution_status.as_deref().map(|status| !status.eq_ignore_ascii_case("idle"))
    }
}

impl Client {
    /// The agents that GitLab has a record of.
    pub async fn managers(&self, runner: u64) -> Result<Vec<Manager>, Error> {
        self.send(self.get(Route::MANAGERS, &format!("runners/{runner}/managers"))).await?.json()
    }

    /// Deletes the record of one agent, and keeps the runner. This client's credential must be the runner's token.
    ///
    /// A record that is not there is no error. A token that no longer works gives [`Reason::Denied`].
    pub async fn unregister_manager(&self, system_id: &str) -> Result<(), Error> {
        let (authorization, token) = self.credential.as_runner_token();
        let body = Some(("application/json", json!({"token": token, "system_id": system_id}).to_string().into()));
        let request = self.get(Route::UNREGISTER, "runners/managers");
        match self.send(Request { method: Method::DELETE, authorization, body, ..request }).await {
            Err(error) if error.reason() != Reason::ManagerGone => Err(error),
            _ => Ok(()),
        }
    }
}
