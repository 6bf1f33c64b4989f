//! Works out what `kubectl apply` would store, and stores nothing.

use kube::core::{
    ListMeta,
    params::{ListParams, Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Api, ApiError, Key,
    api::{PAGE, segment, strict},
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field managers of Crossplane's providers begin with this. They apply only what references give.
const PROVIDER_MANAGERS: &str = "managed.crossplane.io/";

/// How a manifest is merged into a stored object.
#[derive(Debug, PartialEq)]
enum Merge<'a> {
    /// The manifest would neither change nor remove a field.
    Unchanged,
    /// By server-side apply, as this field manager.
    ServerSide(&'a str),
    /// By this merge patch.
    ClientSide(Value),
}

impl Api {
    /// Every object, with the annotation and the managed fields that [`dry_apply`](Self::dry_apply) needs.
    pub async fn list_whole(&self, namespace: Option<&str>) -> Result<Vec<Value>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Vec<Value>,
        }
        let (mut all, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
        loop {
            let text = self.send(None, self.requests(namespace)?.list(&params)).await?;
            let List { metadata, items } = serde_json::from_str(&text).map_err(ApiError::undecodable)?;
            all.extend(items);
            params.continue_token = metadata.continue_.filter(|next| !next.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// What the API server would store if `manifest` were applied in the way that `stored` last was.
    pub async fn dry_apply(&self, key: &Key, manifest: &Value, stored: Option<&Value>) -> Result<Value, ApiError> {
        let (requests, name) = (self.requests(key.namespace.as_deref())?, segment(&key.name)?);
        let request = match stored.map(|stored| (stored, merge(stored, manifest))) {
            None => requests.create(&PostParams { dry_run: true, field_manager: None }, manifest.to_string().into()),
            Some((stored, Merge::Unchanged)) => return Ok(stored.clone()),
            Some((_, Merge::ServerSide(manager))) => {
                requests.patch(name, &PatchParams::apply(manager).force().dry_run(), &Patch::Apply(manifest))
            }
            Some((_, Merge::ClientSide(patch))) => {
                requests.patch(name, &PatchParams::default().dry_run(), &Patch::Merge(patch))
            }
        };
        let reply = self.send(Some(key), request.and_then(strict)).await.map_err(without_object)?;
        serde_json::from_str(&reply).map_err(ApiError::undecodable)
    }
}

/// The refusal of a merge patch quotes the whole object, whose spec may hold a secret. This keeps only the reason.
fn without_object(error: ApiError) -> ApiError {
    let Some((_, quoted)) = error.message.split_once("patch: Invalid value: ") else { return error };
    let mut parts = serde_json::Deserializer::from_str(quoted).into_iter::<Value>();
    let reason = match (quoted.rfind("strict decoding error: "), parts.next()) {
        (Some(at), _) => &quoted[at..],
        (None, Some(Ok(_))) => quoted[parts.byte_offset()..].trim_start_matches([':', ' ']),
        (None, _) => "the API server cannot merge the manifest: kubectl apply --dry-run=server says why",
    };
    let reason = reason.to_owned();
    error.with_message(reason)
}

fn merge<'a>(stored: &'a Value, manifest: &Value) -> Merge<'a> {
    let changes = |patch: &Value| {
        let mut patched = stored.clone();
        json_patch::merge(&mut patched, patch);
        patched != *stored
    };
    let applier = stored["metadata"]["managedFields"].as_array().into_iter().flatten().find_map(|entry| {
        let manager = entry["manager"].as_str().filter(|name| !name.starts_with(PROVIDER_MANAGERS))?;
        let fields = &entry["fieldsV1"];
        (entry["operation"] == "Apply" && fields["f:spec"].is_object()).then_some((manager, fields))
    });
    if let Some((manager, fields)) = applier {
        return if changes(manifest) || !has_all(manifest, fields) {
            Merge::ServerSide(manager)
        } else {
            Merge::Unchanged
        };
    }
    let mut patch = manifest.clone();
    // Like kubectl, this removes nothing from an object that has no such annotation.
    if let Some(Ok(last)) = stored["metadata"]["annotations"][LAST_APPLIED].as_str().map(serde_json::from_str) {
        add_removals(&mut patch, &last);
    }
    if changes(&patch) { Merge::ClientSide(patch) } else { Merge::Unchanged }
}

/// Whether `manifest` is sure to have each of the managed `fields`.
fn has_all(manifest: &Value, fields: &Value) -> bool {
    fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".").all(|(key, inner)| {
        key.strip_prefix("f:").and_then(|field| manifest.get(field)).is_some_and(|value| has_all(value, inner))
    })
}

/// Sets each field that `last` has, and `patch` lacks, to null.
fn add_removals(patch: &mut Value, last: &Value) {
    let (Some(patch), Some(last)) = (patch.as_object_mut(), last.as_object()) else { return };
    for (key, old) in last {
        // kubectl always sends annotations, so it never removes those of others along with its own.
        let absent = if key == "annotations" { Value::Object(Default::default()) } else { Value::Null };
        add_removals(patch.entry(key).or_insert(absent), old);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_removed_only_if_the_last_apply_had_it() {
        let last = json!({"metadata": {"annotations": {}}, "spec": {"a": 1, "b": 2}});
        let metadata = json!({"annotations": {LAST_APPLIED: last.to_string()}});
        let stored = json!({"metadata": metadata, "spec": {"a": 1, "b": 2, "filledIn": 3}});
        assert_eq!(merge(&stored, &json!({"metadata": {}, "spec": {"a": 1, "b": 2}})), Merge::Unchanged);
        let patch = json!({"metadata": {"annotations": {}}, "spec": {"a": 1, "b": null}});
        assert_eq!(merge(&stored, &json!({"metadata": {}, "spec": {"a": 1}})), Merge::ClientSide(patch));
    }

    #[test]
    fn a_server_side_apply_is_repeated_as_its_manager() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}});
        let managed = [entry("managed.crossplane.io/resolver", json!({"f:c": {}})), entry("flux", json!({"f:a": {}}))];
        let stored = json!({"metadata": {"managedFields": managed}, "spec": {"a": 1, "c": 3}});
        assert_eq!(merge(&stored, &json!({"spec": {"a": 1}})), Merge::Unchanged);
        for spec in [json!({"a": 2}), json!({})] {
            assert_eq!(merge(&stored, &json!({"spec": spec})), Merge::ServerSide("flux"));
        }
    }
}
