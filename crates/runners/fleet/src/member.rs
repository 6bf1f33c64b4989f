//! A member, and what its Secret and its pod say about it.

use std::fmt;

use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Meta, digest},
};
use longeron_kube::internal::cluster::Object;
use serde_json::Value;

use crate::{Data, Keys, RUNNER, evidence::Owned, keys};

/// Reasons for which a container waits when nothing is wrong.
const ON_ITS_WAY: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Digests of what a member was made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    pub(crate) identity: String,
    pub(crate) template: String,
    pub(crate) credential: String,
}

impl Origin {
    /// One that cannot be read is unlike any other, and so is rolled out of.
    fn read(meta: &Meta) -> Self {
        let mut parts = meta.annotation(keys::MADE_FROM).unwrap_or_default().split(' ').map(str::to_owned);
        let [identity, template, credential] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        Self { identity, template, credential }
    }

    /// With no template yet.
    pub(crate) fn of(keys: &Keys) -> Self {
        let [identity, credential] = [&keys.identity, &keys.credential].map(|it| digest(it.as_bytes()));
        Self { identity, credential, template: String::new() }
    }

    pub(crate) fn revision(&self) -> String {
        short_digest(&self.to_string())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.identity, self.template, self.credential)
    }
}

pub(crate) fn short_digest(text: &str) -> String {
    digest(text.as_bytes())[..8].into()
}

/// A Secret and a pod of one name, of which at least one exists.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// Unlike the name, it is never used again.
    pub(crate) seat: String,
    /// The pod's own seat, if a restore has put it together with the Secret of an earlier or later namesake.
    pub(crate) other_seat: Option<String>,
    pub(crate) origin: Origin,
    pub(crate) born: Time,
    pub(crate) secret: Option<Owned>,
    pub(crate) pod: Option<Owned>,
    pub(crate) life: Life,
}

/// What a pod's status comes to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Life {
    Absent,
    /// With what seems to be in its way.
    Unready(Option<String>),
    Ready,
    /// The agent has exited for good, perhaps in the second in which it started.
    Exited {
        code: i64,
        at_once: bool,
    },
    /// The pod has ended without the agent's doing so.
    Lost(String),
}

impl Member {
    pub(crate) fn new(first_uid: &str, secret: Option<Owned>, pod: Option<Owned>) -> Option<Self> {
        let meta = &secret.as_ref().or(pod.as_ref())?.meta;
        let seat_for = |uid: &str| format!("{}-{}", meta.name, short_digest(&format!("{first_uid} {uid}")));
        let in_pod = pod.as_ref().and_then(|pod| pod.meta.annotation(keys::SECRET_UID));
        let seat = seat_for(secret.as_deref().map(first_uid_of).or(in_pod).unwrap_or_default());
        let other_seat = in_pod.map(seat_for).filter(|it| *it != seat);
        let life = pod.as_ref().map_or(Life::Absent, |pod| match pod.status() {
            Ok(status) => Life::of(&status, || never_restarts(pod)),
            Err(error) => Life::Unready(Some(error.to_string())),
        });
        let (name, origin, born) = (meta.name.clone(), Origin::read(meta), meta.creation_timestamp);
        Some(Self { name, seat, other_seat, origin, born, secret, pod, life })
    }

    pub(crate) fn is_leaving(&self) -> bool {
        let is_deleting = self.secret.iter().chain(&self.pod).any(|it| it.meta.is_deleting());
        is_deleting || self.secret.is_none() || self.other_seat.is_some()
    }

    /// Each seat that its agent may be registered under.
    pub(crate) fn seats(&self) -> impl Iterator<Item = &str> {
        [&self.seat].into_iter().chain(&self.other_seat).map(String::as_str)
    }

    /// Whether its Secret came from a backup.
    pub(crate) fn is_restored(&self) -> bool {
        self.secret.as_deref().is_some_and(|secret| first_uid_of(secret) != secret.meta.uid)
    }

    pub(crate) fn is_shelved(&self) -> bool {
        self.secret.as_ref().is_some_and(|secret| secret.meta.annotation(keys::SHELVED).is_some())
    }

    /// What a copy's pod is made from, if its Secret says so and is there to stay.
    pub(crate) fn pod_spec(&self) -> Option<Value> {
        self.secret.as_ref().filter(|secret| !secret.meta.is_deleting())?;
        serde_json::from_str(self.data().get(keys::POD_SPEC)?).ok()
    }

