//! What differs between access tokens and deploy tokens.

use std::collections::BTreeSet;

use anyhow::Result;
use gitlab_api_types::team::{Lifespan, OwnerRef};
use gitlab_client::{Collection, Endpoint, Owner};
use longeron::{ConnectionDetails, Diff, Discovered, Identity, ManagedKind, Marker, Resource, Time};
use serde_json::Value;

use super::lifespan::Precision;

/// A kind of token that GitLab shows once.
pub trait TokenKind: ManagedKind<State: Default> + Sized {
    /// Where GitLab lists them.
    const COLLECTION: Collection;
    /// How exactly it keeps their expiry.
    const PRECISION: Precision;
    /// Whether [`body`](Self::body) depends on GitLab's version.
    const NEEDS_VERSION: bool;

    /// The owner, the scopes and the lifespan.
    fn spec(parameters: &Self::Parameters) -> (OwnerRef<'_>, &[String], &Lifespan);

    /// The ID and the owner's placement, as last seen.
    fn last_seen(state: &Self::State) -> (Option<i64>, Option<&str>);

    /// The name of the object's tokens, without a marker.
    fn name(resource: &Resource<Self>) -> &str;

    /// The owner's tokens that work. Older versions of GitLab list the others too.
    fn active(owner: Owner) -> Endpoint;

    /// The settings of a new token, with the marker and without its scopes and expiry.
    fn body(resource: &Resource<Self>, marker: &Marker, version: Option<(u32, u32)>) -> Value;

    /// Whether a token from [`body`](Self::body) has a marker.
    fn is_marked(_resource: &Resource<Self>) -> bool {
        true
    }

    /// The parameters of a token that exists, given those for its owner, scopes and expiry.
    fn discovered(row: &Value, parameters: Value) -> Result<Discovered<Self>>;

    /// Reads the marker of a token.
    fn marker(row: &Value) -> Option<Marker>;

    /// Reads a token of the owner at `placement`, and compares it with the settings that only this kind has.
    fn read(parameters: &Self::Parameters, placement: String, row: &Value) -> Result<Token<Self::State>>;
}

/// A token as GitLab shows it.
pub struct Token<S> {
    pub(super) state: S,
    pub(super) diff: Diff,
    pub(super) identity: Identity,
    pub(super) expires_at: Option<Time>,
    /// What the connection Secret holds beside the token.
    pub(super) details: ConnectionDetails,
    /// The settings that GitLab has no place for.
    pub(super) unapplied: Vec<String>,
}

/// `text` with `marker` after a space.
pub(super) fn marked(text: &str, marker: &Marker) -> String {
    format!("{text} {marker}").trim_start().into()
}

/// The reverse of [`marked`].
pub(super) fn unmarked(text: &str) -> &str {
    Marker::split_off(text).map_or(text, |(before, _)| before.strip_suffix(' ').unwrap_or(before))
}

pub(super) fn marker_in(field: &Value) -> Option<Marker> {
    Marker::split_off(field.as_str()?).map(|(_, marker)| marker)
}

pub(super) fn is_active(row: &Value) -> bool {
    row["active"] != false && row["revoked"] != true && row["expired"] != true
}

/// Order, repeats and spaces do not matter.
pub(super) fn scopes(list: &[String]) -> BTreeSet<&str> {
    list.iter().flat_map(|entry| entry.split(',')).map(str::trim).filter(|scope| !scope.is_empty()).collect()
}
