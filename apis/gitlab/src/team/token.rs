//! `AccessToken` and `DeployToken`.

use std::marker::PhantomData;

use longeron_core::{Column, ManagedKind, Reference, Rule, Time, TokenSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Level;
use crate::checks;

const TOKEN: TokenSpec = TokenSpec::new("token").immutable();
const EXPIRY: &[&str] = &["expiresAt", "renewalPeriodDays"];
const WINDOW: Rule = Rule::Requires("renewBeforeDays", "renewalPeriodDays");

/// A group or project access token.
#[derive(Debug)]
pub struct AccessToken<L>(PhantomData<L>);

impl<L: Level> ManagedKind for AccessToken<L> {
    type Parameters = AccessTokenParameters<L>;
    type State = AccessTokenState;

    const KIND: &str = "AccessToken";
    const PLURAL: &str = "accesstokens";
    const DESCRIPTION: &str = "An access token for a GitLab group or project. A token cannot be edited, so a renewal \
                               or a change of the spec creates a successor, and the old token is revoked after an \
                               overlap.";
    const GROUP: Option<&str> = Some(L::GROUP);
    const REFERENCES: &[Reference] = L::REFERENCES;
    const COLUMNS: &[Column] =
        &[Column::new("RENEW-AT", ".status.renewAt"), Column::new("EXPIRES-AT", ".status.atProvider.expiresAt")];
    const RULES: &[Rule] = &[Rule::AtMostOneOf(EXPIRY), WINDOW];
    const TOKEN: Option<TokenSpec> = Some(TOKEN.with_renew_at());
}

/// A group or project deploy token.
#[derive(Debug)]
pub struct DeployToken<L>(PhantomData<L>);

impl<L: Level> ManagedKind for DeployToken<L> {
    type Parameters = DeployTokenParameters<L>;
    type State = DeployTokenState;

    const KIND: &str = "DeployToken";
    const PLURAL: &str = "deploytokens";
    const DESCRIPTION: &str = "A deploy token for a GitLab group or project, named after this object. Its connection \
                               Secret has the keys `token` and `username`. A token cannot be edited, so a renewal or \
                               a change of the spec creates a successor, and the old token is deleted after an \
                               overlap.";
    const GROUP: Option<&str> = Some(L::GROUP);
    const REFERENCES: &[Reference] = L::REFERENCES;
    const RULES: &[Rule] = &[Rule::AtMostOneOf(EXPIRY), WINDOW];
    const TOKEN: Option<TokenSpec> = Some(TOKEN);
}

/// The owner and the settings of an access token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-longeron-checks" = checks::renewal()))]
pub struct AccessTokenParameters<L> {
    /// The owner.
    #[serde(flatten)]
    pub level: L,
    /// The settings.
    #[serde(flatten)]
    pub settings: AccessTokenSettings,
}

/// The owner and the settings of a deploy token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-longeron-checks" = checks::renewal()))]
pub struct DeployTokenParameters<L> {
    /// The owner.
    #[serde(flatten)]
    pub level: L,
    /// The settings.
    #[serde(flatten)]
    pub settings: DeployTokenSettings,
}

/// How long a token lives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lifespan {
    /// When the token stops working for good: it is not renewed. An access token stops at the start of this day, in
    /// UTC.
    pub expires_at: Option<Time>,
    /// How many days each token lives. A successor is published before it expires.
    #[schemars(range(min = 1))]
    pub renewal_period_days: Option<i64>,
    /// How many days before its expiry a token gets its successor. By default, that happens after two thirds of its
    /// life.
    #[schemars(range(min = 1))]
    pub renew_before_days: Option<i64>,
}

/// An access token's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessTokenSettings {
    /// The name of the token, and of the bot user that GitLab makes for it.
    pub name: String,
    /// What the token is for. GitLab keeps this from version 17.7.
    pub description: Option<String>,
    /// What the token may be used for, such as `read_api` or `write_repository`.
    pub scopes: Vec<String>,
    /// The bot's role: 10 is Guest, 15 Planner, 20 Reporter, 30 Developer, 40 Maintainer and 50 Owner. The default is 40, and a successor keeps the role.
    pub access_level: Option<i64>,
    /// How long it lives.
    #[serde(flatten)]
    pub lifespan: Lifespan,
}

/// A deploy token's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeployTokenSettings {
    /// The user name that goes with the token. By default GitLab chooses one, and another for each successor.
    pub username: Option<String>,
    /// What the token may be used for, such as `read_repository` or `read_registry`.
    pub scopes: Vec<String>,
    /// How long it lives. By default it never expires.
    #[serde(flatten)]
    pub lifespan: Lifespan,
}

/// The access token as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AccessTokenState {
    /// Its numeric ID.
    pub id: i64,
    /// Where it is, such as `group/7`.
    pub owner: Option<String>,
    /// Its name.
    pub name: String,
    /// Its description.
    pub description: String,
    /// What it may be used for.
    pub scopes: Vec<String>,
    /// Its bot's role.
    pub access_level: i64,
    /// The numeric ID of its bot.
    pub user_id: i64,
    /// Whether it works.
    pub active: bool,
    /// Whether it has been revoked.
    pub revoked: bool,
    /// When it was created.
    pub created_at: Option<Time>,
    /// When it stops working.
    pub expires_at: Option<Time>,
}

/// The deploy token as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeployTokenState {
    /// Its numeric ID.
    pub id: Option<i64>,
    /// Where it is, such as `project/7`.
    pub owner: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// The user name that goes with it.
    pub username: Option<String>,
    /// What it may be used for.
    pub scopes: Option<Vec<String>>,
    /// When it stops working, if it ever does.
    pub expires_at: Option<Time>,
}
