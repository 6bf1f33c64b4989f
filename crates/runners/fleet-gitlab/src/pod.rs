//! The default pod, and its Role. No I/O.

use fleet::{RUNNER, unprivileged};
use serde_json::{Value, json};

use crate::config::{DIRECTORY, FILE, PORT};

/// The key of a member's Secret that holds the proxy's address.
pub(crate) const PROXY: &str = "proxy";
/// The user `gitlab-runner` in the official image.
const USER: u32 = 999;
/// For an image whose stop signal is SIGTERM, which aborts jobs. The hook ends with the container.
const DRAIN: &str = "kill -QUIT 1 && while kill -0 1; do sleep 1; done";
/// Time to upload a job's results after its limit.
const MARGIN: i64 = 600;
/// For a runner that leaves the limit to each project. An idle agent exits at once, so a long one is free.
const A_DAY: i64 = 86_400;

#[derive(Clone)]
pub(crate) struct Pod {
    pub(crate) image: String,
    /// For a pod that runs one job, the name of the runner in its config.
    pub(crate) single: Option<String>,
    pub(crate) maximum_timeout: Option<i64>,
    /// If there is a proxy, the hosts that bypass it.
    pub(crate) no_proxy: Option<Vec<String>>,
    /// Whether process 1 is the agent, and not the pod's or the node's own.
    pub(crate) is_process_one: bool,
}

impl Pod {
    pub(crate) fn spec(&self, secret: &str) -> Value {
        let config = format!("--config={DIRECTORY}/{FILE}");
        let mut runner = json!({
            "name": RUNNER,
            "image": self.image,
            "env": self.environment(secret),
            "volumeMounts": [{"name": "config", "mountPath": DIRECTORY, "readOnly": true}],
            "securityContext": unprivileged(USER),
        });
        match &self.single {
            Some(name) => {
                runner["args"] = json!(["run-single", config, format!("--runner={}", literal(name)), "--max-builds=1"])
            }
            None => {
                runner["args"] = json!(["run", config]);
                runner["ports"] = json!([{"name": "metrics", "containerPort": PORT}]);
                runner["readinessProbe"] = json!({"tcpSocket": {"port": PORT}, "periodSeconds": 2});
            }
        }
        if self.is_process_one {
            runner["lifecycle"] = json!({"preStop": {"exec": {"command": ["/bin/sh", "-c", DRAIN]}}});
        }
        json!({
            "containers": [runner],
            "volumes": [{"name": "config", "secret": {"secretName": secret}}],
            "terminationGracePeriodSeconds": self.maximum_timeout.unwrap_or(A_DAY).saturating_add(MARGIN),
        })
    }

    fn environment(&self, secret: &str) -> Vec<Value> {
        let Some(bypass) = &self.no_proxy else { return Vec::new() };
        // The executor must reach the API server directly.
        let hosts = bypass.iter().map(|host| literal(host)).chain(["$(KUBERNETES_SERVICE_HOST)".into()]);
        let address = json!({"secretKeyRef": {"name": secret, "key": PROXY}});
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| json!({"name": name, "valueFrom": address}));
        proxies.into_iter().chain([json!({"name": "NO_PROXY", "value": hosts.collect::<Vec<_>>().join(",")})]).collect()
    }
}

/// Kubernetes expands `$(NAME)` in arguments and variables.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// What the Kubernetes executor needs with its default feature flags, as its documentation lists it.
pub(crate) fn rules() -> Value {
    let rule = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": [""], "resources": resources, "verbs": verbs});
    json!([
        rule(&["events"], &["list"]),
        rule(&["pods"], &["create", "delete", "get", "list", "watch"]),
        rule(&["pods/attach", "pods/exec"], &["create", "delete", "get", "patch"]),
        rule(&["secrets"], &["create", "delete", "get", "update"]),
        rule(&["serviceaccounts"], &["get"]),
        rule(&["services"], &["create", "get"]),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The default pod is part of a revision's hash, so any change to it rolls every fleet on upgrade.
    #[test]
    fn the_default_pod_is_as_released() {
        let plain =
            Pod { image: "i".into(), single: None, maximum_timeout: None, no_proxy: None, is_process_one: true };
        let (single, no_proxy) = (Some("a$b".into()), Some(vec!["x".into(), "$y".into()]));
        let full = Pod { single, no_proxy, maximum_timeout: Some(60), is_process_one: false, ..plain.clone() };
        let mut parts =
            [serde_json::json!(plain.spec("s")), serde_json::json!(full.spec("s")), serde_json::json!(rules())];
        parts.iter_mut().for_each(serde_json::Value::sort_all_objects);
        assert_eq!(
            parts.map(|it| longeron_core::wire::digest(it.to_string().as_bytes())),
            ["5ee410d66ef00546", "e145a63551ff8d11", "5a58717b4ebb5e59"]
        );
    }
}
