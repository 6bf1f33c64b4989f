//! The runner's default settings, and how the user's replace them.

use toml::{Table, Value, toml};

use super::{DIRECTORY, Parts, setting};

const DOCKER_IMAGE: &str = "docker:29.7.1-dind";
const DOCKER_HOST: &str = "docker";
/// The user `nonroot` in GitLab's helper images.
const JOB_USER: i64 = 59417;

/// The `given` settings of a runner, over the defaults.
pub(super) fn with_defaults(mut given: Table, parts: &Parts<'_>) -> Table {
    let Parts { namespace, fleet, .. } = *parts;
    let name = format!("{namespace}/{fleet}");
    let mut runner = toml! {
        name = name
        executor = "kubernetes"
        [kubernetes]
        namespace = namespace
        image = "ubuntu:24.04"
    };
    let mut environment = parts.environment.clone();
    if parts.docker {
        let uses_tls = docker_uses_tls(&given);
        alias_given_daemon(&mut given);
        merge(&mut runner, docker(uses_tls));
        let variables: &[&str] = match uses_tls {
            true => &["HOST=tcp://docker:2376", "TLS_CERTDIR=/certs", "TLS_VERIFY=1", "CERT_PATH=/certs/client"],
            false => &["HOST=tcp://docker:2375", "TLS_CERTDIR="],
        };
        environment.extend(variables.iter().map(|variable| format!("DOCKER_{variable}")));
    }
    if parts.restricted_jobs {
        merge(&mut runner, restricted(given.get("cache_dir").and_then(Value::as_str).unwrap_or("/cache")));
        // An image's own home belongs to another user.
        environment.push("HOME=/tmp".into());
    }
    runner.extend((!environment.is_empty()).then(|| ("environment".into(), environment.into())));
    runner.extend(parts.has_ca.then(|| ("tls-ca-file".into(), format!("{DIRECTORY}/{}", super::CA).into())));
    drop_replaced_volumes(&mut runner, &given);
    merge(&mut runner, given);
    runner
}

/// A daemon beside each job, as GitLab documents it for the Kubernetes executor.
fn docker(uses_tls: bool) -> Table {
    let mut daemon = toml! {
        [kubernetes]
        privileged = true
        services = [{ name = DOCKER_IMAGE, alias = DOCKER_HOST }]
    };
    if uses_tls {
        let certificates = toml! {
            [kubernetes.volumes]
            empty_dir = [{ name = "docker-certs", mount_path = "/certs/client", medium = "Memory" }]
        };
        merge(&mut daemon, certificates);
    }
    daemon
}

/// Gives the host name `docker` to a daemon from a mirror, which the agent would name `mirror-docker`.
fn alias_given_daemon(given: &mut Table) {
    let services = given.get_mut("kubernetes").and_then(|it| it.get_mut("services")?.as_array_mut());
    let Some(services) = services.filter(|all| !all.iter().any(|it| has_alias(it, DOCKER_HOST))) else { return };
    let is_daemon = |service: &&mut Value| {
        let image = text(service, "name").rsplit('/').next().unwrap_or_default();
        image.split([':', '@']).next() == Some(DOCKER_HOST)
    };
    if let Some(service) = services.iter_mut().find(is_daemon) {
        let aliases = format!("{} {DOCKER_HOST}", text(service, "alias"));
        service.as_table_mut().into_iter().for_each(|it| _ = it.insert("alias".into(), aliases.trim().into()));
    }
}

fn has_alias(service: &Value, host: &str) -> bool {
    text(service, "alias").split([',', ' ']).any(|it| it.eq_ignore_ascii_case(host))
}

/// GitLab documents two ways to turn TLS off: an empty `DOCKER_TLS_CERTDIR`, and the port 2375.
fn docker_uses_tls(given: &Table) -> bool {
    let variables = items(given.get("environment")).iter().filter_map(Value::as_str);
    !variables.filter_map(|it| it.split_once('=')).any(|(name, value)| match &*name.to_uppercase() {
        "DOCKER_TLS_CERTDIR" => value.is_empty(),
        "DOCKER_HOST" => value.trim_end_matches('/').ends_with(":2375"),
        _ => false,
    })
}

/// Only root could create `cache_dir`, so it is a volume.
fn restricted(cache_dir: &str) -> Table {
    toml! {
        [kubernetes]
        allow_privilege_escalation = false
        cap_drop = ["ALL"]
        [kubernetes.volumes]
        empty_dir = [{ name = "local-cache", mount_path = cache_dir }]
        [kubernetes.pod_security_context]
        run_as_non_root = true
        run_as_user = JOB_USER
        run_as_group = JOB_USER
        fs_group = JOB_USER
        seccomp_profile = { type = "RuntimeDefault" }
    }
}

/// Takes out each default volume whose name or path a `given` volume of any type has.
fn drop_replaced_volumes(runner: &mut Table, given: &Table) {
    let given = setting(given, "kubernetes.volumes").and_then(Value::as_table).into_iter().flat_map(Table::values);
    let given: Vec<_> = given.flat_map(|list| items(Some(list))).collect();
    let is_replaced = |ours: &Value| {
        let same = |theirs: &Value, key| text(theirs, key).trim_end_matches('/').eq_ignore_ascii_case(text(ours, key));
        given.iter().any(|theirs| same(theirs, "name") || same(theirs, "mount_path"))
    };
    let ours = runner.get_mut("kubernetes").and_then(|it| it.get_mut("volumes")?.get_mut("empty_dir")?.as_array_mut());
    ours.into_iter().for_each(|volumes| volumes.retain(|it| !is_replaced(it)));
}

/// Tables are merged. A list keeps the items that `more` has nothing in place of. Any other value is replaced.
pub(super) fn merge(base: &mut Table, more: Table) {
    for (key, value) in more {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(more)) => merge(base, more),
            (Some(Value::Array(base)), Value::Array(more)) => {
                base.retain(|ours| !more.iter().any(|theirs| replaces(&key, theirs, ours)));
                base.extend(more);
            }
            (_, value) => _ = base.insert(key, value),
        }
    }
}

/// Whether two items of the list `key` have one purpose.
fn replaces(key: &str, theirs: &Value, ours: &Value) -> bool {
    match key {
        "environment" => variable_name(theirs).eq_ignore_ascii_case(variable_name(ours)),
        "services" => has_alias(theirs, text(ours, "alias")),
        _ => theirs == ours,
    }
}

pub(super) fn variable_name(variable: &Value) -> &str {
    variable.as_str().and_then(|it| it.split('=').next()).unwrap_or_default()
}

pub(super) fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn text<'a>(table: &'a Value, key: &str) -> &'a str {
    table.get(key).and_then(Value::as_str).unwrap_or_default()
}
