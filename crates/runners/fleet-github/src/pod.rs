//! The default pod. No I/O.

use fleet::pod::{RUNNER, literal, mount, secret_variable, strings, unprivileged, variable};
use k8s_openapi::api::core::v1::{Container, EnvVar, ExecAction, PodSpec, Probe, SecurityContext, VolumeMount};
use serde_json::{Value, json};

use crate::roots;

/// The keys of a replica's Secret.
pub(crate) const JIT_CONFIG: &str = "jitToken";
pub(crate) const PROXY: &str = "proxy";

/// Relative to the runner's home.
pub(crate) const WORK_FOLDER: &str = "_work";
const HOME: &str = "/home/runner";
const DOCKER_IMAGE: &str = "docker:29.7.1-dind";
const DOCKER_SOCKET: &str = "unix:///var/run/docker.sock";
/// The user `runner` and the group `docker` in GitHub's image.
const USER: i64 = 1001;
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
        // The Docker daemon gets the variables and mounts that are added before it.
        let (mut env, mut mounts, mut volumes, mut init) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        if let Some(hosts) = &self.no_proxy {
            env.extend(["http_proxy", "https_proxy"].map(|name| secret_variable(name, secret, PROXY)));
            env.push(variable("no_proxy", &literal(hosts)));
        }
        if self.has_ca {
            // The runner's own way to install a CA needs sudo.
            env.extend(roots::variables());
            mounts.extend(roots::mounts().map(|it| VolumeMount { read_only: Some(true), ..it }));
            volumes.extend(roots::volumes(secret));
            let container = self.container(roots::NAME, &roots::COMMAND, roots::mounts().into());
            init.push(Container { args: roots::args(), ..container });
        }
        if self.docker {
            mounts.extend([mount("work", &format!("{HOME}/{WORK_FOLDER}")), mount("docker-socket", "/var/run")]);
            volumes.extend(["work", "docker-socket", "externals"].map(roots::empty_dir));
            env.push(variable("DOCKER_HOST", DOCKER_SOCKET));
            init.extend(self.daemon(&env, &mounts));
        }
        env.push(secret_variable("ACTIONS_RUNNER_INPUT_JITCONFIG", secret, JIT_CONFIG));
        env.push(variable("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1"));
        env.push(variable("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "longeron"));
        let containers =
            vec![Container { env: Some(env), ..self.container(RUNNER, &[&format!("{HOME}/run.sh")], mounts) }];
        let spec = PodSpec { containers, init_containers: Some(init), volumes: Some(volumes), ..Default::default() };
        let mut spec = json!(spec);
        if self.has_ca {
            roots::inherit(&mut spec["initContainers"][0], &self.given_runner);
        }
        spec
    }

    /// An unprivileged container of the runner's image.
    fn container(&self, name: &str, command: &[&str], mounts: Vec<VolumeMount>) -> Container {
        Container {
            name: name.into(),
            image: Some(self.image.clone()),
            command: strings(command),
            volume_mounts: Some(mounts),
            security_context: Some(unprivileged(USER)),
            ..Default::default()
        }
    }

    /// The Docker sidecar, after a container that copies the runner's own programs for container jobs to mount.
    fn daemon(&self, env: &[EnvVar], mounts: &[VolumeMount]) -> [Container; 2] {
        let externals = format!("{HOME}/externals");
        let copy = ["cp", "-r", &format!("{externals}/."), "/externals/"];
        let exec = Some(ExecAction { command: strings(&["docker", "info"]) });
        let (period_seconds, timeout_seconds, failure_threshold) = (Some(1), Some(5), Some(120));
        let daemon = Container {
            name: "docker".into(),
            image: Some(DOCKER_IMAGE.into()),
            args: strings(&["dockerd", &format!("--host={DOCKER_SOCKET}"), &format!("--group={DOCKER_GROUP}")]),
            restart_policy: Some("Always".into()),
            startup_probe: Some(Probe { exec, period_seconds, timeout_seconds, failure_threshold, ..Probe::default() }),
            env: Some(env.into()),
            volume_mounts: Some([mounts, &[mount("externals", &externals)]].concat()),
            security_context: Some(SecurityContext { privileged: Some(true), ..Default::default() }),
            ..Default::default()
        };
        [self.container("externals", &copy, vec![mount("externals", "/externals")]), daemon]
    }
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
