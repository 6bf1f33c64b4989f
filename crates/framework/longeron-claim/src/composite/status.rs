//! A typed XR's status.

use std::collections::BTreeMap;

use longeron_core::wire::{Condition, Conditions};
use longeron_kube::internal::text::clip;
use serde_json::{Map, Value, json};

use super::contract::ChildFailure;
use crate::status::{COMPOSED, Status};

const MAX_MESSAGE: usize = 900;

/// How far a reconcile got.
pub(super) enum Progress {
    /// Not far enough to say anything new.
    None,
    Paused,
    /// A child is missing, and may be about to be restored.
    Waiting,
    Composed(Composed),
    Deleting,
}

pub(super) struct Composed {
    pub(super) fields: Map<String, Value>,
    pub(super) conditions: BTreeMap<&'static str, Option<String>>,
    pub(super) ready: bool,
    pub(super) child_failure: Option<ChildFailure>,
    pub(super) published_at: Option<String>,
}

pub(super) fn fill(status: &mut Status, progress: Progress, mut failure: Option<String>) {
    let unready = |reason| Condition::new("Ready", false, reason);
    match progress {
        Progress::Paused => return,
        Progress::Composed(Composed { fields, conditions, ready, child_failure, published_at }) => {
            if let Some(ChildFailure { message, is_stalled }) = child_failure.filter(|_| failure.is_none()) {
                status.set(Condition::new("Synced", false, "ReconcileError").because(clip(&message, MAX_MESSAGE)));
                (failure, status.is_stalled) = (Some(message), is_stalled);
            }
            status.set_own(fields);
            status.set_published(published_at.as_deref());
            status.set(if ready { Condition::new("Ready", true, "Available") } else { unready("Creating") });
            let is_own = |type_: &str| ["Ready", "Synced", COMPOSED].contains(&type_) || Conditions::is_progress(type_);
            status.conditions.retain(|it| is_own(it) || conditions.contains_key(it));
            let types: Vec<_> = [COMPOSED].into_iter().chain(conditions.keys().copied()).collect();
            status.fields.insert("claimConditionTypes".into(), json!(types));
            conditions.into_iter().for_each(|(type_, trouble)| status.set(condition(type_, trouble)));
        }
        Progress::Waiting => status.set(unready("Waiting")),
        Progress::Deleting => status.set(unready("Deleting")),
        _ if status.conditions.get("Ready").is_none() => status.set(unready("Creating")),
        _ => {}
    }
    status.fields.entry("claimConditionTypes").or_insert_with(|| json!([COMPOSED]));
    status.set(condition(COMPOSED, failure));
}

fn condition(type_: &str, trouble: Option<String>) -> Condition {
    match trouble {
        Some(message) => Condition::new(type_, false, "Unavailable").because(clip(&message, MAX_MESSAGE)),
        None => Condition::new(type_, true, "Available"),
    }
}
