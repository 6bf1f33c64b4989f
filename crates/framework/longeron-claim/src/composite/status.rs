//! A typed XR's status.

use std::collections::BTreeMap;

use longeron_core::wire::Condition;
use longeron_kube::internal::text::clip;
use serde_json::{Map, Value, json};

use crate::status::Status;

/// Repeats `Synced` for the claim, whose own `Synced` is about binding.
const COMPOSED: &str = "Composed";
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
    pub(super) published_at: Option<String>,
}

pub(super) fn fill(status: &mut Status, progress: Progress, failure: Option<String>) {
    let unready = |reason| Condition::new("Ready", false, reason);
    match progress {
        Progress::Paused => return,
        Progress::Composed(Composed { fields, conditions, ready, published_at }) => {
            status.set_own(fields);
            status.set_published(published_at.as_deref());
            status.set(if ready { Condition::new("Ready", true, "Available") } else { unready("Creating") });
            status.conditions.retain(|it| ["Ready", "Synced", COMPOSED].contains(&it) || conditions.contains_key(it));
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
