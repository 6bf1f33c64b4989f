//! Reads GitLab's replies as the API types, which have the same fields in another spelling.

use anyhow::{Result, anyhow};
use chrono::{NaiveDate, NaiveTime};
use heck::ToLowerCamelCase;
use longeron::Time;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// `reply` with its keys in camelCase, its dates as times, and no nulls.
pub(crate) fn as_state(reply: &Value) -> Value {
    match reply {
        Value::Array(items) => items.iter().map(as_state).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                let date = value.as_str().filter(|_| key.ends_with("_at") || key.ends_with("_on"));
                let time = date.and_then(|date| date.parse().ok()).map(start_of);
                (key.to_lower_camel_case(), time.map_or_else(|| as_state(value), |time| json!(time)))
            };
            fields.iter().filter(|(_, value)| !value.is_null()).map(field).collect()
        }
        other => other.clone(),
    }
}

/// The error leaves out serde's reason, which quotes the value.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|_| anyhow!("GitLab's reply has an unexpected shape: check baseURL, and any proxy"))
}

/// The moment at which `date` begins in UTC, which is when GitLab ends whatever expires on that date.
pub(crate) fn start_of(date: NaiveDate) -> Time {
    date.and_time(NaiveTime::MIN).and_utc()
}

/// The `fields` of `state` that do not hold their default, with `rest` added.
pub(crate) fn without_defaults(state: &Value, fields: &Value, mut rest: Value) -> Value {
    for (field, default) in fields.as_object().into_iter().flatten() {
        if let Some(value) = state.get(field).filter(|value| *value != default) {
            rest[field] = value.clone();
        }
    }
    rest
}

/// A short text that changes whenever `value` does.
pub(crate) fn digest(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_dates_are_respelt_and_other_text_is_kept() {
        let reply = json!({"_links": {"repo_branches": "a_b"}, "name": "2030-01-31", "x": null, "l": [{"expires_at": "2030-01-31"}]});
        let state = json!({"links": {"repoBranches": "a_b"}, "name": "2030-01-31", "l": [{"expiresAt": "2030-01-31T00:00:00Z"}]});
        assert_eq!(as_state(&reply), state);
    }
}
