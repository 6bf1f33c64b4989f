//! `Runner` in the `groups` API groups.

use longeron_core::{ManagedKind, Reference, TokenSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RunnerSettings, RunnerState, checks, runner};

/// A runner that a group owns.
#[derive(Clone, Copy, Debug)]
pub struct Runner;

impl ManagedKind for Runner {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Runner";
    const PLURAL: &str = "runners";
    const DESCRIPTION: &str = "A GitLab CI runner for every project in a group and its subgroups. Its connection \
                               Secret holds a token, which is replaced before it expires.";
    const GROUP: Option<&str> = Some("groups");
    const REFERENCES: &[Reference] =
        &[Reference::new("groupId", "groups.gitlab.crossplane.io/v1alpha1", "Group", "groups")
            .namespaced("groups.gitlab.m.crossplane.io/v1alpha1")
            .integer()];
    const TOKEN: Option<TokenSpec> = Some(runner::TOKEN);
}

/// The runner's group and settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-longeron-checks" = checks::owner("group")))]
#[non_exhaustive]
pub struct Parameters {
    /// The numeric ID of the group that owns the runner, in which the credential needs the Owner role. A runner cannot
    /// move to another group.
    #[schemars(extend("x-longeron-checks" = checks::id()))]
    pub group_id: Option<i64>,
    /// The group's whole path, such as `team/sub`, in place of `groupId`: give only one of the two. Case does not
    /// matter. To look it up, the credential needs the scope `read_api` or `api`.
    #[schemars(extend("x-longeron-checks" = checks::path()))]
    pub group_path: Option<String>,
    /// The settings that every runner has.
    #[serde(flatten)]
    pub settings: RunnerSettings,
}

/// The runner as GitLab last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// What every runner shows.
    #[serde(flatten)]
    pub runner: RunnerState,
    /// The group that owns the runner, if the credential belongs to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
}

/// The group that owns the runner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// Its numeric ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// Its display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The address of its page in GitLab.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
}
