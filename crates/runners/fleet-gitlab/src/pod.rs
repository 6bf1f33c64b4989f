//! The default pod, and its Role. No I/O.

use fleet::pod::{RUNNER, empty_dir, literal, mount, rule, secret_variable, strings, unprivileged, variable};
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
    /// Whether `/tmp` must be a volume. The agent keeps each job's log there.
    pub(crate) needs_tmp: bool,
    /// More variables, with their values.
    pub(crate) variables: Vec<(String, String)>,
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
        let mut volumes = vec![core::Volume { name: "config".into(), secret, ..Default::default() }];
        // Any other pod has no such volume, for which `kubectl drain` would need a flag.
        if self.needs_tmp {
            runner.volume_mounts.get_or_insert_default().push(mount("longeron-tmp", "/tmp"));
            volumes.push(empty_dir("longeron-tmp"));
        }
        core::PodSpec {
            containers: vec![runner],
            volumes: Some(volumes),
            termination_grace_period_seconds: Some(self.maximum_timeout.unwrap_or(A_DAY).saturating_add(MARGIN)),
            ..Default::default()
        }
    }

    fn environment(&self, secret: &str) -> Vec<core::EnvVar> {
        let mut all: Vec<_> = self.variables.iter().map(|(name, value)| variable(name, &literal(value))).collect();
        let Some(bypass) = &self.no_proxy else { return all };
        // The executor must reach the API server directly.
        let hosts: Vec<_> =
            bypass.iter().map(|host| literal(host)).chain(["$(KUBERNETES_SERVICE_HOST)".into()]).collect();
        let proxy = |name| secret_variable(name, secret, PROXY);
        all.extend([proxy("HTTP_PROXY"), proxy("HTTPS_PROXY"), variable("NO_PROXY", &hosts.join(","))]);
        all
    }
}

/// What the Kubernetes executor needs, with any feature flags that a job may set.
pub(crate) fn rules(budgets_job_pods: bool) -> Vec<PolicyRule> {
    let mut rules = vec![
        rule("", &["events"], &["list", "watch"]),
        rule("", &["pods"], &["create", "delete", "get", "list", "watch"]),
        rule("", &["pods/attach", "pods/exec"], &["create", "delete", "get", "patch"]),
        rule("", &["pods/log"], &["get", "list"]),
        rule("", &["secrets"], &["create", "delete", "get", "update"]),
        rule("", &["serviceaccounts"], &["get"]),
        rule("", &["services"], &["create", "get"]),
    ];
    rules.extend(budgets_job_pods.then(|| rule("policy", &["poddisruptionbudgets"], &["create", "get"])));
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The default pod is part of a revision's hash, so any change to it rolls every fleet on upgrade.
    #[test]
    fn the_default_pod_is_as_released() {
        let plain = Pod {
            image: "i".into(),
            single: None,
            maximum_timeout: None,
            no_proxy: None,
            is_process_one: true,
            needs_tmp: false,
            variables: Vec::new(),
        };
        let (single, no_proxy) = (Some("a$b".into()), Some(vec!["x".into(), "$y".into()]));
        let full = Pod { single, no_proxy, maximum_timeout: Some(60), is_process_one: false, ..plain.clone() };
        let mut parts = [json!(plain.spec("s")), json!(full.spec("s"))];
        parts.iter_mut().for_each(Value::sort_all_objects);
        assert_eq!(
            parts.map(|it| longeron_core::wire::digest(it.to_string().as_bytes())),
            ["5ee410d66ef00546", "e145a63551ff8d11"]
        );
    }
}
