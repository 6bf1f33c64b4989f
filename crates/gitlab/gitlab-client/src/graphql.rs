//! GraphQL, and what only it tells about a runner. Many credentials cannot use it, so nothing may depend on it.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use http::Method;
use longeron_core::Time;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{Client, Error, Owner, Reason, clock::Skew, route::Route, transport::Request};

pub(crate) const INSIGHT: &str = "query($id: CiRunnerID!) { \
    runner(id: $id) { shortSha tokenExpiresAt createdAt ownerProject { id } userPermissions { updateRunner } } }";
/// Short, so that an optional answer cannot use up the deadline of the call that wanted it.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long GraphQL is left alone after it refused the credential, and after it merely failed.
pub(crate) const AFTER_REFUSAL: TimeDelta = TimeDelta::minutes(15);
const AFTER_FAILURE: TimeDelta = TimeDelta::seconds(10);

/// Facts about a runner that REST leaves out. It has no `Debug`, since it holds a part of the token.
#[non_exhaustive]
pub struct Insight {
    pub(crate) token_excerpt: Option<String>,
    /// When the token expires, by this machine's clock.
    pub token_expires_at: Option<Time>,
    /// When the runner was made, by the server's clock and in whole seconds. A batch does not ask.
    pub created_at: Option<Time>,
    /// The project that owns a project runner, if the credential can see it.
    pub owner: Option<Owner>,
    /// Whether the credential may edit the runner, and so is shown its note. A batch does not ask.
    pub may_update: Option<bool>,
}

impl Insight {
    /// Whether `token` is the runner's current one, if that can be told.
    pub fn is_current(&self, token: &[u8]) -> Option<bool> {
        // Where the excerpt starts depends on the version and on the instance's prefix. A wrong "no" would reset a
        // good token at every poll, so it may match anywhere.
        let excerpt = self.token_excerpt.as_deref().filter(|excerpt| !excerpt.is_empty())?.as_bytes();
        Some(token.windows(excerpt.len()).any(|window| window == excerpt))
    }
}

#[derive(Deserialize)]
struct Body<T> {
    data: Option<T>,
    errors: Option<Vec<IgnoredAny>>,
}

pub(crate) struct Answer<T> {
    pub(crate) data: T,
    /// Whether errors came with the data.
    pub(crate) is_partial: bool,
    pub(crate) skew: Skew,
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

impl Client {
    /// Asks about a runner, with no side effect. `None` for every kind of failure, and for a runner that is not shown.
    pub async fn insight(&self, id: u64) -> Option<Insight> {
        if !self.account.may_try_graphql(Utc::now()) {
            return None;
        }
        let asked =
            self.query::<Data>(Route::GRAPHQL, INSIGHT, json!({"id": runner_id(id)}), TIMEOUT.min(self.timeout));
        let Some(Answer { data, skew, .. }) = asked.await.ok()? else {
            self.account.avoid_graphql(Utc::now() + AFTER_FAILURE);
            return None;
        };
        data.runner.map(|node| Insight {
            token_excerpt: node.short_sha,
            token_expires_at: node.token_expires_at.map(|time| skew.to_local(time)),
            created_at: node.created_at,
            owner: node.owner_project.and_then(|project| project_of(&project.id)),
            may_update: node.user_permissions.map(|may| may.update_runner),
        })
    }

    /// Whether GraphQL has lately refused this credential, as opposed to failing for a moment.
    pub fn lacks_graphql(&self) -> bool {
        !self.account.may_try_graphql(Utc::now() + AFTER_FAILURE)
    }

    /// `None` if GitLab would not run this query. After an error, GraphQL is left alone for a while.
    pub(crate) async fn query<T: DeserializeOwned>(
        &self,
        route: Route,
        query: &str,
        variables: Value,
        timeout: Duration,
    ) -> Result<Option<Answer<T>>, Error> {
        let request = Request {
            method: Method::POST,
            route,
            url: self.server.api("graphql"),
            authorization: self.credential.graphql_header(),
            body: Some(("application/json", json!({"query": query, "variables": variables}).to_string().into())),
            timeout,
        };
        let answer = self.send(request).await.and_then(|reply| {
            let Body { data, errors } = reply.json()?;
            let is_partial = errors.is_some_and(|errors| !errors.is_empty());
            Ok(data.map(|data| Answer { data, is_partial, skew: reply.skew }))
        });
        answer.inspect_err(|error| {
            tracing::debug!(server = %self.server, %error, "doing without GraphQL");
            let rest = match error.reason() {
                Reason::Throttled(_) => TimeDelta::zero(),
                Reason::NotSent | Reason::Unknown => AFTER_FAILURE,
                _ => AFTER_REFUSAL,
            };
            self.account.avoid_graphql(Utc::now() + rest);
        })
    }
}

pub(crate) fn runner_id(id: u64) -> String {
    format!("gid://gitlab/Ci::Runner/{id}")
}

fn project_of(global_id: &str) -> Option<Owner> {
    global_id.strip_prefix("gid://gitlab/Project/")?.parse().ok().map(Owner::Project)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_known_by_its_excerpt_under_any_prefix() {
        let insight = |excerpt: &str| Insight {
            token_excerpt: Some(excerpt.into()),
            token_expires_at: None,
            created_at: None,
            owner: None,
            may_update: None,
        };
        for token in ["glrt-abcdefgh123", "glrt-t3_abcdefgh123", "acme-glrt-abcdefgh123", "abcdefgh123"] {
            assert_eq!(insight("abcdefgh").is_current(token.as_bytes()), Some(true), "{token}");
        }
        assert_eq!(insight("abcdefgh").is_current(b"glrt-zzzzzzzz123"), Some(false));
        assert_eq!(insight("").is_current(b"glrt-zzzzzzzz123"), None);
    }
}
