//! Reads and builds Kubernetes objects as plain JSON, which is how a user of `kubectl` sees them.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

pub(crate) const ROTATE_REQUESTED: &str = "longeron.dev/rotate-requested-at";
/// The finalizer that provider-gitlab adds to a credential's Secret while a provider config uses it.
pub(crate) const IN_USE_FINALIZER: &str = "longeron.dev/in-use-gitlab.crossplane.io";

pub(crate) fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

/// The object's condition of this type, or null if it has none.
pub(crate) fn find_condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    conditions(object).find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

/// Whether the condition is `True`, for any generation.
pub(crate) fn is_true(object: &Value, type_: &str) -> bool {
    find_condition(object, type_)["status"] == "True"
}

/// Whether the condition is `True` for the object's current generation.
pub(crate) fn is_currently_true(object: &Value, type_: &str) -> bool {
    is_true(object, type_) && find_condition(object, type_)["observedGeneration"] == object["metadata"]["generation"]
}

pub(crate) fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty())
}

/// The GitLab runner ID in the object's external name.
pub(crate) fn runner_id(object: &Value) -> Option<u64> {
    object["metadata"]["annotations"]["crossplane.io/external-name"].as_str()?.parse().ok()
}

/// The decoded value of one key of a Secret.
pub(crate) fn secret_text(secret: &Value, key: &str) -> Result<String> {
    let encoded = secret["data"][key].as_str().with_context(|| format!("the Secret has no key {key}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}
