//! Reads what it can of JSON that does not decode as a whole, so that its object can still be deleted.
//!
//! Fields are kept as text, so no depth of nesting can fail.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn split(object: &str) -> Option<Fields<'_>> {
    serde_json::from_str(object).ok()
}

/// The text of one field of `object`.
pub fn field<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    split(object)?.remove(name).map(RawValue::get)
}

/// Decodes `object` without the field at `path`.
pub fn without<T: DeserializeOwned>(object: &str, path: &[&str]) -> Option<T> {
    serde_json::from_str(&remove(object, path)?).ok()
}

fn remove(object: &str, path: &[&str]) -> Option<String> {
    let ((name, rest), mut fields) = (path.split_first()?, split(object)?);
    let inner = fields.remove(*name).filter(|_| !rest.is_empty());
    let inner = inner.and_then(|inner| RawValue::from_string(remove(inner.get(), rest)?).ok());
    let mut fields: Fields<'_> = fields;
    fields.extend(inner.as_deref().map(|inner| ((*name).into(), inner)));
    serde_json::to_string(&fields).ok()
}

/// `object` without each field that does not decode as a part of `T`. `None` if the rest is still no `T`.
pub fn fields<T: DeserializeOwned>(object: &str) -> Option<String> {
    let mut fields = split(object)?;
    fields.retain(|name, value| {
        let alone = serde_json::to_string(&BTreeMap::from([(name, &*value)])).unwrap_or_default();
        // By itself, a sound field may lack the required ones beside it.
        let is_part =
            serde_json::from_str::<T>(&alone).err().is_none_or(|it| it.to_string().starts_with("missing field"));
        is_part && serde_json::from_str::<serde_json::Value>(&alone).is_ok()
    });
    serde_json::to_string(&fields).ok().filter(|kept| serde_json::from_str::<T>(kept).is_ok())
}

/// Decodes what [`fields`] keeps.
pub fn decode<T: DeserializeOwned>(object: &str) -> Option<T> {
    serde_json::from_str(&fields::<T>(object)?).ok()
}

/// How deeply the lists and objects in `json` nest. It takes no stack, unlike a decoder.
pub fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_text, mut is_escaped) = (0_usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_text,
            b'"' => in_text = !in_text,
            b'[' | b'{' if !in_text => depth += 1,
            b']' | b'}' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Spec {
        name: String,
        size: Option<u8>,
        any: Option<Value>,
    }

    #[test]
    fn only_what_does_not_decode_is_dropped() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let text = format!(r#"{{"name": "a", "size": 300, "any": {{"deep": {deep}, "b": 1}}}}"#);
        assert_eq!(decode(&text), Some(Spec { name: "a".into(), size: None, any: None }));
        assert_eq!(without(&text, &["any", "deep"]), Some(json!({"name": "a", "size": 300, "any": {"b": 1}})));
        assert_eq!(decode::<Spec>(r#"{"name": 1}"#), None);
        assert_eq!(depth(&text), 5002);
    }

    #[test]
    fn fuzz_the_depth_is_that_of_the_decoded_value() {
        fn decoded_depth(value: &Value) -> usize {
            match value {
                Value::Array(items) => 1 + items.iter().map(decoded_depth).max().unwrap_or(0),
                Value::Object(fields) => 1 + fields.values().map(decoded_depth).max().unwrap_or(0),
                _ => 0,
            }
        }
        fuzz::text(&[r#"{"name": "a[\"{", "any": [[{"b": "\\"}], 2]}"#], |text| {
            let salvaged = decode::<Spec>(text);
            let Ok(value) = serde_json::from_str::<Value>(text) else { return };
            assert_eq!(depth(&value.to_string()), decoded_depth(&value));
            assert!(salvaged.is_none() || value["name"].is_string());
        });
    }
}
