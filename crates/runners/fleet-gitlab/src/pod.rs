//! The default pod, and its Role. No I/O.

use fleet::pod::{RUNNER, literal, mount, secret_variable, strings, unprivileged, variable};
use k8s_openapi::{
    api::{core::v1 as core, rbac::v1::PolicyRule},
    apimachinery::pkg::util::intstr::IntOrString,
};

use crate::config::{DIRECTORY, FILE, PORT};

/// The key of a replica's Secret that holds the proxy's address.
pub(crate) const PROXY: &str = "proxy";
/// The user `gitlab-runner` in the official image.
const USER: i64 = 999;
/// A preStop hook that lets jobs finish in an image whose stop signal is SIGTERM, which would abort them.
const DRAIN: &str = "kill -QUIT 1 && while kill -0 1; do sleep 1; done";
/// Time to upload a job's results after its limit.
const MARGIN: i64 = 600;
/// The job time limit to assume if the runner sets none. An idle agent exits at once, so a long limit costs nothing.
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
    pub(crate) fn spec(&self, secret: &str) -> core::PodSpec {
        let config = format!("--config={DIRECTORY}/{FILE}");
        let mut runner = core::Container {
            name: RUNNER.into(),
            image: Some(self.image.clone()),
            env: Some(self.environment(secret)),
            volume_mounts: Some(vec![core::VolumeMount { read_only: Some(true), ..mount("config", DIRECTORY) }]),
            security_context: Some(unprivileged(USER)),
            ..Default::default()
        };
        if let Some(name) = &self.single {
            runner.args = strings(&["run-single", &config, &format!("--runner={}", literal(name)), "--max-builds=1"]);
        } else {
            let (name, container_port) = (Some("metrics".into()), PORT.into());
            let tcp_socket = Some(core::TCPSocketAction { port: IntOrString::Int(container_port), host: None });
            runner.args = strings(&["run", &config]);
            runner.ports = Some(vec![core::ContainerPort { name, container_port, ..Default::default() }]);
            runner.readiness_probe = Some(core::Probe { tcp_socket, period_seconds: Some(2), ..Default::default() });
        }
        if self.is_process_one {
            let exec = Some(core::ExecAction { command: strings(&["/bin/sh", "-c", DRAIN]) });
            runner.lifecycle.get_or_insert_default().pre_stop.get_or_insert_default().exec = exec;
        }
        let secret = Some(core::SecretVolumeSource { secret_name: Some(secret.into()), ..Default::default() });
        core::PodSpec {
            containers: vec![runner],
            volumes: Some(vec![core::Volume { name: "config".into(), secret, ..Default::default() }]),
            termination_grace_period_seconds: Some(self.maximum_timeout.unwrap_or(A_DAY).saturating_add(MARGIN)),
            ..Default::default()
        }
    }

    fn environment(&self, secret: &str) -> Vec<core::EnvVar> {
        let Some(bypass) = &self.no_proxy else { return Vec::new() };
        // The executor must reach the API server directly.
        let hosts: Vec<_> =
            bypass.iter().map(|host| literal(host)).chain(["$(KUBERNETES_SERVICE_HOST)".into()]).collect();
        let proxy = |name| secret_variable(name, secret, PROXY);
        vec![proxy("HTTP_PROXY"), proxy("HTTPS_PROXY"), variable("NO_PROXY", &hosts.join(","))]
    }
}

/// What the Kubernetes executor needs with its default feature flags, as its documentation lists it.
pub(crate) fn rules() -> Vec<PolicyRule> {
    let rule = |resources: &[&str], verbs: &[&str]| PolicyRule {
        api_groups: strings(&[""]),
        resources: strings(resources),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        ..Default::default()
    };
    vec![
        rule(&["events"], &["list"]),
        rule(&["pods"], &["create", "delete", "get", "list", "watch"]),
        rule(&["pods/attach", "pods/exec"], &["create", "delete", "get", "patch"]),
        rule(&["secrets"], &["create", "delete", "get", "update"]),
        rule(&["serviceaccounts"], &["get"]),
        rule(&["services"], &["create", "get"]),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The default pod is part of a revision's hash, so any change to it rolls every fleet on upgrade.
    #[test]
    fn the_default_pod_is_as_released() {
        let plain =
            Pod { image: "i".into(), single: None, maximum_timeout: None, no_proxy: None, is_process_one: true };
        let (single, no_proxy) = (Some("a$b".into()), Some(vec!["x".into(), "$y".into()]));
        let full = Pod { single, no_proxy, maximum_timeout: Some(60), is_process_one: false, ..plain.clone() };
        let mut parts = [json!(plain.spec("s")), json!(full.spec("s")), json!(rules())];
        parts.iter_mut().for_each(Value::sort_all_objects);
        assert_eq!(
            parts.map(|it| longeron_core::wire::digest(it.to_string().as_bytes())),
            ["5ee410d66ef00546", "e145a63551ff8d11", "5a58717b4ebb5e59"]
        );
    }
}