    /// When to stop waiting for a retired pod that is not running, as on a node that has died.
    pub(crate) fn written_off_at(&self) -> Option<Time> {
        let retired_at = self.secret.as_ref()?.meta.deletion_timestamp?;
        matches!(self.life, Life::Unready(_)).then(|| retired_at + TimeDelta::minutes(2))
    }

    pub(crate) fn data(&self) -> Data {
        let data = self.secret.iter().flat_map(|secret| secret.secret_data());
        data.filter_map(|(key, value)| Some((key, String::from_utf8(value).ok()?))).collect()
    }
}

/// The UID that a member's Secret had before any restore.
pub(crate) fn first_uid_of(secret: &Object) -> &str {
    secret.meta.annotation(keys::SECRET_UID).unwrap_or(&secret.meta.uid)
}

fn never_restarts(pod: &Object) -> bool {
    pod.spec::<Value>().is_ok_and(|spec| spec["restartPolicy"] == "Never")
}

impl Life {
    fn of(status: &Value, never_restarts: impl Fn() -> bool) -> Self {
        let items = |field: &str| status[field].as_array().into_iter().flatten();
        let condition = |type_: &str| items("conditions").find(|it| it["type"] == type_).unwrap_or(&Value::Null);
        let runner = items("containerStatuses").find(|it| it["name"] == RUNNER).unwrap_or(&Value::Null);
        let (ended, has_ended) =
            (&runner["state"]["terminated"], status["phase"] == "Failed" || status["phase"] == "Succeeded");
        match (ended["exitCode"].as_i64(), status["reason"].as_str()) {
            (_, Some(reason)) if has_ended => Self::Lost(reason.into()),
            // Sidecars may go on running.
            (Some(code), _) if has_ended || never_restarts() => {
                Self::Exited { code, at_once: ended["startedAt"] == ended["finishedAt"] }
            }
            _ if has_ended => Self::Lost("an init container failed".into()),
            _ if condition("Ready")["status"] == "True" => Self::Ready,
            _ if condition("PodScheduled")["status"] == "False" => Self::Unready(
                condition("PodScheduled")["message"].as_str().map(|why| format!("cannot be scheduled: {why}")),
            ),
            _ => Self::Unready(items("initContainerStatuses").chain(items("containerStatuses")).find_map(obstacle)),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self, Self::Exited { .. } | Self::Lost(_))
    }
}

/// The kubelet's own messages are left out: they change at each retry, and a container chooses its last words.
fn obstacle(container: &Value) -> Option<String> {
    let (name, state) = (container["name"].as_str()?, &container["state"]);
    let exit = [state, &container["lastState"]].iter().find_map(|it| it["terminated"]["exitCode"].as_i64());
    match state["waiting"]["reason"].as_str().filter(|reason| !ON_ITS_WAY.contains(reason)) {
        Some("ErrImagePull" | "ImagePullBackOff") => {
            Some(format!("cannot pull the image {}", container["image"].as_str()?))
        }
        Some(reason) if reason != "CrashLoopBackOff" => Some(format!("cannot start the container {name}: {reason}")),
        reason => {
            let code = exit.filter(|code| container["ready"] != true && (*code != 0 || reason.is_some()))?;
            Some(format!("keeps failing: the container {name} exits with code {code}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_read_for_the_agent_and_not_its_sidecars() {
        let with = |state: Value| json!({"containerStatuses": [{"name": RUNNER, "image": "i", "state": state}]});
        let exited = with(json!({"terminated": {"exitCode": 3, "startedAt": "a", "finishedAt": "b"}}));
        assert_eq!(Life::of(&exited, || true), Life::Exited { code: 3, at_once: false });
        for (status, why) in [
            (exited, Some("keeps failing: the container runner exits with code 3")),
            (with(json!({"waiting": {"reason": "ImagePullBackOff"}})), Some("cannot pull the image i")),
            (with(json!({"waiting": {"reason": "ContainerCreating"}})), None),
            (Value::Null, None),
        ] {
            assert_eq!(Life::of(&status, || false), Life::Unready(why.map(Into::into)));
        }
        assert_eq!(Life::of(&json!({"phase": "Failed", "reason": "Evicted"}), || true), Life::Lost("Evicted".into()));
    }
}
