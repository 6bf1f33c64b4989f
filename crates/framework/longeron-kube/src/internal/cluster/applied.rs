//! Keeps some of an object's fields as a controller wants them, and leaves the rest to others.
//!
//! An annotation lists the fields last written, so that a field that is no longer wanted can be removed. Server-side
//! apply would do the same, but it cannot refuse to overwrite an existing object, or tell without a write that none is
//! needed.

use serde_json::{Map, Value, json};

use super::merge;

/// The annotation. It is stored with users' objects, so neither its name nor its format may change.
pub const FIELDS: &str = "longeron.dev/applied-fields";

/// Half of what Kubernetes allows for all the annotations of an object.
const MAX_OUTLINE: usize = 128 << 10;
/// In an outline, stands for a map or a list of which everything is ours.
const WHOLE: u64 = 1;

/// Whether `outline` lists the field at `path`.
pub fn includes(outline: &Value, path: &[String]) -> bool {
    !path.iter().fold(outline, |outline, key| part(outline, key)).is_null()
}

fn part<'a>(outline: &'a Value, key: &str) -> &'a Value {
    if *outline == WHOLE { outline } else { &outline[key] }
}

/// The body that creates an object with the `desired` content.
pub fn first(desired: &Value) -> Value {
    let mut body = desired.clone();
    merge::extend(&mut body, annotation(desired));
    body
}

/// The merge patch that gives `current` the `desired` content, unless it has it.
pub fn patch(current: &Value, desired: &Value) -> Option<Value> {
    changes(current, &first(desired), &outline_of(current))
}

/// The outline of what was last written to `current`: its keys, with `0` for each value.
///
/// An annotation that does not decode proves no field to be ours. So nothing is removed, and the next patch repairs it.
pub fn outline_of(current: &Value) -> Value {
    current["metadata"]["annotations"][FIELDS].as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
}

fn annotation(desired: &Value) -> Value {
    let mut outline = outline(desired);
    // The keys of a large map do not fit. The metadata and the spec itself always have other writers, and stay listed.
    for limit in [1000, 100, 10, 0] {
        if outline.to_string().len() <= MAX_OUTLINE {
            break;
        }
        let fields = outline.get_mut("spec").and_then(Value::as_object_mut);
        fields.into_iter().flat_map(Map::values_mut).for_each(|field| collapse(field, limit));
    }
    outline.sort_all_objects();
    json!({"metadata": {"annotations": {FIELDS: outline.to_string()}}})
}

/// Replaces each map and list that has more than `limit` entries with [`WHOLE`].
fn collapse(outline: &mut Value, limit: usize) {
    match outline {
        Value::Object(fields) if fields.len() <= limit => fields.values_mut().for_each(|it| collapse(it, limit)),
        Value::Array(items) if items.len() <= limit => items.iter_mut().for_each(|it| collapse(it, limit)),
        Value::Object(_) | Value::Array(_) => *outline = WHOLE.into(),
        _ => {}
    }
}

fn outline(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), outline(field))).collect(),
        Value::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            items.iter().map(outline).collect()
        }
        _ => json!(0),
    }
}

fn changes(current: &Value, desired: &Value, last: &Value) -> Option<Value> {
    let (Value::Object(_), Value::Object(wanted)) = (current, desired) else {
        // A list is written whole, and only its outline shows that a field has left one of its items.
        let reshaped = (last.is_array() && *last != outline(desired)) || (*last == WHOLE && current != desired);
        return (reshaped || !covers(current, desired)).then(|| desired.clone());
    };
    let dropped = fields(if *last == WHOLE { current } else { last }).filter(|(key, _)| !wanted.contains_key(*key));
    let removed = dropped.filter_map(|(key, _)| Some((key.clone(), removal(&current[key], part(last, key))?)));
    let changed =
        wanted.iter().filter_map(|(key, it)| Some((key.clone(), changes(&current[key], it, part(last, key))?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// The patch that takes out what `last` outlines, and an object that this leaves empty.
fn removal(current: &Value, last: &Value) -> Option<Value> {
    let (Value::Object(present), Value::Object(_)) = (current, last) else {
        return (!current.is_null()).then_some(Value::Null);
    };
    let patch: Map<_, _> =
        fields(last).filter_map(|(key, last)| Some((key.clone(), removal(&current[key], last)?))).collect();
    if present.keys().all(|key| patch.get(key).is_some_and(Value::is_null)) {
        return Some(Value::Null);
    }
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Whether `current` has all of `desired`. It may have more fields, as defaults give it.
pub fn covers(current: &Value, desired: &Value) -> bool {
    match (current, desired) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, it)| covers(&current[key], it)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, it)| covers(item, it))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => current == desired,
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn spec(spec: Value) -> Value {
        json!({"metadata": {"annotations": {}}, "spec": spec})
    }

    fn applied(mut current: Value, desired: &Value) -> Value {
        let changes = patch(&current, desired).unwrap_or(json!({}));
        merge::extend(&mut current, changes);
        merge::stored(&current).unwrap()
    }

    #[test]
    fn a_map_that_is_too_large_to_list_is_ours_as_a_whole() {
        let with_keys = |keys: std::ops::Range<u32>| {
            let map: Map<_, _> = keys.map(|n| (format!("a-rather-long-key-{n}"), json!({"n": n}))).collect();
            spec(json!({"large": map, "small": {"ours": 1}}))
        };
        let mut current = first(&with_keys(0..10_000));
        assert!(current["metadata"].to_string().len() < 1000);
        current["spec"]["small"]["theirs"] = json!(2);
        assert_eq!(patch(&current, &with_keys(0..10_000)), None);
        for keys in [1..10_001, 5..7] {
            current = applied(current, &with_keys(keys.clone()));
            assert_eq!(
                current["spec"],
                json!({"large": with_keys(keys)["spec"]["large"], "small": {"ours": 1, "theirs": 2}})
            );
        }
    }

    #[test]
    fn what_we_wrote_is_removed_and_what_others_wrote_stays() {
        let mut current = first(&spec(json!({"a": {"ours": 1}, "b": {"ours": 1}, "list": [{"x": 1, "y": 2}]})));
        current["spec"]["a"]["theirs"] = json!(2);
        let after = applied(current, &spec(json!({"list": [{"x": 1}]})));
        assert_eq!(after["spec"], json!({"a": {"theirs": 2}, "list": [{"x": 1}]}));
    }

    #[test]
    fn a_default_inside_a_list_is_no_drift_but_an_edit_is() {
        let desired = spec(json!({"ports": [{"port": 80}]}));
        let mut current = first(&desired);
        current["spec"]["ports"][0]["protocol"] = json!("TCP");
        assert_eq!(patch(&current, &desired), None);
        current["spec"]["ports"][0]["port"] = json!(81);
        assert_eq!(patch(&current, &desired), Some(json!({"spec": {"ports": [{"port": 80}]}})));
    }

    fn any_spec() -> impl Strategy<Value = Value> {
        let map =
            |inner: BoxedStrategy<Value>| prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|it| json!(it));
        let value = (0..3).prop_map(Value::from).prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), map(inner)]
        });
        map(value.boxed()).prop_map(spec)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn one_patch_gives_exactly_the_new_content_and_settles(old in any_spec(), new in any_spec()) {
            let after = applied(first(&old), &new);
            prop_assert_eq!(&after, &first(&new));
            prop_assert_eq!(patch(&after, &new), None);
        }
    }
}
