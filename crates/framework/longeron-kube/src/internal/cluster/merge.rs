//! JSON merge patches (RFC 7386).

use serde::Serialize;
use serde_json::{Map, Value};

/// JSON as Kubernetes would store it: with no null fields.
pub fn stored(value: &impl Serialize) -> serde_json::Result<Value> {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(prune);
            }
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value)?;
    prune(&mut value);
    Ok(value)
}

/// The patch that turns `old` into `new`, unless they are the same.
pub fn diff<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Value> {
    if old == new { None } else { between(&stored(old).ok()?, &stored(new).ok()?) }
}

fn between(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), between(old.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Adds `more` to the patch or object `base`.
pub fn extend(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| extend(base.entry(key).or_insert(Value::Null), value));
        }
        (base, more) => *base = more,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"same": 1, "gone": 2, "nested": {"a": 1, "b": 2}, "list": [1, 2]});
        let new = json!({"same": 1, "nested": {"a": 1, "b": 3}, "list": [1], "added": {}});
        assert_eq!(diff(&old, &new), Some(json!({"gone": null, "nested": {"b": 3}, "list": [1], "added": {}})));
    }

    #[test]
    fn null_and_absent_are_the_same() {
        assert_eq!(diff(&json!({"list": [{}]}), &json!({"a": null, "list": [{"b": null}]})), None);
    }
}
