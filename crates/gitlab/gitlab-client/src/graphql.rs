//! Sends GraphQL queries. Many credentials cannot use GraphQL, so every caller needs a fallback.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use http::Method;
use longeron_core::Time;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{
    Error, Owner, PathKind, Reason,
    clock::Skew,
    route::Route,
    transport::{Request, Transport},
};

pub(crate) const METADATA: &str = "query($id: CiRunnerID!) { \
    runner(id: $id) { shortSha tokenExpiresAt createdAt ownerProject { id } userPermissions { updateRunner } } }";
/// The timeout is short, so that this optional query cannot use up the caller's deadline.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long no query is sent after GraphQL refused the credential, and after a transient error.
pub(crate) const BACKOFF_AFTER_REFUSAL: TimeDelta = TimeDelta::minutes(15);
pub(crate) const BACKOFF_AFTER_FAILURE: TimeDelta = TimeDelta::seconds(10);

/// The fields of a runner that REST leaves out. It has no `Debug`, since `shortSha` is a part of the token.
#[non_exhaustive]
pub struct RunnerMetadata {
    pub(crate) short_sha: Option<String>,
    /// When the token expires, by this machine's clock.
    pub token_expires_at: Option<Time>,
    /// When the runner was made, by the server's clock and in whole seconds. A batch does not ask.
    pub created_at: Option<Time>,
    /// The project that owns a project runner, if the credential can see it.
    pub owner: Option<Owner>,
    /// Whether the credential may edit the runner, and so is shown its note. A batch does not ask.
    pub can_update: Option<bool>,
}

impl RunnerMetadata {
    /// Whether `token` is the runner's current one, if that can be told.
    pub fn is_current(&self, token: &[u8]) -> Option<bool> {
        // Where `shortSha` starts in the token depends on the version and on the instance's prefix. A wrong "no" would
        // reset a good token at every poll, so it may match anywhere.
        let short_sha = self.short_sha.as_deref().filter(|short_sha| !short_sha.is_empty())?.as_bytes();
        Some(token.windows(short_sha.len()).any(|window| window == short_sha))
    }
}

#[derive(Deserialize)]
struct Body<T> {
    data: Option<T>,
    errors: Option<Vec<IgnoredAny>>,
}

pub(crate) struct Response<T> {
    pub(crate) data: T,
    /// Whether errors came with the data.
    pub(crate) is_partial: bool,
    pub(crate) skew: Skew,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl PageInfo {
    /// The cursor of the next page, unless this page is the last.
    pub(crate) fn next_cursor(self) -> Option<String> {
        self.end_cursor.filter(|_| self.has_next_page)
    }
}

#[derive(Deserialize)]
struct Data {
    runner: Option<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    short_sha: Option<String>,
    token_expires_at: Option<Time>,
    created_at: Option<Time>,
    owner_project: Option<Identified>,
    user_permissions: Option<Permissions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Permissions {
    pub(crate) update_runner: bool,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

/// Queries one runner, unless GraphQL is suspended.
pub(crate) async fn runner_metadata(transport: &Transport, id: u64) -> Option<RunnerMetadata> {
    if !transport.account.may_try_graphql(Utc::now()) {
        return None;
    }
    let asked = query::<Data>(
        transport,
        Route::GRAPHQL,
        METADATA,
        json!({"id": runner_id(id)}),
        TIMEOUT.min(transport.timeout),
    );
    let Some(Response { data, skew, .. }) = asked.await.ok()? else {
        transport.account.suspend_graphql(Utc::now() + BACKOFF_AFTER_FAILURE);
        return None;
    };
    data.runner.map(|node| RunnerMetadata {
        short_sha: node.short_sha,
        token_expires_at: node.token_expires_at.map(|time| skew.to_local(time)),
        created_at: node.created_at,
        owner: node.owner_project.and_then(|project| project_of(&project.id)),
        can_update: node.user_permissions.map(|may| may.update_runner),
    })
}

/// Sends a query. `None` if GitLab would not run it. An error suspends GraphQL for a while.
pub(crate) async fn query<T: DeserializeOwned>(
    transport: &Transport,
    route: Route,
    text: &str,
    variables: Value,
    timeout: Duration,
) -> Result<Option<Response<T>>, Error> {
    let request = Request {
        method: Method::POST,
        route,
        url: transport.server.api("graphql"),
        authorization: transport.credential.graphql_header(),
        body: Some(("application/json", json!({"query": text, "variables": variables}).to_string().into())),
        timeout,
    };
    let response = transport.send(request).await.and_then(|reply| {
        let Body { data, errors } = reply.json()?;
        let is_partial = errors.is_some_and(|errors| !errors.is_empty());
        Ok(data.map(|data| Response { data, is_partial, skew: reply.skew }))
    });
    response.inspect_err(|error| {
        tracing::debug!(server = %transport.server, %error, "doing without GraphQL");
        let backoff = match error.reason() {
            Reason::Throttled(_) => TimeDelta::zero(),
            Reason::NotSent | Reason::Unknown => BACKOFF_AFTER_FAILURE,
            _ => BACKOFF_AFTER_REFUSAL,
        };
        transport.account.suspend_graphql(Utc::now() + backoff);
    })
}

pub(crate) fn runner_id(id: u64) -> String {
    format!("gid://gitlab/Ci::Runner/{id}")
}

fn project_of(global_id: &str) -> Option<Owner> {
    global_id.strip_prefix("gid://gitlab/Project/")?.parse().ok().map(|id| PathKind::Project.with_id(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_matches_its_short_sha_under_any_prefix() {
        let metadata = |short_sha: &str| RunnerMetadata {
            short_sha: Some(short_sha.into()),
            token_expires_at: None,
            created_at: None,
            owner: None,
            can_update: None,
        };
        for token in ["glrt-abcdefgh123", "glrt-t3_abcdefgh123", "acme-glrt-abcdefgh123", "abcdefgh123"] {
            assert_eq!(metadata("abcdefgh").is_current(token.as_bytes()), Some(true), "{token}");
        }
        assert_eq!(metadata("abcdefgh").is_current(b"glrt-zzzzzzzz123"), Some(false));
        assert_eq!(metadata("").is_current(b"glrt-zzzzzzzz123"), None);
    }
}
