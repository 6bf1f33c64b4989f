//! The status that both kinds of fleet have.

use longeron_core::{
    Time,
    wire::{Conditions, Record},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The observed state of the fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetStatus {
    /// `Running` when the fleet is as its spec says, `Terminating` once it is deleted, and otherwise `Pending`.
    pub phase: Option<Phase>,
    /// The `metadata.generation` that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` is true while the phase is `Running`. `Available` says whether enough pods of any revision can take
    /// jobs. `Synced` says whether the last reconcile succeeded. `Listening` says whether the listener can read the
    /// demand for jobs, if the fleet has a listener.
    pub conditions: Conditions,
    /// The value of the label `longeron.dev/revision` on pods that are up to date.
    pub revision: Option<String>,
    /// The label selector of the fleet's pods.
    pub selector: Option<String>,
    /// How many pods there should be.
    pub desired_replicas: Option<u32>,
    /// How many pods there are, not counting those that are draining.
    pub replicas: Option<u32>,
    /// How many of the pods in `replicas` have the current revision.
    pub updated_replicas: Option<u32>,
    /// How many of the pods in `replicas`, of any revision, are ready and known to the CI server.
    pub available_replicas: Option<u32>,
    /// How many pods are known to be running a job. Absent for a `RunnerDeployment` on GitLab, which does not poll for
    /// this.
    pub busy_replicas: Option<u32>,
    /// How many pods are draining before they are deleted.
    pub draining_replicas: Option<u32>,
    /// How many jobs are waiting for a pod, if the fleet has a listener.
    pub queued_jobs: Option<u32>,
    /// The listener, which reads the demand for jobs from the CI server.
    pub listener: Option<Listener>,
    /// The ID of the GitLab runner that the pods serve.
    pub runner_id: Option<u64>,
    /// The fleet's scale set in GitHub.
    pub scale_set: Option<ScaleSet>,
    /// What the controller has recorded about the scale set. It survives `kubectl replace`.
    pub external: Option<Record>,
    /// For a fleet that was restored from a backup, a copy of its annotation `longeron.dev/first-uid`. It survives
    /// `kubectl replace`.
    pub first_uid: Option<String>,
    /// The Secrets and ConfigMaps that carry this fleet's finalizer, as `Kind/name`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<String>,
    /// True once a deleted fleet has removed everything that it had in the CI server, and so no longer needs its
    /// credential.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub torn_down: bool,
}

/// A summary of a fleet's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// The fleet does not match its spec.
    Pending,
    /// The fleet matches its spec.
    Running,
    /// The fleet is being deleted.
    Terminating,
}

/// The listener, which reads the demand for jobs from the CI server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Listener {
    /// When the listener last started.
    pub started_at: Option<Time>,
    /// The ID of the listener's message session in GitHub. The next listener closes the session if it was left open.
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
