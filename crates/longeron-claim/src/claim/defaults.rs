//! Keeps a schema's defaults from overwriting an XR that existed before its claim.
//!
//! The API server fills defaults into a claim, so a field that its author left out looks set.

use serde_json::Value;

/// The fields that lead from a spec to a value.
pub(super) type Path = Vec<String>;

/// Where `claim` holds a default, `xr` has a value, and that value did not come from the claim, as `outline` tells.
pub(super) fn suspects(schema: &Value, claim: &Value, xr: &Value, outline: &Value) -> Vec<Path> {
    let shared = claim.as_object().into_iter().flatten().filter(|(field, _)| !xr[field].is_null());
    let per_field = shared.flat_map(|(field, value)| {
        let schema = &schema["properties"][field];
        let inner = match value {
            Value::Object(_) if schema["properties"].is_object() => {
                suspects(schema, value, &xr[field], &outline[field])
            }
            _ => Vec::from_iter((schema["default"] == *value && outline[field].is_null()).then(Path::new)),
        };
        inner.into_iter().map(move |rest| [vec![field.clone()], rest].concat())
    });
    per_field.collect()
}

/// Whether the author of `claim`, a whole object, is known to have written the field. Only the two kinds of apply tell.
pub(super) fn is_written(claim: &Value, path: &Path) -> bool {
    let has = |root: &Value, prefix: &str| {
        let fields = ["spec"].into_iter().chain(path.iter().map(String::as_str));
        !fields.fold(root, |value, field| &value[format!("{prefix}{field}")]).is_null()
    };
    let last_applied = claim["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let mut managers = claim["metadata"]["managedFields"].as_array().into_iter().flatten();
    last_applied.and_then(|text| serde_json::from_str(text).ok()).is_some_and(|manifest| has(&manifest, ""))
        || managers.any(|entry| entry["operation"] == "Apply" && has(&entry["fieldsV1"], "f:"))
}

pub(super) fn remove(spec: &mut Value, path: &Path) {
    if let Some((last, parents)) = path.split_last()
        && let Some(Value::Object(parent)) = parents.iter().try_fold(spec, |value, field| value.get_mut(field))
    {
        parent.remove(last);
    }
}
