//! The specs of `RunnerDeployment` and `AutoscalingRunnerSet`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    github::GitHub,
    gitlab::GitLab,
    schedule::{MAX_SCHEDULES, MinRunners, Replicas, Schedule},
};

/// The most pods that a fleet may ask for.
pub const MAX_PODS: u32 = 10_000;

/// How many runner pods to keep, and which CI server they take jobs from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.gitlab) || !has(self.gitlab.webhookSecretRef)",
    "message": "a RunnerDeployment does not read the job queue: remove gitlab.webhookSecretRef",
}]))]
#[non_exhaustive]
pub struct DeploymentSpec {
    /// How many runner pods to keep.
    #[serde(default = "one")]
    #[schemars(range(max = MAX_PODS))]
    pub replicas: u32,
    /// Other values of `replicas`, by time of day and day of week. The first entry that applies counts.
    #[schemars(length(max = MAX_SCHEDULES))]
    pub schedules: Option<Vec<Schedule<Replicas>>>,
    /// What every fleet has.
    #[serde(flatten)]
    pub fleet: FleetSpec,
}

/// The limits of scaling, and which CI server the pods take jobs from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.minRunners <= self.maxRunners",
    "message": "minRunners is above maxRunners: lower the one or raise the other",
}, {
    "rule": "!has(self.schedules) || self.schedules.all(it, it.minRunners <= self.maxRunners)",
    "message": "a schedule's minRunners is above maxRunners: lower the one or raise the other",
}]))]
#[non_exhaustive]
pub struct AutoscalingSpec {
    /// How many spare pods to keep, on top of one for each job.
    #[serde(default)]
    #[schemars(range(max = MAX_PODS))]
    pub min_runners: u32,
    /// The most pods that may exist at once.
    #[serde(default = "a_thousand")]
    #[schemars(range(max = MAX_PODS))]
    pub max_runners: u32,
    /// Other values of `minRunners`, by time of day and day of week. The first entry that applies counts.
    #[schemars(length(max = MAX_SCHEDULES))]
    pub schedules: Option<Vec<Schedule<MinRunners>>>,
    /// What every fleet has.
    #[serde(flatten)]
    pub fleet: FleetSpec,
}

fn one() -> u32 {
    1
}

fn a_thousand() -> u32 {
    1000
}

/// What both kinds of fleet have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetSpec {
    /// Runs GitLab CI jobs. Give either this or `github`.
    pub gitlab: Option<GitLab>,
    /// Runs GitHub Actions jobs. Give either this or `gitlab`.
    pub github: Option<GitHub>,
    /// Gives each job a Docker daemon. That takes a privileged container, with which a job can take over its node.
    #[serde(default)]
    pub docker: bool,
    /// Lets a node drain evict pods that run a job. By default the drain waits for the job.
    pub evict_busy_pods: Option<bool>,
    /// A pod template that is merged over the defaults. The agent is the container named `runner`.
    pub template: Option<Template>,
}

/// A pod template, of which every part is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Template {
    /// Labels and annotations for the pods. Changing them does not restart the pods.
    pub metadata: Option<TemplateMetadata>,
    /// Any fields of a pod's spec. A change starts a new revision.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true), with = "Option<AnyFields>")]
    pub spec: Option<Map<String, Value>>,
}

#[derive(JsonSchema)]
pub(crate) struct AnyFields {}

/// Labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TemplateMetadata {
    /// Labels for the pods.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods.
    pub annotations: Option<BTreeMap<String, String>>,
}
