//! The default pod. No I/O.

use fleet::{RUNNER, unprivileged};
use serde_json::{Value, json};

use crate::roots;

/// The keys of a member's Secret.
pub(crate) const JIT_CONFIG: &str = "jitToken";
pub(crate) const CA: &str = "ca.crt";
pub(crate) const PROXY: &str = "proxy";

/// Relative to the runner's home.
pub(crate) const WORK_FOLDER: &str = "_work";
const HOME: &str = "/home/runner";
const DOCKER_IMAGE: &str = "docker:29.7.1-dind";
const DOCKER_SOCKET: &str = "unix:///var/run/docker.sock";
/// The user `runner` and the group `docker` in GitHub's image.
pub(crate) const USER: u32 = 1001;
const DOCKER_GROUP: u32 = 123;

pub(crate) struct Pod {
    pub(crate) image: String,
    /// The template's container `runner`, or null.
    pub(crate) given_runner: Value,
    pub(crate) docker: bool,
    pub(crate) has_ca: bool,
    /// If there is a proxy, the hosts that bypass it.
    pub(crate) no_proxy: Option<String>,
}

impl Pod {
    pub(crate) fn spec(&self, secret: &str) -> Value {
        let from_secret =
            |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
        // What the Docker daemon needs too.
        let (mut env, mut mounts, mut volumes) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(hosts) = &self.no_proxy {
            env.extend([
                from_secret("http_proxy", PROXY),
                from_secret("https_proxy", PROXY),
                variable("no_proxy", hosts),
            ]);
        }
        let mut init_containers = Vec::new();
        if self.has_ca {
            // The runner's own way to install a CA needs sudo.
            env.extend(roots::variables());
            mounts.extend(roots::mounts());
            volumes.extend(roots::volumes(secret));
            init_containers.push(roots::init_container(&self.image, &self.given_runner));
        }
        if self.docker {
            mounts.extend([mount("work", &format!("{HOME}/{WORK_FOLDER}")), mount("docker-socket", "/var/run")]);
            volumes.extend(["work", "docker-socket", "externals"].map(|name| json!({"name": name, "emptyDir": {}})));
            env.push(variable("DOCKER_HOST", DOCKER_SOCKET));
            init_containers.extend(self.daemon(&env, &mounts));
        }
        env.push(from_secret("ACTIONS_RUNNER_INPUT_JITCONFIG", JIT_CONFIG));
        env.push(variable("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1"));
        env.push(variable("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "longeron"));
        let runner = json!({
            "name": RUNNER,
            "image": self.image,
            "command": [format!("{HOME}/run.sh")],
            "env": env,
            "volumeMounts": mounts,
            "securityContext": unprivileged(USER),
        });
        json!({"containers": [runner], "initContainers": init_containers, "volumes": volumes})
    }

    /// A sidecar that ends with the runner. Container jobs mount the runner's own programs, so it gets a copy of them.
    fn daemon(&self, env: &[Value], mounts: &[Value]) -> [Value; 2] {
        let externals = format!("{HOME}/externals");
        let copy = json!({
            "name": "externals",
            "image": self.image,
            "command": ["cp", "-r", format!("{externals}/."), "/externals/"],
            "volumeMounts": [mount("externals", "/externals")],
            "securityContext": unprivileged(USER),
        });
        let daemon = json!({
            "name": "docker",
            "image": DOCKER_IMAGE,
            "args": ["dockerd", format!("--host={DOCKER_SOCKET}"), format!("--group={DOCKER_GROUP}")],
            "restartPolicy": "Always",
            "startupProbe": {
                "exec": {"command": ["docker", "info"]},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
                "failureThreshold": 120,
            },
            "env": env,
            "volumeMounts": ([mounts, &[mount("externals", &externals)]].concat()),
            "securityContext": {"privileged": true},
        });
        [copy, daemon]
    }
}

/// Kubernetes would expand `$(NAME)` in the value.
pub(crate) fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value.replace('$', "$$")})
}

pub(crate) fn mount(name: &str, path: &str) -> Value {
    json!({"name": name, "mountPath": path})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The default pod is part of a revision's hash, so any change to it rolls every fleet on upgrade.
    #[test]
    fn the_default_pod_is_as_released() {
        let runner = json!({"resources": {"limits": {"cpu": 1}}, "securityContext": {"newField": 7}});
        let variants =
            [(false, false, None), (true, false, None), (false, true, None), (true, true, Some("$x".into()))];
        let digests = variants.map(|(docker, has_ca, no_proxy)| {
            let mut spec = Pod { image: "i".into(), given_runner: runner.clone(), docker, has_ca, no_proxy }.spec("s");
            spec.sort_all_objects();
            longeron_core::wire::digest(spec.to_string().as_bytes())
        });
        assert_eq!(digests, ["0eb79f4463a70d21", "932ae46bed2a094a", "21a3ff832051923e", "e7922293f2ef8b63"]);
    }
}
