//! The pod that the Kubernetes executor makes for a job, as far as Pod Security admission looks at it.

use longeron_kube::internal::cluster::merge;
use serde_json::{Value, json};
use toml::Table;

/// The spec for the executor's settings, unless patches of the user's make it unknown.
pub(super) fn spec(executor: &Table) -> Option<Value> {
    let executor = json!(executor);
    if !items(&executor["pod_spec"]).is_empty() {
        return None;
    }
    let container = |name: &str| {
        let context = container_context(&executor, &executor[format!("{name}_container_security_context")]);
        json!({"name": name.replace('_', "-"), "image": "job", "securityContext": context})
    };
    let services = (!items(&executor["services"]).is_empty()).then_some("service");
    let containers: Vec<_> = ["build", "helper"].into_iter().chain(services).map(container).collect();
    // Of the executor's types of volume, the standards forbid only these.
    let volumes = [
        ("host_path", json!({"name": "host", "hostPath": {"path": "/"}})),
        ("nfs", json!({"name": "nfs", "nfs": {"server": "nfs", "path": "/"}})),
    ];
    let volumes = volumes.into_iter().filter(|(type_, _)| !items(&executor["volumes"][type_]).is_empty());
    let spec = json!({
        "initContainers": [container("init_permissions")],
        "containers": containers,
        "volumes": volumes.map(|(_, volume)| volume).collect::<Value>(),
        "securityContext": shared_context(&executor["pod_security_context"]),
        "runtimeClassName": executor["runtime_class_name"],
    });
    merge::stored(&spec).ok()
}

/// The fields that pods and containers both have.
fn shared_context(given: &Value) -> Value {
    let seccomp = &given["seccomp_profile"];
    json!({
        "runAsUser": given["run_as_user"],
        "runAsNonRoot": given["run_as_non_root"],
        "seLinuxOptions": given.get("selinux_type").map(|type_| json!({"type": type_})),
        "seccompProfile": seccomp.get("type").map(|type_| json!({"type": type_, "localhostProfile": seccomp["localhost_profile"]})),
    })
}

/// A container's own setting replaces the executor's.
fn container_context(executor: &Value, own: &Value) -> Value {
    let either = |key| own.get(key).unwrap_or(&executor[key]);
    let capabilities = |key| own["capabilities"].get(key).unwrap_or(&executor[format!("cap_{key}")]);
    let mut context = shared_context(own);
    merge::extend(
        &mut context,
        json!({
            "privileged": either("privileged"),
            "allowPrivilegeEscalation": either("allow_privilege_escalation"),
            "capabilities": {"add": capabilities("add"), "drop": capabilities("drop")},
        }),
    );
    context
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
