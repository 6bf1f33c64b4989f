//! A fleet's `spec.gitlab`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::github::NameRef;

/// The GitLab runner whose jobs the pods run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GitLab {
    /// A `Runner` in the fleet's namespace. The `Runner`, not the fleet, manages the registration and the token.
    pub runner_ref: RunnerRef,
    /// How the agents run jobs.
    #[serde(flatten)]
    pub agent: AgentSettings,
}

/// How GitLab's agents run jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentSettings {
    /// Your own `config.toml`, with at most one `[[runners]]`. It is merged over the defaults. It cannot set the URL,
    /// the token or `listen_address`.
    #[schemars(length(max = 65536))]
    pub config: Option<String>,
    /// A Secret with the credentials of the cache that `config` describes. Its keys are those of GitLab's chart:
    /// `accesskey` and `secretkey`, `gcs-access-id` and `gcs-private-key`, `gcs-application-credentials-file`, or
    /// `azure-account-name` and `azure-account-key`.
    pub cache_secret_ref: Option<NameRef>,
    /// Runs jobs as a user other than root, in pods that meet the Pod Security Standard `restricted`.
    pub restricted_jobs: Option<bool>,
    /// A Secret whose key `token` is the secret token of a GitLab webhook for job events. Each event makes an
    /// autoscaled fleet read the job queue at once.
    pub webhook_secret_ref: Option<NameRef>,
}

/// Names a namespaced `Runner`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunnerRef {
    /// Which of the three `Runner` kinds it is.
    #[serde(default)]
    pub scope: Scope,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// Whether a runner serves a project, a group or the whole instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// The runner serves a project.
    #[default]
    Project,
    /// The runner serves a group.
    Group,
    /// The runner serves the whole instance.
    Instance,
}
