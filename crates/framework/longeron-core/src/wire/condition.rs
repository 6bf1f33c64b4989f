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
    /// A condition with no transition time yet. A status of `None` is `Unknown`.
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
