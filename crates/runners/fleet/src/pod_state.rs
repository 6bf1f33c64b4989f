//! Reads a pod's status. These structs have only the fields that are used, which keeps the binary small.

use longeron_kube::internal::cluster::Object;
use serde::Deserialize;

use crate::pod::RUNNER;

/// A summary of a pod's status.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PodState {
    Absent,
    /// With the likely cause, if there is one.
    NotReady(Option<String>),
    Ready,
    /// The agent has exited for good. `at_once` means within the second in which it started.
    Exited {
        code: i64,
        at_once: bool,
    },
    /// The pod has ended although the agent did not exit, as after an eviction.
    Lost(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    reason: Option<String>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    image: String,
    ready: bool,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<StateDetails>,
    terminated: Option<StateDetails>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateDetails {
    reason: Option<String>,
    exit_code: Option<i64>,
    started_at: Option<String>,
    finished_at: Option<String>,
}

/// Whether the kubelet has started the agent again, which then knows nothing of its earlier jobs.
pub(crate) fn has_restarted(pod: &Object) -> bool {
    pod.status()
        .is_ok_and(|it: PodStatus| it.container_statuses.iter().any(|it| it.name == RUNNER && it.restart_count > 0))
}

impl PodState {
    /// Whether the agent no longer runs, and will not run again.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self, Self::Absent | Self::Exited { .. } | Self::Lost(_))
    }

    pub(crate) fn of(pod: &Object) -> Self {
        let status: PodStatus = match pod.status() {
            Ok(status) => status,
            Err(error) => return Self::NotReady(Some(error.to_string())),
        };
        let condition = |type_, value| status.conditions.iter().find(|it| it.r#type == type_ && it.status == value);
        let runner = status.container_statuses.iter().find(|it| it.name == RUNNER);
        let exit = runner.and_then(|it| it.state.terminated.as_ref());
        let has_ended = matches!(&*status.phase, "Failed" | "Succeeded");
        match (exit, &status.reason) {
            (_, Some(reason)) if has_ended => Self::Lost(reason.clone()),
            // The phase stays Running for as long as a sidecar runs.
            (Some(StateDetails { exit_code: Some(code), started_at, finished_at, .. }), _)
                if has_ended || pod.spec().is_ok_and(|it: PodSpec| it.restart_policy == "Never") =>
            {
                Self::Exited { code: *code, at_once: started_at == finished_at }
            }
            _ if has_ended => Self::Lost("an init container failed".into()),
            _ if condition("Ready", "True").is_some() => Self::Ready,
            _ => Self::NotReady(match condition("PodScheduled", "False") {
                Some(it) => it.message.as_ref().map(|why| format!("cannot be scheduled: {why}")),
                None => status.init_container_statuses.iter().chain(&status.container_statuses).find_map(problem),
            }),
        }
    }
}

/// Why a container is not running. The kubelet's own messages are left out: they change at each retry, and a
/// container can write its own termination message.
fn problem(ContainerStatus { name, image, ready, state, last_state, .. }: &ContainerStatus) -> Option<String> {
    let exit = [state, last_state].iter().find_map(|it| it.terminated.as_ref()?.exit_code);
    let waiting = state.waiting.as_ref().and_then(|it| it.reason.as_deref());
    match waiting.filter(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing")) {
        Some("ErrImagePull" | "ImagePullBackOff") => Some(format!("cannot pull the image {image}")),
        Some(reason) if reason != "CrashLoopBackOff" => Some(format!("cannot start the container {name}: {reason}")),
        reason => {
            let code = exit.filter(|code| !ready && (*code != 0 || reason.is_some()))?;
            Some(format!("keeps failing: the container {name} exits with code {code}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_status_is_read_for_the_agent_and_not_its_sidecars() {
        let of = |status: &Value, policy| {
            let pod = json!({"spec": {"restartPolicy": policy}, "status": status});
            PodState::of(&Object::parse(&pod.to_string()).unwrap())
        };
        let with = |state: Value| json!({"containerStatuses": [{"name": RUNNER, "image": "i", "state": state}]});
        let exited = with(json!({"terminated": {"exitCode": 3, "startedAt": "a", "finishedAt": "b"}}));
        assert_eq!(of(&exited, "Never"), PodState::Exited { code: 3, at_once: false });
        let unschedulable = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "full"}]});
        for (status, why) in [
            (exited, Some("keeps failing: the container runner exits with code 3")),
            (with(json!({"waiting": {"reason": "ImagePullBackOff"}})), Some("cannot pull the image i")),
            (with(json!({"waiting": {"reason": "Odd"}})), Some("cannot start the container runner: Odd")),
            (with(json!({"waiting": {"reason": "ContainerCreating"}})), None),
            (unschedulable, Some("cannot be scheduled: full")),
            (Value::Null, None),
        ] {
            assert_eq!(of(&status, "Always"), PodState::NotReady(why.map(Into::into)));
        }
        assert_eq!(of(&json!({"phase": "Failed", "reason": "Evicted"}), "Never"), PodState::Lost("Evicted".into()));
    }
}
