//! A typed XR's status.

use std::collections::BTreeMap;

use anyhow::Result;
use longeron_core::{Time, wire::Condition};
use longeron_kube::internal::{
    cluster::Object,
    text::{clip, describe},
};
use serde_json::{Map, Value, json};

use crate::status::Status;

/// Repeats `Synced` for the claim, whose own `Synced` is about binding.
const COMPOSED: &str = "Composed";
const MAX_MESSAGE: usize = 900;

/// How far a pass got.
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

pub(super) fn status(xr: &Object, progress: Progress, result: &Result<()>, now: Time) -> Result<Value> {
    let mut status = Status::of(xr, now)?;
    let unready = |reason| Condition::new("Ready", false, reason);
    if matches!(progress, Progress::Paused) {
        status.set_paused();
        return Ok(status.into_json());
    }
    status.set_synced(result);
    match progress {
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
    status.set(condition(COMPOSED, result.as_ref().err().map(|error| describe(error, None))));
    Ok(status.into_json())
}

fn condition(type_: &str, trouble: Option<String>) -> Condition {
    match trouble {
        Some(message) => Condition::new(type_, false, "Unavailable").because(clip(&message, MAX_MESSAGE)),
        None => Condition::new(type_, true, "Available"),
    }
}
