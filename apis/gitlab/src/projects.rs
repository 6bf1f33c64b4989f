//! `Runner` in the `projects` API groups.

use longeron_core::{ManagedKind, Reference, TokenSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{RunnerSettings, RunnerState, checks, runner};

/// A runner that a project owns.
#[derive(Clone, Copy, Debug)]
pub struct Runner;

impl ManagedKind for Runner {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Runner";
    const PLURAL: &str = "runners";
    const DESCRIPTION: &str =
        "A GitLab CI runner for one project. Its connection Secret holds a token, which is replaced before it expires.";
    const GROUP: Option<&str> = Some("projects");
    const REFERENCES: &[Reference] =
        &[Reference::new("projectId", "projects.gitlab.crossplane.io/v1alpha1", "Project", "projects")
            .namespaced("projects.gitlab.m.crossplane.io/v1alpha1")
            .integer()];
    const TOKEN: Option<TokenSpec> = Some(runner::TOKEN);
}

/// The runner's project and settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-longeron-checks" = checks::owner("project")))]
#[non_exhaustive]
pub struct Parameters {
    /// The numeric ID of the project that owns the runner, in which the credential needs the Maintainer role. A runner
    /// cannot move to another project.
    #[schemars(extend("x-longeron-checks" = checks::id()))]
    pub project_id: Option<i64>,
    /// The project's whole path, such as `team/sub/app`, in place of `projectId`: give only one of the two. Case does
    /// not matter. To look it up, the credential needs the scope `read_api` or `api`.
    #[schemars(extend("x-longeron-checks" = checks::path()))]
    pub project_path: Option<String>,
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
    /// The projects that use the runner, among those that the credential belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projects: Option<Vec<Project>>,
}

/// A project that uses the runner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    /// Its numeric ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// Its display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its display name, after those of its groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_with_namespace: Option<String>,
    /// The last part of its path, such as `app`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Its whole path, such as `team/app`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_with_namespace: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn fields_that_the_framework_adds_are_ignored() {
        let parameters: Parameters =
            from_value(json!({"projectId": 7, "projectIdRef": {"name": "app"}, "tagList": []})).unwrap();
        assert_eq!((parameters.project_id, parameters.settings.tag_list), (Some(7), Some(Vec::new())));

        let state: State =
            from_value(json!({"id": 3, "projects": [], "tokenCreatedAt": "2030-01-01T00:00:00Z"})).unwrap();
        assert_eq!(to_value(state).unwrap(), json!({"id": 3, "projects": []}));
    }
}
