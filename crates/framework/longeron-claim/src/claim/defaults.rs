//! Keeps a schema's defaults from overwriting an XR that existed before its claim.
//!
//! The API server fills defaults into a claim, so a field that its author left out looks set.

use longeron_kube::internal::cluster::applied;
use serde_json::Value;

/// The fields that lead from a spec to a value.
pub(super) type Path = Vec<String>;

/// The fields where `claim` has a default value and `xr` has a value of its own. `outline` lists the fields of `xr` that
/// came from the claim.
pub(super) fn conflicts(schema: &Value, claim: &Value, xr: &Value, outline: &Value) -> Vec<Path> {
    let mut paths = defaulted(schema, &[], claim);
    paths.retain(|path| !at(xr, path, "").is_null() && !applied::includes(outline, path));
    paths
}

/// `inherited` is what the defaults of enclosing objects would put here.
fn defaulted(schema: &Value, inherited: &[&Value], value: &Value) -> Vec<Path> {
    let defaults = || inherited.iter().copied().chain([&schema["default"]]);
    let Value::Object(fields) = value else { return Vec::from_iter(defaults().any(|it| it == value).then(Path::new)) };
    let per_field = fields.iter().flat_map(|(field, value)| {
        let inherited: Vec<_> = defaults().map(|default| &default[field]).collect();
        let inner = defaulted(&schema["properties"][field], &inherited, value);
        inner.into_iter().map(move |rest| [vec![field.clone()], rest].concat())
    });
    per_field.collect()
}

fn at<'a>(root: &'a Value, path: &Path, prefix: &str) -> &'a Value {
    path.iter().fold(root, |value, field| &value[format!("{prefix}{field}")])
}

/// Whether the author of `claim`, a whole object, is known to have written the field. Only client-side
/// and server-side apply record that.
pub(super) fn is_written(claim: &Value, path: &Path) -> bool {
    let has = |root: &Value, prefix: &str| !at(&root[format!("{prefix}spec")], path, prefix).is_null();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_found_at_whichever_level_gives_it() {
        let disk = json!({"default": {"size": 20}, "properties": {"size": {}, "kind": {"default": "ssd"}, "zone": {}}});
        let schema = json!({"properties": {"disk": disk}});
        let claim = json!({"disk": {"size": 20, "kind": "ssd", "zone": "a"}});
        let xr = json!({"disk": {"size": 500, "kind": "hdd", "zone": "b"}});
        assert_eq!(conflicts(&schema, &claim, &xr, &json!({"disk": {"kind": 0}})), [["disk", "size"]]);
    }
}
