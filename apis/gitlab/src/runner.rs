//! What the three runner kinds share.

use longeron_core::{Time, TokenSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks;

/// Where a runner's authentication token and its dates are published.
pub const TOKEN: TokenSpec = TokenSpec::new("token")
    .mirrored("runner.gitlab.crossplane.io/token-created-at", "runner.gitlab.crossplane.io/token-expires-at");

/// The runner's settings. Each one given is restored if it changes in GitLab; each one left out is left alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunnerSettings {
    /// The text that GitLab shows beside the runner, up to 1024 characters. `""` clears it.
    #[schemars(extend("x-longeron-checks" = checks::size(1024, "characters")))]
    pub description: Option<String>,
    /// A note for those who administer the runner, up to 1024 characters. `""` clears it.
    #[schemars(extend("x-longeron-checks" = checks::size(1024, "characters")))]
    pub maintenance_note: Option<String>,
    /// Stops the runner from taking new jobs. Jobs under way finish.
    pub paused: Option<bool>,
    /// Keeps a project runner from being enabled in more projects. It has no effect on other runners.
    pub locked: Option<bool>,
    /// Lets the runner take jobs that have no tags, as a new runner does. If false, it needs at least one tag.
    pub run_untagged: Option<bool>,
    /// Up to 50 tags. The runner takes a job only if it has every tag of that job. Case matters and order does not; a
    /// comma separates two tags. `[]` removes them all.
    #[schemars(extend("x-longeron-checks" = checks::size(1000, "entries, with at most 50 different tags")))]
    pub tag_list: Option<Vec<String>>,
    /// `ref_protected` keeps the runner to jobs on protected branches and tags; `not_protected` allows any.
    pub access_level: Option<AccessLevel>,
    /// The longest that a job may run, in seconds: at least 600. `0` removes the limit.
    #[schemars(extend("x-longeron-checks" = checks::timeout()))]
    pub maximum_timeout: Option<i64>,
    /// How many days before its expiry the token is replaced. If this is left out, or is as long as the token's whole
    /// life, that happens after two thirds of the life. A token that never expires is not replaced.
    #[schemars(range(min = 1))]
    pub token_renew_before_days: Option<i64>,
}

/// Which branches and tags a runner serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccessLevel {
    /// All of them.
    NotProtected,
    /// Only protected ones.
    RefProtected,
}

impl AccessLevel {
    /// The spelling in manifests and in GitLab's REST API.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NotProtected => "not_protected",
            Self::RefProtected => "ref_protected",
        }
    }
}

/// The runner as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunnerState {
    /// The runner's ID in GitLab.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// `project_type`, `group_type` or `instance_type`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner_type: Option<String>,
    /// Whether it serves the whole GitLab instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_shared: Option<bool>,
    /// The name that its agent reported, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The text that GitLab shows beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The note for its administrators. GitLab hides it from a credential that may not edit the runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance_note: Option<String>,
    /// Whether it is kept from taking new jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Whether it is kept from being enabled in more projects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked: Option<bool>,
    /// Whether it takes jobs that have no tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_untagged: Option<bool>,
    /// Its tags, sorted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag_list: Option<Vec<String>>,
    /// `ref_protected` if it serves only protected branches and tags, otherwise `not_protected`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_level: Option<String>,
    /// The longest that a job may run, in seconds, if there is a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum_timeout: Option<i64>,
    /// Whether an agent has used its token in the last two hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub online: Option<bool>,
    /// GitLab's summary: `never_contacted`, `online`, `offline`, `paused` or `stale`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// When an agent last used its token. While the runner is online it lags by up to a day, to save writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contacted_at: Option<Time>,
}
