//! Merges a user's pod template over a back end's default pod. No I/O.
//!
//! What the template gives replaces the default of the same name or purpose. The merge works on JSON, so that it keeps
//! the fields that `k8s-openapi` does not know. A field of the wrong shape is passed on, for the API server to report.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

const CONTAINERS: [&str; 2] = ["containers", "initContainers"];
/// The fields of a pod's `securityContext` that a container's would override.
const SHARED_SECURITY: [&str; 4] = ["runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile"];

type Fields = Map<String, Value>;

/// Merges `template` into the default `spec`.
pub(crate) fn render(mut spec: Value, template: &Fields, one_job: bool) -> Value {
    rename_secret_volumes(&mut spec, template);
    if let Some(given) = template.get("securityContext") {
        containers_mut(&mut spec).for_each(|container| defer_to_pod(container, given));
    }
    let (defaults, mut swapped_mounts) = (spec.clone(), Vec::new());
    for (field, value) in template {
        match (field.as_str(), value) {
            ("containers" | "initContainers" | "volumes", Value::Null) => {}
            ("containers" | "initContainers", Value::Array(given)) => {
                given.iter().for_each(|it| merge_container(&mut spec, &defaults, field, it, &mut swapped_mounts));
            }
            ("volumes", Value::Array(given)) => merge_list(&mut spec[field], given, same_name),
            ("securityContext", Value::Object(given)) => merge_fields(&mut spec[field], given),
            _ => spec[field] = value.clone(),
        }
    }
    swapped_mounts.iter().for_each(|(ours, theirs)| follow_mount(&mut spec, &defaults, template, ours, theirs));
    if one_job {
        // A restarted container would take a second job, or reuse a spent registration.
        spec["restartPolicy"] = json!("Never");
    }
    spec
}

/// Fails if `rendered` has lost a mount of the replica's Secret, which the default `spec` has.
pub(crate) fn check_secret_mounts(spec: &Value, rendered: &Value) -> Result<()> {
    let source = |spec: &Value, mount: &Value| {
        items(&spec["volumes"]).iter().find(|it| same_name(it, mount)).map(|it| it["secret"].clone())
    };
    for container in containers(spec) {
        let Some(merged) = containers(rendered).find(|it| same_name(it, container)) else { continue };
        for ours in
            items(&container["volumeMounts"]).iter().filter(|it| source(spec, it).is_some_and(|it| it.is_object()))
        {
            let theirs = items(&merged["volumeMounts"]).iter().find(|it| same_path(it, ours));
            if theirs.is_some_and(|it| source(rendered, it) != source(spec, ours)) {
                bail!(
                    "spec.template mounts a volume at {}, where the agent's own files are: use another path",
                    ours["mountPath"]
                );
            }
        }
    }
    Ok(())
}

/// The same spec, with the Secret `to` in place of `from`.
pub(crate) fn copy(mut spec: Value, from: &str, to: &str) -> Value {
    rename(&mut spec, from, to);
    spec
}

/// Whether the container, variable or volume has this name, in any letter case.
pub(crate) fn has_name(item: &Value, name: &str) -> bool {
    item["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

fn rename(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text == from => *text = to.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rename(field, from, to)),
        _ => {}
    }
}

/// No template can replace a volume of the replica's Secret, so ours gives up a name such as `config` that it uses.
fn rename_secret_volumes(spec: &mut Value, template: &Fields) {
    let given = template.get("volumes").map_or(&[][..], items);
    let is_taken = |ours: &&Value| ours["secret"].is_object() && given.iter().any(|it| same_name(it, ours));
    let taken: Vec<_> = items(&spec["volumes"]).iter().filter(is_taken).cloned().collect();
    for ours in taken {
        let name = json!(format!("longeron-{}", ours["name"].as_str().unwrap_or_default()));
        let set_name = |list: Option<&mut Value>| {
            items_mut(list).filter(|it| same_name(it, &ours)).for_each(|it| it["name"] = name.clone());
        };
        set_name(spec.get_mut("volumes"));
        containers_mut(spec).for_each(|container| set_name(container.get_mut("volumeMounts")));
    }
}

