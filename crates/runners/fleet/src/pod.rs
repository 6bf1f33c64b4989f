//! Parts for a back end's default pod.

use k8s_openapi::api::{
    core::v1::{
        Capabilities, EnvVar, EnvVarSource, SeccompProfile, SecretKeySelector, SecurityContext, Volume, VolumeMount,
    },
    rbac::v1::PolicyRule,
};
use serde_json::Value;

/// The name of the agent's container.
pub const RUNNER: &str = "runner";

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

/// A volume that lives as long as the pod.
pub fn empty_dir(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(Default::default()), ..Default::default() }
}

/// A rule for the pods' Role. The core group is `""`.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let verbs = verbs.iter().map(|&verb| verb.into()).collect();
    PolicyRule { api_groups: strings(&[group]), resources: strings(resources), verbs, ..Default::default() }
}

/// Whether the template's `container` has a root file system that cannot be written to.
pub fn is_read_only(container: &Value) -> bool {
    container["securityContext"]["readOnlyRootFilesystem"] == true
}
