//! The part of status that claims, XRs and offers share.

use anyhow::{Context, Result};
use longeron_core::{
    Time,
    wire::{Condition, Conditions, Meta, keys::PAUSED},
};
use longeron_kube::internal::cluster::Object;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// A status that is being built.
pub(crate) struct Status {
    /// All but the conditions.
    pub(crate) fields: Map<String, Value>,
    pub(crate) conditions: Conditions,
    /// Whether only a person can end the failure that `Synced` shows.
    pub(crate) is_stalled: bool,
    /// Why the object is in progress although it is `Ready` and `Synced`.
    pub(crate) in_progress: Option<&'static str>,
    generation: i64,
    now: Time,
}

impl Status {
    /// Starts from what `object` has.
    pub(crate) fn of(object: &Object, now: Time) -> Result<Self> {
        let mut fields: Map<_, _> = object.status()?;
        let conditions = fields.remove("conditions").map(Conditions::deserialize).transpose();
        let conditions = conditions.context("status.conditions does not decode")?.unwrap_or_default();
        Ok(Self { fields, conditions, is_stalled: false, in_progress: None, generation: object.meta.generation, now })
    }

    pub(crate) fn set(&mut self, condition: Condition) {
        self.conditions.set(condition, self.generation, self.now);
    }

    pub(crate) fn set_synced(&mut self, object: &Meta, failure: Option<&str>) {
        self.set(match failure {
            _ if is_paused(object) => Condition::new("Synced", false, "ReconcilePaused")
                .because(format!("nothing is done, deletion included, until the annotation {PAUSED} is removed")),
            None => Condition::new("Synced", true, "ReconcileSuccess"),
            Some(message) => Condition::new("Synced", false, "ReconcileError").because(message),
        });
    }

    pub(crate) fn set_published(&mut self, at: Option<&str>) {
        self.fields.insert("connectionDetails".into(), json!(at.map(|at| json!({"lastPublishedTime": at}))));
    }

    /// Replaces the kind's own fields, and keeps the time of the last connection Secret.
    pub(crate) fn set_own(&mut self, own: impl IntoIterator<Item = (String, Value)>) {
        self.fields.retain(|key, _| key == "connectionDetails");
        self.fields.extend(own);
    }

    pub(crate) fn into_json(mut self) -> Value {
        let (generation, now) = (self.generation, self.now);
        match self.in_progress.filter(|_| self.conditions.is_true("Ready") && self.conditions.is_true("Synced")) {
            Some(why) => {
                self.conditions.retain(|type_| type_ != "Stalled");
                self.set(Condition::new("Reconciling", true, "Progressing").because(why));
            }
            None => self.conditions.set_progress(self.is_stalled, generation, now),
        }
        self.fields.insert("conditions".into(), json!(self.conditions));
        self.fields.insert("observedGeneration".into(), json!(self.generation));
        self.fields.into()
    }
}

pub(crate) fn is_paused(meta: &Meta) -> bool {
    meta.annotation(PAUSED) == Some("true")
}

/// A condition of another controller's status, which may lack fields that ours require.
pub(crate) fn condition(status: &Value, type_: &str) -> Option<Condition> {
    let found = status["conditions"].as_array()?.iter().find(|it| it["type"] == type_)?;
    let value = found["status"].as_str().and_then(|status| status.to_lowercase().parse::<bool>().ok());
    let condition = Condition::new(type_, value, found["reason"].as_str().unwrap_or("Unspecified"));
    Some(Condition { message: found["message"].as_str().filter(|it| !it.is_empty()).map(Into::into), ..condition })
}

pub(crate) fn is_true(status: &Value, type_: &str) -> bool {
    condition(status, type_).is_some_and(|condition| condition.status == "True")
}

/// The condition in which a typed XR repeats `Synced` for its claim.
pub(crate) const COMPOSED: &str = "Composed";

/// Whether `status` says that it describes an earlier generation than `generation`.
pub(crate) fn is_outdated(status: &Value, generation: i64) -> bool {
    status["observedGeneration"].as_i64().is_some_and(|observed| observed < generation)
}
