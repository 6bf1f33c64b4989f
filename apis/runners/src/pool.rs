//! The claim `RunnerPool` and its composite, `XRunnerPool`.

use gitlab_api_types::RunnerSettings;
use longeron_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The runner's project or group, and its settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.projectId), has(self.projectPath), has(self.groupId), has(self.groupPath)].exists_one(x, x)",
    "message": "give exactly one of projectId, projectPath, groupId and groupPath",
}]))]
#[non_exhaustive]
pub struct Spec {
    /// The numeric ID of the project that gets the runner. Naming another project or group replaces the runner.
    #[schemars(range(min = 1))]
    pub project_id: Option<i64>,
    /// The project's whole path, such as `team/app`, in place of `projectId`.
    #[schemars(length(min = 1, max = 1024))]
    pub project_path: Option<String>,
    /// The numeric ID of the group that gets the runner, in place of a project.
    #[schemars(range(min = 1))]
    pub group_id: Option<i64>,
    /// The group's whole path, such as `team/sub`, in place of `groupId`.
    #[schemars(length(min = 1, max = 1024))]
    pub group_path: Option<String>,
    /// The GitLab `ProviderConfig` to use, in the claim's namespace.
    #[serde(default = "default_config")]
    #[schemars(length(min = 1, max = 253))]
    pub provider_config_name: String,
    /// The settings that every runner has.
    #[serde(flatten)]
    pub settings: RunnerSettings,
}

fn default_config() -> String {
    "default".into()
}

/// The runner behind the pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The runner's ID in GitLab.
    pub runner_id: Option<i64>,
    /// The name of the `Runner` object, in the claim's namespace.
    pub runner_name: Option<String>,
    /// When the current token expires, if it does.
    pub token_expires_at: Option<Time>,
}
