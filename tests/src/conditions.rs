//! Matches conditions and Events by their text.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Whether the reason or the message of a condition or an Event contains `text`.
pub(crate) fn mentions(condition: &Value, text: &str) -> bool {
    ["reason", "message"].iter().any(|field| condition[field].as_str().is_some_and(|it| it.contains(text)))
}

/// Fails unless `object` has this condition for its current generation, with `text` in the reason or the message.
pub(crate) fn check_condition(object: &Value, type_: &str, status: &str, text: &str) -> Result<()> {
    let conditions = &object["status"]["conditions"];
    let found = conditions.as_array().into_iter().flatten().any(|it| {
        let current = it["observedGeneration"] == object["metadata"]["generation"];
        it["type"] == type_ && it["status"] == status && current && mentions(it, text)
    });
    ensure!(found, "the conditions are {conditions}");
    Ok(())
}
