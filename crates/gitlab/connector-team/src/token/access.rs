//! Group and project access tokens.

use anyhow::Result;
use gitlab_api_types::team::{AccessToken, AccessTokenParameters, AccessTokenState, Level, Lifespan, OwnerRef};
use gitlab_client::{Collection, Endpoint, Owner};
use longeron::{ConnectionDetails, Diff, Discovered, Identity, Marker, Resource};
use serde_json::{Value, json};

use super::{
    kind::{Token, TokenKind, marked, marker_in, unmarked},
    lifespan::Precision,
};
use crate::json::{as_state, decode};

/// The first version of GitLab in which a token has a description.
const HAS_DESCRIPTION: (u32, u32) = (17, 7);
const MAX_DESCRIPTION: usize = 255;

impl<L: Level> TokenKind for AccessToken<L> {
    const COLLECTION: Collection = Collection::AccessTokens;
    const PRECISION: Precision = Precision::Day;
    const NEEDS_VERSION: bool = true;

    fn spec(AccessTokenParameters { level, settings }: &Self::Parameters) -> (OwnerRef<'_>, &[String], &Lifespan) {
        (level.owner(), &settings.scopes, &settings.lifespan)
    }

    fn last_seen(state: &AccessTokenState) -> (Option<i64>, Option<&str>) {
        (Some(state.id), state.owner.as_deref())
    }

    fn name(resource: &Resource<Self>) -> &str {
        &resource.parameters.settings.name
    }

    fn active(owner: Owner) -> Endpoint {
        Endpoint::of(owner, Self::COLLECTION).with("state", "active")
    }

    /// The marker goes in the name only if it must, because the name is also the bot's.
    fn body(resource: &Resource<Self>, marker: &Marker, version: Option<(u32, u32)>) -> Value {
        let spec = &resource.parameters.settings;
        let description = marked(spec.description.as_deref().unwrap_or_default(), marker);
        let fits = description.chars().count() <= MAX_DESCRIPTION && version.is_none_or(|it| it >= HAS_DESCRIPTION);
        let mut body = match fits {
            true => json!({"name": spec.name, "description": description}),
            false => json!({"name": marked(&spec.name, marker), "description": spec.description}),
        };
        // Without this, the successor of a Guest's token would be a Maintainer's.
        let inherited = resource.state.as_ref().map(|last| last.access_level).filter(|level| *level > 0);
        spec.access_level.or(inherited).into_iter().for_each(|level| body["access_level"] = level.into());
        body
    }

    fn discovered(row: &Value, mut parameters: Value) -> Result<Discovered<Self>> {
        let AccessTokenState { id, name, description, access_level, .. } = decode(&as_state(row))?;
        if let Some(id) = parameters.get_mut("projectId") {
            *id = id.to_string().into();
        }
        parameters["name"] = json!(unmarked(&name));
        parameters["description"] = json!(Some(unmarked(&description)).filter(|it| !it.is_empty()));
        parameters["accessLevel"] = json!(access_level);
        Ok(Discovered::new(id.to_string(), unmarked(&name), decode(&parameters)?))
    }

    fn marker(row: &Value) -> Option<Marker> {
        marker_in(&row["name"]).or_else(|| marker_in(&row["description"]))
    }

    fn read(parameters: &Self::Parameters, placement: String, row: &Value) -> Result<Token<AccessTokenState>> {
        let (spec, seen) = (&parameters.settings, decode::<AccessTokenState>(&as_state(row))?);
        let (name, description) = (unmarked(&seen.name).to_owned(), unmarked(&seen.description).to_owned());
        let has_description = row.get("description").is_some();
        let diff = Diff::new()
            .compare("name", Some(unmarked(&spec.name).trim()), name.trim())
            .compare(
                "description",
                spec.description.as_deref().filter(|_| has_description).map(|it| unmarked(it).trim()),
                description.trim(),
            )
            .compare("accessLevel", spec.access_level.as_ref(), &seen.access_level);
        let is_ignored = !has_description && spec.description.as_ref().is_some_and(|it| !it.is_empty());
        Ok(Token {
            diff,
            identity: Identity::new(Some(placement.clone()), seen.created_at),
            expires_at: seen.expires_at,
            details: ConnectionDetails::new(),
            unapplied: Vec::from_iter(is_ignored.then(|| "description needs GitLab 17.7 or later".into())),
            state: AccessTokenState { name, description, owner: Some(placement), ..seen },
        })
    }
}
