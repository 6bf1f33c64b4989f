//! The status that both kinds of fleet have.

use longeron_core::{
    Time,
    wire::{Conditions, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the fleet is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetStatus {
    /// `Running` when the fleet is as its spec says, `Terminating` once it is deleted, and otherwise `Pending`.
    pub phase: Option<Phase>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` goes with the phase. `Available` says whether enough pods serve, of any revision. `Synced` says whether
    /// the last pass met an error. `Listening` says whether demand is being read, if the fleet reads it.
    pub conditions: Conditions,
    /// The value of the label `longeron.dev/revision` on pods that are up to date.
    pub revision: Option<String>,
    /// The label selector of the fleet's pods.
    pub selector: Option<String>,
    /// How many pods there should be.
    pub desired_replicas: Option<u32>,
    /// How many there are, without those that are draining.
    pub replicas: Option<u32>,
    /// How many of those are up to date.
    pub updated_replicas: Option<u32>,
    /// How many of those are ready and known to the CI server, of any revision.
    pub available_replicas: Option<u32>,
    /// How many pods are known to have a job. Absent for a `RunnerDeployment` on GitLab, which does not keep asking.
    pub busy_replicas: Option<u32>,
    /// How many pods are on their way out.
    pub draining_replicas: Option<u32>,
    /// How many jobs wait for a pod, if the fleet reads demand.
    pub queued_jobs: Option<u32>,
    /// The task that reads demand.
    pub listener: Option<Listener>,
    /// The ID of the GitLab runner that the pods serve.
    pub runner_id: Option<u64>,
    /// The fleet's scale set in GitHub.
    pub scale_set: Option<ScaleSet>,
    /// What the controller has established about the scale set. It survives `kubectl replace`.
    pub external: Option<Record>,
    /// For a fleet that was restored from a backup, a copy of its annotation `longeron.dev/first-uid`. It survives
    /// `kubectl replace`.
    pub first_uid: Option<String>,
    /// The Secrets and ConfigMaps that carry this fleet's finalizer, as `Kind/name`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<String>,
    /// Set once a deleted fleet has left nothing in the CI server, and so no longer needs its credential.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub torn_down: bool,
}

/// A summary of a fleet's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// It is not yet, or no longer, as its spec says.
    Pending,
    /// It is as its spec says.
    Running,
    /// It is being deleted.
    Terminating,
}

/// The task that reads demand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Listener {
    /// When it last started.
    pub started_at: Option<Time>,
    /// Its message session in GitHub, which a successor closes if it was left open.
    pub session_id: Option<String>,
}

/// A runner scale set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleSet {
    /// Its ID.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// The name of its runner group.
    pub runner_group: String,
}
