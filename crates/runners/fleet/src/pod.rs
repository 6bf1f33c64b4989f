//! Parts for a back end's default pod, and the merge of a user's template into it.
//!
//! The merge works on JSON, so that it keeps the fields that `k8s-openapi` does not know.

use k8s_openapi::api::core::v1::{
    Capabilities, EnvVar, EnvVarSource, SeccompProfile, SecretKeySelector, SecurityContext, VolumeMount,
};
use serde_json::{Map, Value, json};

/// The name of the agent's container.
pub const RUNNER: &str = "runner";

/// The lists whose items are matched by name. Any other field that the template gives replaces the default whole.
const CONTAINERS: [&str; 2] = ["containers", "initContainers"];
const OTHERS: [&str; 3] = ["env", "volumeMounts", "volumes"];

/// A container's `securityContext` that meets the Pod Security Standard `restricted`.
pub fn unprivileged(user: i64) -> SecurityContext {
    SecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(user),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: strings(&["ALL"]) }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..Default::default()
    }
}

/// An environment variable. Kubernetes expands `$(NAME)` in `value`, unless it is made [`literal`].
pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), value_from: None }
}

/// An environment variable from a key of a Secret.
pub fn secret_variable(name: &str, secret: &str, key: &str) -> EnvVar {
    let secret_key_ref = Some(SecretKeySelector { name: secret.into(), key: key.into(), optional: None });
    EnvVar { name: name.into(), value: None, value_from: Some(EnvVarSource { secret_key_ref, ..Default::default() }) }
}

/// Escapes `text`, since Kubernetes expands `$(NAME)` in arguments and variables.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Mounts the volume `name` at `path`.
pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..Default::default() }
}

/// The value of a field such as `command`.
pub fn strings(items: &[&str]) -> Option<Vec<String>> {
    Some(items.iter().map(|&item| item.into()).collect())
}

/// Merges `template` into the default `spec`. A field of the wrong shape is passed on, for the API server to report.
pub(crate) fn render(mut spec: Value, template: Option<&Map<String, Value>>, one_job: bool) -> Value {
    overlay(&mut spec, template.into_iter().flatten());
    if one_job {
        // A restarted container would take a second job, or reuse a spent registration.
        spec["restartPolicy"] = json!("Never");
    }
    spec
}

/// The same spec, with the Secret `to` in place of `from`.
pub(crate) fn copy(mut spec: Value, from: &str, to: &str) -> Value {
    rename(&mut spec, from, to);
    spec
}

fn rename(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text == from => *text = to.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rename(field, from, to)),
        _ => {}
    }
}

fn overlay<'a>(base: &mut Value, given: impl IntoIterator<Item = (&'a String, &'a Value)>) {
    for (field, value) in given {
        let is_containers = CONTAINERS.contains(&field.as_str());
        match (&mut base[field], value) {
            (Value::Array(defaults), Value::Array(items)) if is_containers || OTHERS.contains(&field.as_str()) => {
                let known = defaults.len();
                for item in items {
                    match (defaults[..known].iter_mut().find(|it| it["name"] == item["name"]), item.as_object()) {
                        (Some(default), Some(fields)) if is_containers => overlay(default, fields),
                        // One volume may be mounted twice.
                        (Some(default), _) if default["mountPath"] == item["mountPath"] => default.clone_from(item),
                        _ => defaults.push(item.clone()),
                    }
                }
            }
            (default, _) => default.clone_from(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(template: Value) -> Value {
        let env = json!([{"name": "A", "valueFrom": {}}, {"name": "B", "value": "b"}]);
        let runner = json!({"name": RUNNER, "image": "ours", "args": ["run"], "env": env, "securityContext": {"a": 1}});
        render(json!({"containers": [runner]}), template.as_object(), true)
    }

    #[test]
    fn the_template_wins_and_the_rest_of_the_defaults_stay() {
        let runner =
            json!({"name": RUNNER, "image": "theirs", "env": [{"name": "A", "value": "a"}], "securityContext": {}});
        let spec = rendered(json!({"containers": [{"name": "sidecar"}, runner], "restartPolicy": "Always"}));
        let env = json!([{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]);
        let runner = json!({"name": RUNNER, "image": "theirs", "args": ["run"], "env": env, "securityContext": {}});
        assert_eq!(spec, json!({"containers": [runner, {"name": "sidecar"}], "restartPolicy": "Never"}));
    }

    #[test]
    fn a_copy_has_its_own_secret() {
        let spec =
            |secret| json!({"containers": [{"image": "a-0:1"}], "volumes": [{"secret": {"secretName": secret}}]});
        assert_eq!(copy(spec("a-0"), "a-0", "a-1"), spec("a-1"));
    }

    #[test]
    fn nonsense_is_passed_on() {
        assert_eq!(rendered(json!({"containers": 7}))["containers"], 7);
        assert_eq!(rendered(json!({"containers": ["x", {"name": RUNNER, "env": [[]]}]}))["containers"][1], "x");
    }
}
