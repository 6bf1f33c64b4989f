//! The claim `RunnerPool` and its composite, `XRunnerPool`.

use gitlab_api_types::{RunnerSettings, checks};
use longeron_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::MAX_PODS;

/// The runner's project or group, and its settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.projectId), has(self.projectPath), has(self.groupId), has(self.groupPath)].exists_one(x, x)",
    "message": "give exactly one of projectId, projectPath, groupId and groupPath",
}, {
    "rule": "!has(self.providerConfigRef) || self.providerConfigName == 'default'",
    "message": "give either providerConfigRef or providerConfigName",
}]))]
#[non_exhaustive]
pub struct Spec {
    /// The numeric ID of the project that gets the runner. Naming another project or group replaces the runner.
    #[schemars(range(min = 1))]
    pub project_id: Option<i64>,
    /// The project's whole path, such as `team/app`, in place of `projectId`.
    #[schemars(length(min = 1, max = 1024))]
    #[schemars(extend("x-longeron-checks" = checks::path()))]
    pub project_path: Option<String>,
    /// The numeric ID of the group that gets the runner, in place of a project.
    #[schemars(range(min = 1))]
    pub group_id: Option<i64>,
    /// The group's whole path, such as `team/sub`, in place of `groupId`.
    #[schemars(length(min = 1, max = 1024))]
    #[schemars(extend("x-longeron-checks" = checks::path()))]
    pub group_path: Option<String>,
    /// The GitLab `ProviderConfig` to use, in the claim's namespace, unless `providerConfigRef` is given.
    #[serde(default = "default_config")]
    #[schemars(length(min = 1, max = 253))]
    pub provider_config_name: String,
    /// The GitLab provider config to use. With a `ClusterProviderConfig`, the claim's namespace needs no credential.
    pub provider_config_ref: Option<ProviderConfigRef>,
    /// How many agent pods run the runner's jobs, as a `RunnerDeployment` in the claim's namespace. If this is left
    /// out there are none, and it is up to you to run agents with the token.
    #[schemars(range(max = MAX_PODS))]
    pub replicas: Option<u32>,
    /// The settings that every runner has.
    #[serde(flatten)]
    pub settings: RunnerSettings,
}

/// Names a GitLab provider config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderConfigRef {
    /// Which kind of config it is.
    #[serde(default)]
    pub kind: ProviderConfigKind,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// The kinds of provider config that a pool may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderConfigKind {
    /// A config that namespaces share, within its `spec.access`.
    #[default]
    ClusterProviderConfig,
    /// A config in the claim's namespace.
    ProviderConfig,
}

fn default_config() -> String {
    "default".into()
}

/// The observed state of the pool's runner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The runner's ID in GitLab.
    pub runner_id: Option<i64>,
    /// The name of the `Runner` object, in the claim's namespace.
    pub runner_name: Option<String>,
    /// How many agent pods can take jobs, if `replicas` is set.
    pub available_replicas: Option<u32>,
    /// When the current token expires, if it does.
    pub token_expires_at: Option<Time>,
}
