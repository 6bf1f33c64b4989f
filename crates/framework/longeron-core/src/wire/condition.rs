use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// One aspect of the object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The type of the condition, such as `Ready` or `Synced`.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The reason for the status, in CamelCase.
    pub reason: String,
    /// A message that explains the status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When `status` last changed.
    #[schemars(with = "Time")]
    pub last_transition_time: String,
    /// The `metadata.generation` that this describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition whose time and generation are set when it is stored. A status of `None` is `Unknown`.
    pub fn new(type_: &str, status: impl Into<Option<bool>>, reason: &str) -> Self {
        let status = status.into().map_or("Unknown", |is_true| if is_true { "True" } else { "False" });
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: None,
            last_transition_time: String::new(),
            observed_generation: None,
        }
    }

    /// Adds the message.
    #[must_use]
    pub fn because(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }
}

const STALLED: &str = "Stalled";
const RECONCILING: &str = "Reconciling";

/// The latest observations of the object's state, one per type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub(crate) fn remove(&mut self, type_: &str) {
        self.0.retain(|condition| condition.type_ != type_);
    }

    /// Keeps only the conditions of the types that `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|condition| keep(&condition.type_));
    }

    /// The condition of this type.
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of this type is `True`.
    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == "True")
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets or removes `Stalled` and `Reconciling`, which kstatus reads before `Ready`. Flux and Helm use kstatus.
    ///
    /// If `Synced` is false, the object has failed if it `is_stalled`, and is otherwise in progress even while it is
    /// `Ready`. An object with no `Ready` condition is in progress too. Neither condition is present when all is well.
    pub fn set_progress(&mut self, is_stalled: bool, generation: i64, now: Time) {
        let failure = self.get("Synced").filter(|it| it.status == "False" && it.reason != "ReconcilePaused");
        let because = |condition| Condition { message: failure.and_then(|it| it.message.clone()), ..condition };
        let progress = match (failure, self.get("Ready").map(|ready| ready.status == "True")) {
            (Some(failure), _) if is_stalled => Some(because(Condition::new(STALLED, true, &failure.reason))),
            (Some(_), Some(true) | None) => Some(because(Condition::new(RECONCILING, true, "ProgressingWithRetry"))),
            (None, None) => Some(Condition::new(RECONCILING, true, "Progressing")),
            _ => None,
        };
        self.retain(|type_| !Self::is_progress(type_) || progress.as_ref().is_some_and(|it| it.type_ == type_));
        progress.into_iter().for_each(|condition| self.set(condition, generation, now));
    }

    /// Whether [`set_progress`](Self::set_progress) decides the conditions of this type.
    pub fn is_progress(type_: &str) -> bool {
        [STALLED, RECONCILING].contains(&type_)
    }

    /// Sets a condition. `lastTransitionTime` changes only when the status does, so setting the same condition again
    /// changes nothing.
    pub fn set(&mut self, mut new: Condition, generation: i64, now: Time) {
        new.observed_generation = Some(generation);
        new.last_transition_time = match self.get(&new.type_) {
            Some(old) if old.status == new.status => old.last_transition_time.clone(),
            _ => super::seconds(now),
        };
        match self.0.iter_mut().find(|old| old.type_ == new.type_) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_shows_what_ready_alone_would_hide() {
        for (ready, synced, is_stalled, expected) in [
            (Some(true), (true, "ReconcileSuccess"), false, None),
            (Some(true), (false, "ReconcileError"), false, Some(RECONCILING)),
            (Some(true), (false, "ReconcileError"), true, Some(STALLED)),
            (Some(false), (false, "ReconcileError"), false, None),
            (Some(false), (false, "ReconcileError"), true, Some(STALLED)),
            (Some(true), (false, "ReconcilePaused"), true, None),
            (None, (false, "ReconcilePaused"), false, Some(RECONCILING)),
        ] {
            let mut all =
                Conditions(vec![Condition::new(STALLED, true, "Old"), Condition::new(RECONCILING, true, "Old")]);
            all.0.extend(ready.map(|ready| Condition::new("Ready", ready, "Any")));
            all.0.push(Condition::new("Synced", synced.0, synced.1));
            all.set_progress(is_stalled, 1, Time::UNIX_EPOCH);
            let shown: Vec<_> = all.0.iter().map(|it| &*it.type_).filter(|it| Conditions::is_progress(it)).collect();
            assert_eq!(shown, Vec::from_iter(expected), "{ready:?} {synced:?} {is_stalled}");
        }
    }
}
