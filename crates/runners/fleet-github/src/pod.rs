//! The default pod, and its Role. No I/O.

use anyhow::{Result, ensure};
use fleet::pod::{
    RUNNER, empty_dir, is_read_only, literal, mount, rule, secret_variable, strings, unprivileged, variable,
};
use k8s_openapi::api::{
    core::v1::{
        Container, EnvVar, EnvVarSource, ExecAction, ObjectFieldSelector, PodSpec, Probe, SecurityContext, VolumeMount,
    },
    rbac::v1::PolicyRule,
};
use serde_json::{Map, Value, json};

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
/// What the init containers of the runner's image take from the template's `runner`, so that a quota or a policy that
/// admits one admits all.
const INHERITED: [&str; 3] = ["imagePullPolicy", "resources", "securityContext"];
const DAEMON: &str = "docker";

/// Where a job's containers run.
#[derive(Clone)]
pub(crate) enum Containers {
    /// Jobs can have none.
    Nowhere,
    /// In our Docker daemon.
    Docker,
    /// In the template's own daemon, which is named as in actions-runner-controller.
    GivenDocker,
    /// In pods, which share a volume of this PersistentVolumeClaim spec with the agent.
    Pods(Option<Map<String, Value>>),
}

pub(crate) struct Pod {
    pub(crate) image: String,
    /// The template's container `runner`, or null.
    pub(crate) given_runner: Value,
    pub(crate) containers: Containers,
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
        let work = mount("work", &format!("{HOME}/{WORK_FOLDER}"));
        match &self.containers {
            Containers::Nowhere => {}
            Containers::Docker | Containers::GivenDocker => {
                mounts.extend([work, mount("docker-socket", "/var/run")]);
                volumes.extend(["work", "docker-socket"].map(empty_dir));
                env.push(variable("DOCKER_HOST", DOCKER_SOCKET));
            }
            Containers::Pods(_) => {
                mounts.push(work);
                env.extend(hook_variables());
            }
        }
        if matches!(self.containers, Containers::Docker) {
            volumes.push(empty_dir("externals"));
            init.extend(self.daemon(&env, &mounts));
        }
        // The runner writes its registration and its logs beside its own programs.
        if is_read_only(&self.given_runner) {
            let copy = ["cp", "-R", &format!("{HOME}/."), "/copy/"];
            init.push(self.container("longeron-home", &copy, vec![mount("longeron-home", "/copy")]));
            mounts.splice(..0, [mount("longeron-home", HOME), mount("longeron-tmp", "/tmp")]);
            volumes.extend(["longeron-home", "longeron-tmp"].map(empty_dir));
        }
        env.push(secret_variable("ACTIONS_RUNNER_INPUT_JITCONFIG", secret, JIT_CONFIG));
        env.push(variable("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1"));
        env.push(variable("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "longeron"));
        let containers =
            vec![Container { env: Some(env), ..self.container(RUNNER, &[&format!("{HOME}/run.sh")], mounts) }];
        let spec = PodSpec { containers, init_containers: Some(init), volumes: Some(volumes), ..Default::default() };
        let mut spec = json!(spec);
        // These are set as JSON, which keeps any fields that `k8s-openapi` lacks.
        for container in spec["initContainers"].as_array_mut().into_iter().flatten().filter(|it| it["name"] != DAEMON) {
            for (field, value) in INHERITED.iter().filter_map(|field| Some((field, self.given_runner.get(field)?))) {
                container[field] = value.clone();
            }
        }
        if let Containers::Pods(claim) = &self.containers {
            let mut whole = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
            claim.iter().flatten().for_each(|(field, value)| whole[field] = value.clone());
            let work = json!({"name": "work", "ephemeral": {"volumeClaimTemplate": {"spec": whole}}});
            spec["volumes"].as_array_mut().into_iter().for_each(|volumes| volumes.push(work.clone()));
            // A new volume belongs to root.
            spec["securityContext"] = json!({"fsGroup": USER});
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
            name: DAEMON.into(),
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

/// What has the runner use the container hooks that its image has.
fn hook_variables() -> [EnvVar; 3] {
    let field_ref = Some(ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None });
    let value_from = Some(EnvVarSource { field_ref, ..Default::default() });
    [
        variable("ACTIONS_RUNNER_CONTAINER_HOOKS", &format!("{HOME}/k8s/index.js")),
        EnvVar { name: "ACTIONS_RUNNER_POD_NAME".into(), value: None, value_from },
        // A job with no container would run beside the token of a ServiceAccount that can read Secrets.
        variable("ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER", "true"),
    ]
}

/// Fails if the template's `runner` or `volumes` take away the claim `POD-work`, which the hooks mount in jobs' pods.
pub(crate) fn check_work_volume(runner: &Value, volumes: &Value) -> Result<()> {
    let any = |list: &Value, test: &dyn Fn(&Value) -> bool| list.as_array().into_iter().flatten().any(test);
    let is_work = |it: &Value| it["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("work"));
    let path = format!("{HOME}/{WORK_FOLDER}");
    let is_at_path = |it: &Value| it["mountPath"].as_str().is_some_and(|it| it.trim_end_matches('/') == path);
    let is_replaced = any(volumes, &|it| is_work(it) && (it["name"] != "work" || it["ephemeral"].is_null()))
        || any(&runner["volumeMounts"], &|it| is_at_path(it) && !is_work(it));
    ensure!(
        !is_replaced || any(&runner["env"], &|it| it["name"] == "ACTIONS_RUNNER_CLAIM_NAME"),
        "jobs' pods cannot mount the work volume of spec.template: use an ephemeral volume named work, or give the \
         container runner the name of its claim in ACTIONS_RUNNER_CLAIM_NAME"
    );
    Ok(())
}

/// What the container hooks need.
pub(crate) fn hook_rules() -> Vec<PolicyRule> {
    vec![
        rule("", &["pods", "secrets"], &["create", "delete", "get", "list"]),
        rule("", &["pods/exec"], &["create", "get"]),
        rule("", &["pods/log"], &["get", "list", "watch"]),
        rule("batch", &["jobs"], &["create", "delete", "get", "list"]),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The default pod is part of a revision's hash, so any change to it rolls every fleet on upgrade.
    #[test]
    fn the_default_pod_is_as_released() {
        let variants =
            [(false, false, None), (true, false, None), (false, true, None), (true, true, Some("$x".into()))];
        let digests = variants.map(|(docker, has_ca, no_proxy)| {
            let runner = json!({"resources": {"limits": {"cpu": 1}}, "securityContext": {"newField": 7}});
            let given_runner = if docker { Value::Null } else { runner };
            let containers = if docker { Containers::Docker } else { Containers::Nowhere };
            let mut spec = Pod { image: "i".into(), given_runner, containers, has_ca, no_proxy }.spec("s");
            spec.sort_all_objects();
            longeron_core::wire::digest(spec.to_string().as_bytes())
        });
        assert_eq!(digests, ["0eb79f4463a70d21", "932ae46bed2a094a", "21a3ff832051923e", "8b9b80e217716f1a"]);
    }

    #[test]
    fn a_work_volume_that_jobs_pods_cannot_mount_is_refused() {
        let named = json!({"env": [{"name": "ACTIONS_RUNNER_CLAIM_NAME", "value": "mine"}]});
        let moved = json!({"volumeMounts": [{"name": "mine", "mountPath": "/home/runner/_work/"}]});
        for (runner, volumes, works) in [
            (Value::Null, Value::Null, true),
            (Value::Null, json!([{"name": "work", "ephemeral": {}}]), true),
            (Value::Null, json!([{"name": "work", "emptyDir": {}}]), false),
            (named, json!([{"name": "work", "persistentVolumeClaim": {"claimName": "mine"}}]), true),
            (moved, Value::Null, false),
        ] {
            assert_eq!(check_work_volume(&runner, &volumes).is_ok(), works, "{runner} {volumes}");
        }
    }

    #[test]
    fn init_containers_have_the_runner_s_limits_and_user_and_a_read_only_runner_has_a_home() {
        let context = json!({"runAsUser": 7, "readOnlyRootFilesystem": true, "newField": 7});
        let given = json!({"resources": {"limits": {"cpu": "1"}}, "securityContext": context, "command": []});
        let (image, given_runner) = ("i".into(), given.clone());
        let spec = Pod { image, given_runner, containers: Containers::Docker, has_ca: true, no_proxy: None }.spec("s");
        for container in spec["initContainers"].as_array().unwrap() {
            let inherits = ["resources", "securityContext"].iter().all(|field| container[field] == given[field]);
            assert!(inherits == (container["name"] != DAEMON) && container["command"] != json!([]), "{container}");
        }
        assert_eq!(spec["containers"][0]["volumeMounts"][0], json!(mount("longeron-home", HOME)));
    }
}
