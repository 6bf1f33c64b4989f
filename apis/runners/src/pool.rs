//! The claim `RunnerPool` and its composite, `XRunnerPool`.

use gitlab_api_types::{RunnerSettings, checks};
use longeron_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    fleet::{MAX_PODS, Template},
    gitlab::AgentSettings,
    schedule::{MAX_SCHEDULES, PoolSize, Schedule},
};

/// The runner's project or group, and its settings. A setting that is left out is left alone in GitLab.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.projectId), has(self.projectPath), has(self.groupId), has(self.groupPath)].exists_one(x, x)",
    "message": "give exactly one of projectId, projectPath, groupId and groupPath",
}, {
    "rule": "!has(self.providerConfigRef) || self.providerConfigName == 'default'",
    "message": "give either providerConfigRef or providerConfigName",
}, {
    "rule": "!has(self.replicas) || !(has(self.minRunners) || has(self.maxRunners) || has(self.webhookSecretRef))",
    "message": "replicas fixes the pool's size: remove it, or remove minRunners, maxRunners and webhookSecretRef",
}, {
    "rule": "!has(self.minRunners) || self.minRunners <= (has(self.maxRunners) ? self.maxRunners : 1000)",
    "message": "minRunners is above maxRunners: lower the one or raise the other",
}, {
    "rule": "has(self.replicas) || has(self.minRunners) || has(self.maxRunners) || !(has(self.schedules) || \
        has(self.config) || has(self.cacheSecretRef) || has(self.restrictedJobs) || has(self.webhookSecretRef) || \
        has(self.docker) || has(self.evictBusyPods) || has(self.template))",
    "message": "this pool has settings for pods, but no pods: give replicas or maxRunners",
}, {
    "rule": "!has(self.schedules) || self.schedules.all(it, has(self.replicas) ? \
        has(it.replicas) && !has(it.minRunners) : has(it.minRunners) && !has(it.replicas) && \
        it.minRunners <= (has(self.maxRunners) ? self.maxRunners : 1000))",
    "message": "give each schedule replicas if the pool has replicas, and otherwise minRunners up to maxRunners",
}, {
    "rule": "!(has(self.docker) && self.docker && has(self.restrictedJobs) && self.restrictedJobs)",
    "message": "docker needs privileged pods: remove it or restrictedJobs",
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
    /// The pods that run the runner's jobs.
    #[serde(flatten)]
    pub pods: Pods,
    /// The settings that every runner has.
    #[serde(flatten)]
    pub settings: RunnerSettings,
}

/// The pool's fleet. Its fields mean what they do in a `RunnerDeployment` or an `AutoscalingRunnerSet`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pods {
    /// How many agent pods run the runner's jobs, as a `RunnerDeployment` in the claim's namespace. With neither this,
    /// `minRunners` nor `maxRunners` there are none, and it is up to you to run agents with the token.
    #[schemars(range(max = MAX_PODS))]
    pub replicas: Option<u32>,
    /// How many spare pods to keep, on top of one for each job. The pods are then an `AutoscalingRunnerSet`.
    #[schemars(range(max = MAX_PODS))]
    pub min_runners: Option<u32>,
    /// The most pods that may exist at once. The pods are then an `AutoscalingRunnerSet`.
    #[schemars(range(max = MAX_PODS))]
    pub max_runners: Option<u32>,
    /// Other sizes, by time of day and day of week. The first entry that applies counts.
    #[schemars(length(max = MAX_SCHEDULES))]
    pub schedules: Option<Vec<Schedule<PoolSize>>>,
    /// How the agents run jobs.
    #[serde(flatten)]
    pub agent: AgentSettings,
    /// Gives each job a Docker daemon. That takes a privileged container, with which a job can take over its node.
    pub docker: Option<bool>,
    /// Lets a node drain evict pods that run a job. By default the drain waits for the job.
    pub evict_busy_pods: Option<bool>,
    /// A pod template that is merged over the defaults. The agent is the container named `runner`.
    pub template: Option<Template>,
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
    /// How many agent pods can take jobs, if the pool has pods.
    pub available_replicas: Option<u32>,
    /// When the current token expires, if it does.
    pub token_expires_at: Option<Time>,
}
