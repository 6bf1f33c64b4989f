//! Group and project deploy tokens.

use anyhow::Result;
use gitlab_api_types::team::{DeployToken, DeployTokenParameters, DeployTokenState, Level, Lifespan, OwnerRef};
use gitlab_client::{Collection, Endpoint, Owner};
use longeron::{ConnectionDetails, Diff, Discovered, Identity, Marker, Resource, Time};
use serde_json::{Value, json};

use super::{
    kind::{Token, TokenKind, marked, marker_in, unmarked},
    lifespan::Precision,
};
use crate::json::{as_state, decode, digest};

/// GitLab gives the token of exactly this name to jobs, as `CI_DEPLOY_PASSWORD`. So its marker goes in its username.
const FOR_JOBS: &str = "gitlab-deploy-token";
const GENERATED_USERNAME: &str = "gitlab+deploy-token-";
const MARKED_USERNAME: &str = "longeron+";

impl<L: Level> TokenKind for DeployToken<L> {
    const COLLECTION: Collection = Collection::DeployTokens;
    const PRECISION: Precision = Precision::Second;
    const NEEDS_VERSION: bool = false;

    fn spec(DeployTokenParameters { level, settings }: &Self::Parameters) -> (OwnerRef<'_>, &[String], &Lifespan) {
        (level.owner(), &settings.scopes, &settings.lifespan)
    }

    fn last_seen(state: &DeployTokenState) -> (Option<i64>, Option<&str>) {
        (state.id, state.owner.as_deref())
    }

    /// The successor of an imported token for jobs keeps that name, whatever the object is called.
    fn name(resource: &Resource<Self>) -> &str {
        let is_for_jobs = resource.state.as_ref().is_some_and(|last| last.name.as_deref() == Some(FOR_JOBS));
        if is_for_jobs { FOR_JOBS } else { &resource.name }
    }

    fn active(owner: Owner) -> Endpoint {
        Endpoint::of(owner, Self::COLLECTION).with("active", true)
    }

    fn body(resource: &Resource<Self>, marker: &Marker, _: Option<(u32, u32)>) -> Value {
        let marked_username = format!("{MARKED_USERNAME}{}+{}", marker.uid(), marker.attempt().timestamp());
        match (Self::name(resource), username(&resource.parameters, Self::name(resource))) {
            (FOR_JOBS, username) => json!({"name": FOR_JOBS, "username": username.unwrap_or(&marked_username)}),
            (name, Some(username)) => json!({"name": marked(name, marker), "username": username}),
            (name, None) => json!({"name": marked(name, marker)}),
        }
    }

    fn is_marked(resource: &Resource<Self>) -> bool {
        Self::name(resource) != FOR_JOBS || username(&resource.parameters, FOR_JOBS).is_none()
    }

    fn discovered(row: &Value, mut parameters: Value) -> Result<Discovered<Self>> {
        let is_chosen = |it: &&str| !it.starts_with(GENERATED_USERNAME) && !it.starts_with(MARKED_USERNAME);
        parameters["username"] = json!(row["username"].as_str().filter(is_chosen));
        let (id, name) = (decode::<u64>(&row["id"])?, decode::<String>(&row["name"])?);
        Ok(Discovered::new(id.to_string(), unmarked(&name), decode(&parameters)?))
    }

    fn marker(row: &Value) -> Option<Marker> {
        marker_in(&row["name"]).or_else(|| {
            let (uid, attempt) = row["username"].as_str()?.strip_prefix(MARKED_USERNAME)?.split_once('+')?;
            Some(Marker::new(uid, Time::from_timestamp(attempt.parse().ok()?, 0)?))
        })
    }

    fn read(parameters: &Self::Parameters, placement: String, row: &Value) -> Result<Token<DeployTokenState>> {
        let seen: DeployTokenState = decode(&as_state(row))?;
        let seen_username = seen.username.as_deref().unwrap_or_default();
        Ok(Token {
            diff: Diff::new().compare(
                "username",
                username(parameters, row["name"].as_str().unwrap_or_default()),
                seen_username,
            ),
            // GitLab does not say when a deploy token was created, but its name never changes.
            identity: Identity::new(Some(format!("{placement} {}", digest(&row["name"]))), None),
            expires_at: seen.expires_at,
            details: ConnectionDetails::new().with("username", seen_username),
            unapplied: Vec::new(),
            state: DeployTokenState {
                name: seen.name.as_deref().map(|it| unmarked(it).into()),
                owner: Some(placement),
                ..seen
            },
        })
    }
}

/// Upstream's provider writes the username that GitLab chose into the spec. Jobs are given the current one, so for their
/// token it need not be kept, which leaves room for the marker.
fn username<'a, L>(parameters: &'a DeployTokenParameters<L>, name: &str) -> Option<&'a str> {
    let is_generated = |username: &str| name == FOR_JOBS && username.starts_with(GENERATED_USERNAME);
    parameters.settings.username.as_deref().map(str::trim).filter(|it| !it.is_empty() && !is_generated(it))
}

#[cfg(test)]
mod tests {
    use gitlab_api_types::team::InProject;

    use super::*;

    #[test]
    fn the_successor_of_an_imported_token_for_jobs_keeps_its_name() {
        let parameters = decode(&json!({"scopes": []})).unwrap();
        let mut resource = Resource::<DeployToken<InProject>>::new("acme-app-gitlab-deploy-token", parameters);
        resource.state = Some(DeployTokenState { name: Some(FOR_JOBS.into()), ..Default::default() });
        assert_eq!(DeployToken::body(&resource, &Marker::new("uid", Time::UNIX_EPOCH), None)["name"], FOR_JOBS);
    }
}
