//! Follows the paths of fields, as a provider's author writes them, through a schema.

use anyhow::{Context, Result};
use longeron_kube::internal::crd::schema;
use serde_json::Value;

/// The schema of the field at a dotted `path`, which may pass through lists. The error lists the fields that exist.
pub(super) fn find<'a>(schema: &'a Value, path: &str) -> Result<&'a Value> {
    path.split('.').try_fold(schema, |parent, step| {
        let fields = parent.get("items").unwrap_or(parent)["properties"].as_object();
        fields.and_then(|fields| fields.get(step)).with_context(|| {
            let names: Vec<_> = fields.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
            format!("{path} has no field {step:?}: use its name in JSON, which is one of [{}]", names.join(", "))
        })
    })
}

/// Whether `path` has a list anywhere before its end.
pub(super) fn passes_list(schema: &Value, path: &str) -> bool {
    path.match_indices('.').any(|(end, _)| find(schema, &path[..end]).is_ok_and(|it| it["type"] == "array"))
}

/// Lets each `KeySelector` in the spec of a namespaced kind leave its namespace out.
pub(super) fn default_namespaces(spec: &mut Value) {
    schema::visit(spec, &mut |node| {
        if node.contains_key("x-longeron-selector")
            && let Some(Value::Array(required)) = node.get_mut("required")
        {
            required.retain(|name| name != "namespace");
        }
    });
}
