//! A claim's status.

use longeron_core::wire::{Condition, Conditions};
use serde_json::Value;

use super::STATUS_MACHINERY;
use crate::status::{COMPOSED, Status, condition, is_outdated, is_true};

/// How far a reconcile got.
pub(super) enum Progress {
    /// Not far enough to say anything new.
    None,
    /// The claim has no XR.
    Unbound,
    /// The claim has an XR, with this status.
    Bound {
        status: Value,
        generation: i64,
        is_deleting: bool,
        secret: Secret,
    },
    Deleting,
}

/// The state of the claim's connection Secret.
pub(super) enum Secret {
    Unknown,
    NotWanted,
    /// The XR names no Secret of its own.
    NotOffered,
    Awaited,
    /// With the time of its last change.
    Published(String),
}

pub(super) fn fill(status: &mut Status, progress: &Progress) {
    match progress {
        Progress::Bound { status: theirs, generation, is_deleting, secret } => {
            copy_from_xr(status, theirs, *is_deleting, secret);
            follow_xr(status, theirs, *generation);
        }
        Progress::Deleting => status.set(Condition::new("Ready", false, "Deleting")),
        Progress::None if status.conditions.get("Ready").is_some() => {}
        Progress::None | Progress::Unbound => {
            status.set_own(None);
            status.conditions.retain(is_own);
            status.set(waiting("for a composite resource"));
        }
    }
}

fn is_own(type_: &str) -> bool {
    matches!(type_, "Ready" | "Synced") || Conditions::is_progress(type_)
}

/// Keeps the claim from looking healthy while its XR is behind or failing.
///
/// Crossplane's XRs report no `observedGeneration` of their own, and their errors may show what a tenant should not see.
/// A claim for one keeps Crossplane's meaning of `Ready` and `Synced`, and only says that it is in progress.
fn follow_xr(status: &mut Status, theirs: &Value, generation: i64) {
    let synced = theirs["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == "Synced");
    if synced.is_some_and(|synced| synced["status"] == "False" || is_outdated(synced, generation)) {
        status.in_progress = Some("the composite resource is not Synced");
    }
    let composed = status.conditions.get(COMPOSED).filter(|it| it.status == "False").and_then(|it| it.message.clone());
    if is_outdated(theirs, generation) {
        if status.conditions.is_true("Ready") {
            status.set(waiting("for the composite resource to apply the latest change"));
        }
    } else if let Some(why) = composed.filter(|_| status.conditions.is_true("Synced")) {
        status.set(Condition::new("Synced", false, "ReconcileError").because(why));
        status.is_stalled = is_true(theirs, "Stalled");
    }
}

/// Copies only the conditions in `claimConditionTypes`, since the others may show what a tenant should not see.
fn copy_from_xr(status: &mut Status, theirs: &Value, is_deleting: bool, secret: &Secret) {
    let fields = theirs.as_object().into_iter().flatten().filter(|(key, _)| !STATUS_MACHINERY.contains(&key.as_str()));
    status.set_own(fields.map(|(key, value)| (key.clone(), value.clone())));
    let types = theirs["claimConditionTypes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let shown: Vec<_> = types.filter(|type_| !is_own(type_)).filter_map(|type_| condition(theirs, type_)).collect();
    status.conditions.retain(|type_| is_own(type_) || shown.iter().any(|it| it.type_ == type_));

    let available = Condition::new("Ready", true, "Available");
    let had_secret = status.fields.contains_key("connectionDetails");
    status.set(match secret {
        _ if is_deleting => waiting("for the composite resource to be deleted and made again"),
        _ if !is_true(theirs, "Ready") => waiting("for the composite resource to become ready"),
        Secret::Awaited => waiting("for the connection Secret"),
        Secret::Unknown if !had_secret => waiting("for the connection Secret"),
        Secret::NotOffered => available.because("the composite resource has no connection Secret to copy"),
        _ => available,
    });
    shown.into_iter().for_each(|condition| status.set(condition));
    match secret {
        Secret::Unknown => {}
        Secret::Published(at) => status.set_published(Some(at)),
        _ => status.set_published(None),
    }
}

fn waiting(what: &str) -> Condition {
    Condition::new("Ready", false, "Waiting").because(format!("waiting {what}"))
}
