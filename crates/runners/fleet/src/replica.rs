//! A replica, and what its Secret and its pod say about it.

use std::{collections::BTreeMap, fmt};

use chrono::TimeDelta;
use longeron_core::{
    Time,
    wire::{Meta, digest},
};
use longeron_kube::internal::cluster::Object;
use serde_json::Value;

use crate::{evidence::Owned, keys, pod_state::PodState};

/// Leaves room for the revision, a number and a digest within the 64 characters of a GitHub runner's name.
const MAX_STEM: usize = 38;

/// The content of a replica's Secret. It is never logged.
pub type Data = BTreeMap<String, String>;

/// Where pods sign in, and with what. Only digests of these are stored.
pub struct Login {
    /// The server, and the runner or scale set there. A change starts a rollout.
    pub identity: String,
    /// The token that all pods share, if any. A change revokes the old token, so pods that have it drain at once.
    pub credential: String,
}

/// Digests of what a replica was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RevisionHash {
    pub(crate) identity: String,
    pub(crate) template: String,
    pub(crate) credential: String,
}

impl RevisionHash {
    /// An annotation that cannot be read matches no revision, so its replica is replaced.
    fn read(meta: &Meta) -> Self {
        let mut parts = meta.annotation(keys::MADE_FROM).unwrap_or_default().split(' ').map(str::to_owned);
        let [identity, template, credential] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        Self { identity, template, credential }
    }

    /// The digests of `login`, with an empty template digest.
    pub(crate) fn of(login: &Login) -> Self {
        let [identity, credential] = [&login.identity, &login.credential].map(|it| digest(it.as_bytes()));
        Self { identity, credential, template: String::new() }
    }

    pub(crate) fn revision(&self) -> String {
        short_digest(&self.to_string())
    }
}

impl fmt::Display for RevisionHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.identity, self.template, self.credential)
    }
}

fn short_digest(text: &str) -> String {
    digest(text.as_bytes())[..8].into()
}

/// A Secret and a pod of one name, of which at least one exists.
#[derive(Clone)]
pub(crate) struct Replica {
    pub(crate) name: String,
    /// The name that the agent is registered under. Unlike `name`, it is never used again.
    pub(crate) registration: String,
    /// The pod's registration name, if a restore has paired the pod with another Secret of the same name.
    pub(crate) pod_registration: Option<String>,
    pub(crate) hash: RevisionHash,
    pub(crate) created_at: Time,
    pub(crate) secret: Option<Owned>,
    pub(crate) pod: Option<Owned>,
    pub(crate) pod_state: PodState,
}

impl Replica {
    pub(crate) fn new(first_uid: &str, secret: Option<Owned>, pod: Option<Owned>) -> Option<Self> {
        let meta = &secret.as_ref().or(pod.as_ref())?.meta;
        let registration_for = |uid: &str| format!("{}-{}", meta.name, short_digest(&format!("{first_uid} {uid}")));
        let in_pod = pod.as_ref().and_then(|pod| pod.meta.annotation(keys::SECRET_UID));
        let registration = registration_for(secret.as_deref().map(first_uid_of).or(in_pod).unwrap_or_default());
        let pod_registration = in_pod.map(registration_for).filter(|it| *it != registration);
        let pod_state = pod.as_deref().map_or(PodState::Absent, PodState::of);
        let (name, hash, created_at) = (meta.name.clone(), RevisionHash::read(meta), meta.creation_timestamp);
        Some(Self { name, registration, pod_registration, hash, created_at, secret, pod, pod_state })
    }

    pub(crate) fn is_terminating(&self) -> bool {
        let is_deleting = self.secret.iter().chain(&self.pod).any(|it| it.meta.is_deleting());
        is_deleting || self.secret.is_none() || self.pod_registration.is_some()
    }

    /// Each name that its agent may be registered under.
    pub(crate) fn registrations(&self) -> impl Iterator<Item = &str> {
        [&self.registration].into_iter().chain(&self.pod_registration).map(String::as_str)
    }

    /// Whether its Secret came from a backup.
    pub(crate) fn is_restored(&self) -> bool {
        self.secret.as_deref().is_some_and(|secret| first_uid_of(secret) != secret.meta.uid)
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.secret.as_ref().is_some_and(|secret| secret.meta.annotation(keys::RETAINED).is_some())
    }

    /// The pod spec stored in its Secret, unless there is none or the Secret is being deleted.
    pub(crate) fn pod_spec(&self) -> Option<Value> {
        self.secret.as_ref().filter(|secret| !secret.meta.is_deleting())?;
        serde_json::from_str(self.data().get(keys::POD_SPEC)?).ok()
    }

    /// When to stop waiting for a draining pod that is not ready, as on a node that has died.
    pub(crate) fn give_up_at(&self) -> Option<Time> {
        let drained_at = self.secret.as_ref()?.meta.deletion_timestamp?;
        matches!(self.pod_state, PodState::NotReady(_)).then(|| drained_at + TimeDelta::minutes(2))
    }

    pub(crate) fn data(&self) -> Data {
        self.secret.as_deref().map(data_of).unwrap_or_default()
    }
}

/// The content of a replica's Secret.
pub(crate) fn data_of(secret: &Object) -> Data {
    secret.secret_data().into_iter().filter_map(|(key, value)| Some((key, String::from_utf8(value).ok()?))).collect()
}

/// The UID that a replica's Secret had before any restore.
pub(crate) fn first_uid_of(secret: &Object) -> &str {
    secret.meta.annotation(keys::SECRET_UID).unwrap_or(&secret.meta.uid)
}

/// The names that replicas of this revision may have. The lowest free one is taken, so a repeated create is a
/// conflict and not one more pod.
pub(crate) fn names(fleet: &str, hash: &RevisionHash) -> impl Iterator<Item = String> + use<> {
    let prefix = format!("{}-{}", stem(fleet), hash.revision());
    (0..).map(move |number: u32| format!("{prefix}-{number}"))
}

/// Whether `name` has the form `FLEET-REVISION-NUMBER-DIGEST`.
pub(crate) fn is_registration_of(fleet: &str, name: &str) -> bool {
    let is_digest = |part: &str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let [digest, number, revision, own] = name.rsplitn(4, '-').collect::<Vec<_>>()[..] else { return false };
    own == stem(fleet) && is_digest(revision) && number.parse::<u32>().is_ok() && is_digest(digest)
}

fn stem(fleet: &str) -> &str {
    fleet[..fleet.floor_char_boundary(MAX_STEM)].trim_end_matches(['.', '-'])
}