/// Lets the pod's `securityContext` decide for a default container. A privileged one still needs root.
fn defer_to_pod(container: &mut Value, pod: &Value) {
    let Some(Value::Object(own)) = container.get_mut("securityContext") else { return };
    if own.get("privileged") == Some(&json!(true)) {
        let as_root = [("runAsUser", json!(0)), ("runAsGroup", json!(0)), ("runAsNonRoot", json!(false))];
        own.extend(
            as_root.into_iter().filter(|(field, _)| !pod[field].is_null()).map(|(field, it)| (field.into(), it)),
        );
    } else if own.get("runAsNonRoot") == Some(&json!(true)) {
        own.retain(|field, _| !SHARED_SECURITY.contains(&field.as_str()) || pod[field].is_null());
        own.retain(|field, _| field != "runAsNonRoot" || pod["runAsUser"] != 0);
    }
}

/// Merges `given` into the default container of its name, in whichever list that is, or else adds it to `list`.
///
/// `swapped_mounts` gains each default mount that it replaces with another volume, and its own.
fn merge_container(
    spec: &mut Value,
    defaults: &Value,
    list: &str,
    given: &Value,
    swapped_mounts: &mut Vec<(Value, Value)>,
) {
    let default = containers(defaults).find(|it| same_name(it, given));
    let found = default.and_then(|default| containers_mut(spec).find(|it| same_name(it, default)));
    let (Some(container), Some(fields)) = (found, given.as_object()) else {
        return merge_list(&mut spec[list], std::slice::from_ref(given), |_, _| false);
    };
    for (field, value) in fields {
        match (field.as_str(), value) {
            ("name", _) | ("env" | "volumeMounts" | "image" | "command" | "args", Value::Null) => {}
            ("env", Value::Array(given)) => merge_list(&mut container[field], given, same_name),
            ("volumeMounts", Value::Array(given)) => {
                for ours in items(&container[field]) {
                    let theirs = given.iter().find(|it| same_path(it, ours) && !same_name(it, ours));
                    swapped_mounts.extend(theirs.map(|theirs| (ours.clone(), theirs.clone())));
                }
                merge_list(&mut container[field], given, same_path);
            }
            ("lifecycle", Value::Object(given)) => merge_fields(&mut container[field], given),
            _ => container[field] = value.clone(),
        }
    }
}

/// Default containers that shared the mount `ours` now share `theirs`. Our volume goes once nothing mounts it.
fn follow_mount(spec: &mut Value, defaults: &Value, template: &Fields, ours: &Value, theirs: &Value) {
    for container in containers_mut(spec).filter(|it| containers(defaults).any(|default| same_name(default, it))) {
        let mounts = items_mut(container.get_mut("volumeMounts"));
        mounts.filter(|it| same_name(it, ours) && same_path(it, ours)).for_each(|it| it.clone_from(theirs));
    }
    let is_mounted = containers(spec).flat_map(|it| items(&it["volumeMounts"])).any(|it| same_name(it, ours));
    let is_given = template.get("volumes").map_or(&[][..], items).iter().any(|it| same_name(it, ours));
    if let Some(Value::Array(volumes)) = spec.get_mut("volumes").filter(|_| !is_mounted && !is_given) {
        volumes.retain(|it| !same_name(it, ours));
    }
}

/// Each `given` item takes the place of the first default that `is_same`, or else comes last. No such default stays.
fn merge_list(list: &mut Value, given: &[Value], is_same: fn(&Value, &Value) -> bool) {
    let (mut merged, mut rest) = (Vec::new(), given.to_vec());
    for default in items(list) {
        match rest.iter().position(|it| is_same(it, default)) {
            Some(index) => merged.push(rest.remove(index)),
            None if given.iter().any(|it| is_same(it, default)) => {}
            None => merged.push(default.clone()),
        }
    }
    *list = merged.into_iter().chain(rest).collect();
}

fn merge_fields(object: &mut Value, given: &Fields) {
    let defaults = object.as_object().into_iter().flatten();
    *object = defaults.chain(given).map(|(field, value)| (field.clone(), value.clone())).collect();
}

fn same_name(a: &Value, b: &Value) -> bool {
    b["name"].as_str().is_some_and(|name| has_name(a, name))
}

fn same_path(a: &Value, b: &Value) -> bool {
    let [a, b] = [a, b].map(|mount| mount["mountPath"].as_str().map(std::path::Path::new));
    a.is_some() && a == b
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn items_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    CONTAINERS.iter().flat_map(|list| items(&spec[list]))
}

fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten().filter(|(field, _)| CONTAINERS.contains(&field.as_str()));
    lists.flat_map(|(_, list)| items_mut(Some(list)))
}

#[cfg(test)]
mod tests;
