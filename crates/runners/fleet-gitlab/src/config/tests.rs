use serde_json::json;

use super::*;

fn parts(given: &str) -> Parts<'_> {
    Parts {
        given,
        namespace: "ci",
        fleet: "build",
        url: "https://gitlab.test",
        runner_id: 7,
        image: "registry.test:5000/gitlab-runner:alpine-v19.3.0",
        has_ca: false,
        docker: false,
        restricted_jobs: false,
        one_job: false,
        environment: Vec::new(),
        cache: cache::Variables::new(),
    }
}

fn config(given: &str, docker: bool) -> Result<Config> {
    Config::new(&Parts { docker, ..parts(given) }).map(|(config, _)| config)
}

fn refusal(given: &str) -> String {
    format!("{:#}", config(given, false).err().unwrap())
}

/// The runner's setting at `path`, as JSON.
fn value(config: &Config, path: &str) -> serde_json::Value {
    json!(setting(&config.runner, path))
}

#[test]
fn by_default_jobs_run_unprivileged_in_the_namespace_and_the_token_stays_text() {
    let token = "a\"\n[x]";
    let expected = toml! {
        concurrent = 10
        listen_address = ":9252"
        [[runners]]
        name = "ci/build"
        url = "https://gitlab.test"
        id = 7
        token = token
        executor = "kubernetes"
        kubernetes = { namespace = "ci", image = "ubuntu:24.04" }
    };
    assert_eq!(config("", false).unwrap().render(token).parse::<Table>().unwrap(), expected);
}

#[test]
fn the_user_s_settings_are_merged_in() {
    let given = "concurrent = 2\n[[runners]]\nenvironment = ['A=b']\nkubernetes.image = 'mine'";
    let Config { global, runner } = config(given, true).unwrap();
    let (kubernetes, environment) = (&runner["kubernetes"], runner["environment"].as_array().unwrap());
    assert_eq!((&global["concurrent"], &kubernetes["image"]), (&2.into(), &"mine".into()));
    assert_eq!((&kubernetes["namespace"], &kubernetes["privileged"]), (&"ci".into(), &true.into()));
    assert!(environment.contains(&"A=b".into()) && environment.contains(&"DOCKER_TLS_VERIFY=1".into()));
}

#[test]
fn a_config_past_a_limit_is_refused_by_its_name() {
    let key = ["a"; 79].join(".");
    let nested = format!("{}1{}", format!("{key} = {{").repeat(79) + "b = ", "}".repeat(79));
    let keys: String = (0..3600).map(|n| format!("k{n}.a = 1\n")).collect();
    for (given, limit) in [
        (nested, "32 levels"),
        (format!("a = {}", "[".repeat(60_000)), "32 levels"),
        (format!("[{}]\n{keys}", "t".repeat(32_000)), "128 KiB"),
        (format!("a = [{}]", "1,".repeat(30_000)), "20000 values"),
    ] {
        let message = refusal(&given);
        assert!(message.contains(limit), "{message}");
    }
}

/// Run it with `--nocapture` to see the times.
#[test]
fn a_config_grows_in_proportion_to_its_size() {
    let sizes = [0, 10, 100, 1000].map(|volumes| {
        let volume = |n| format!("[[runners.kubernetes.volumes.secret]]\nname = 's{n}'\nmount_path = '/{n}'\n");
        let (given, began) =
            (format!("[[runners]]\n{}", (0..volumes).map(volume).collect::<String>()), std::time::Instant::now());
        let size = config(&given, false).unwrap().render("token").len();
        println!("{} bytes take {:?}, and give {size} bytes", given.len(), began.elapsed());
        size
    });
    assert!(sizes[3] - sizes[0] <= 11 * (sizes[2] - sizes[0]));
}

#[test]
fn fuzz_no_config_changes_the_token_or_the_url() {
    let seed = "concurrent = 2\n[[runners]]\nname = 'a'\nenvironment = ['A=b']\n[runners.kubernetes]\nimage = \"x\"\n";
    fuzz::text(&[seed, "runners = [{URL = 'x', 'token' = 1, a.b = {c = 2030-01-01}}]"], |given| {
        let Ok(config) = config(given, true) else { return };
        let read = Config::parse(&config.render("secret")).unwrap();
        assert_eq!([read.setting("token"), read.setting("url")], ["secret", "https://gitlab.test"]);
    });
}

#[test]
fn nothing_lets_the_agent_rotate_or_redirect_the_token() {
    for (given, why) in [
        ("[[runners]]\ntoken_expires_at = 2030-01-01T00:00:00Z", "token_expires_at"),
        ("[[runners]]\nURL = 'hunter2'", "url"),
        ("[[runners]]\n'to\u{212a}en' = 'hunter2'", "ASCII"),
        ("[[Runners]]\nurl = 'hunter2'", "url"),
        ("[[runners]]\n[[runners]]", "once"),
        ("[runners]", "double brackets"),
        ("a = 1\nb = hunter2", "line 2"),
    ] {
        let message = refusal(given);
        assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_key_has_one_spelling_however_it_was_typed_or_saved() {
    let clean =
        config("concurrent = 2\n[[runners]]\nkubernetes.cpu_limit = '1'\nkubernetes.image = 'a'", false).unwrap();
    let typed = "\u{feff}Concurrent = 2\r\n[[Runners]]\r\nKubernetes.CPU_Limit = '1'\r\nKubernetes.Image = 'a'\r\n";
    assert_eq!(config(typed, false).unwrap().render(""), clean.render(""));
    assert!(refusal("concurrent = 1\nConcurrent = 2").contains("concurrent is given twice"));
}

#[test]
fn a_value_that_the_agent_refuses_is_refused_by_its_key() {
    for (given, why) in [
        ("kubernetes.cpu_limit = 1", "runners.kubernetes.cpu_limit must be a quantity in quotes"),
        ("kubernetes.helper_memory_limit = '2 GB'", "helper_memory_limit must be a quantity"),
        ("kubernetes.privileged = 'hunter2'", "privileged must be true or false"),
        ("kubernetes.pull_policy = ['IfNotPresent']", "pull_policy must be one of always, never, if-not-present"),
        ("kubernetes.node_selector = {gpu = true}", "node_selector.gpu must be text"),
        ("kubernetes.volumes.pvc = {name = 'a'}", "[[runners.kubernetes.volumes.pvc]] with double brackets"),
        ("kubernetes.pod_labels.runner-pod = 'a'", "the fleet sets the pod label"),
        ("environment = 'A=hunter2'", "environment must be a list"),
        ("unhealthy_interval = '30'", "unhealthy_interval must be a duration"),
        ("executor = 'k8s'", "executor must be one of"),
        ("labels.a = 'b'", "runners.labels.a must have 3 to 65"),
    ] {
        let message = refusal(&format!("[[runners]]\n{given}"));
        assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
    }
    assert!(refusal("concurrent = 0").contains("at least 1") && refusal("log_format = 'xml'").contains("log_format"));
    let valid = "[[runners]]\nunhealthy_interval = '1h30.5m'\nkubernetes = {cpu_limit = '0.5', memory_limit = '1e9', \
                 pod_memory_request = '2Gi', pull_policy = 'Always'}";
    assert_eq!(Config::new(&parts(valid)).unwrap().1, [""; 0]);
}

#[test]
fn a_setting_with_no_effect_is_reported() {
    let misplaced = "[[runners]]\nimage = 'a'";
    for (parts, why) in [
        (parts(misplaced), Some("no setting runners.image")),
        (Parts { image: "gitlab-runner:v19.4.0", ..parts(misplaced) }, None),
        (Parts { one_job: true, ..parts("check_interval = 1") }, Some("ignores check_interval")),
        (Parts { one_job: true, ..parts("log_format = 'json'") }, None),
        (parts("check_interval = 1"), None),
        (parts("[[runners]]\ncache.s3.BucketName = 'a'"), Some("runners.cache.Type")),
        (parts("[[runners]]\ncache.Type = 'gcs'"), Some("runners.cache.gcs.BucketName")),
    ] {
        let ignored = Config::new(&parts).unwrap().1.concat();
        assert!(why.map_or(ignored.is_empty(), |why| ignored.contains(why)), "{}: {ignored}", parts.given);
    }
}

#[test]
fn helm_s_namespace_is_filled_in_and_its_other_placeholders_are_named() {
    for placeholder in ["{{ .Release.Namespace }}", "{{- default .Release.Namespace .Values.runners.jobNamespace }}"] {
        let given = format!("[[runners]]\n# a = '{{{{ .Values.a }}}}'\nkubernetes.namespace = \"{placeholder}\"");
        assert_eq!(value(&config(&given, false).unwrap(), "kubernetes.namespace"), "ci");
    }
    assert!(
        refusal("\nconcurrent = {{ .Values.jobs }}").contains("line 2 has the Helm placeholder {{ .Values.jobs }}")
    );
    let script = config("[[runners]]\npre_build_script = 'docker ps --format {{.ID}} {{'", false).unwrap();
    assert_eq!(value(&script, "pre_build_script"), "docker ps --format {{.ID}} {{");
}

#[test]
fn what_the_user_gives_for_docker_replaces_ours() {
    let with = |given: &str| config(&format!("[[runners]]\n{given}"), true).unwrap();
    let own = with("kubernetes.volumes.empty_dir = [{name = 'docker-certs', mount_path = '/certs/client'}]");
    assert_eq!(
        value(&own, "kubernetes.volumes.empty_dir"),
        json!([{"name": "docker-certs", "mount_path": "/certs/client"}])
    );
    let same_path = with("kubernetes.volumes.secret = [{name = 'mine', mount_path = '/certs/client/'}]");
    assert_eq!(value(&same_path, "kubernetes.volumes.empty_dir"), json!([]));
    for (service, count) in
        [("name = 'mirror.test/docker:28-dind'", 1), ("name = 'd', alias = 'a,Docker'", 1), ("name = 'redis'", 2)]
    {
        let services = value(&with(&format!("kubernetes.services = [{{{service}}}]")), "kubernetes.services");
        assert_eq!(services.as_array().unwrap().len(), count, "{service}");
        assert!(services[0]["alias"].as_str().unwrap().to_lowercase().ends_with("docker"), "{services}");
    }
    let no_tls = value(&with("environment = ['docker_tls_certdir=']"), "environment");
    assert_eq!(no_tls, json!(["DOCKER_HOST=tcp://docker:2375", "docker_tls_certdir="]));
}

#[test]
fn the_cache_is_private_to_the_runner_by_a_path_that_no_token_is_in() {
    let path = |more: &str, runner_id, url| {
        let given = format!("[[runners]]\n[runners.cache]\ntype = 's3'\ns3.BucketName = 'b'\n{more}");
        let (config, _) = Config::new(&Parts { runner_id, url, ..parts(&given) }).unwrap();
        assert_eq!(value(&config, "cache.Shared"), true);
        config.setting("cache.Path").to_owned()
    };
    let private = path("", 7, "https://a.test");
    assert!(private.starts_with("runner/7-") && private != path("", 7, "https://b.test"));
    assert_eq!(path("Path = 'ci/'\nShared = false", 7, "https://a.test"), format!("ci/{private}"));
    assert_eq!(path("Path = 'all'\nShared = true", 7, "https://a.test"), "all");
}

#[test]
fn the_cache_s_credentials_reach_the_agent_and_no_job() {
    let data = |pairs: &[(&str, &str)]| pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let given = "[[runners]]\nenvironment = ['CACHE_S3_SESSION_TOKEN=t', 'CACHE_PATH=mine']\n\
                 cache = {Type = 's3', s3.BucketName = 'b'}";
    let cache = cache::from_secret(&data(&[("accesskey", "a\n"), ("secretkey", "s\r\n")])).unwrap();
    let (config, _) = Config::new(&Parts { cache, ..parts(given) }).unwrap();
    let s3 = json!({"BucketName": "b", "AccessKey": "a", "SecretKey": "s", "SessionToken": "t", "AuthenticationType": "access-key"});
    assert_eq!((value(&config, "cache.s3"), value(&config, "environment")), (s3, json!(["CACHE_PATH=mine"])));

    let gcs = cache::from_secret(&data(&[("gcs-access-id", "a"), ("gcs-private-key", "x\\ny")])).unwrap();
    assert_eq!(gcs["CACHE_GCS_PRIVATE_KEY"], "x\ny");
    assert!(gcs.keys().all(|name| cache::is_variable(name)) && !cache::is_variable("CACHE_COMPRESSION_LEVEL"));
    for (pairs, why) in [(&[("accesskey", "a")], "no secretkey"), (&[("access_key", "a")], "accesskey and secretkey")] {
        assert!(cache::from_secret(&data(pairs)).err().unwrap().to_string().contains(why));
    }
}

#[test]
fn the_empty_values_that_register_writes_replace_no_default() {
    let given = "[[runners]]\nkubernetes = {host = '', image = '', namespace = ''}\n\
                 cache = {Type = 's3', s3 = {BucketName = 'b', AccessKey = '', SecretKey = ''}}";
    let cache = [("CACHE_TYPE".into(), String::new())].into();
    let (config, _) = Config::new(&Parts { cache, ..parts(given) }).unwrap();
    assert_eq!(value(&config, "kubernetes"), json!({"image": "ubuntu:24.04", "namespace": "ci"}));
    assert_eq!((config.setting("cache.Type"), config.setting("cache.s3.AuthenticationType")), ("s3", ""));
    assert!(cache::is_setting("CACHE_TYPE", "gcs") && !cache::is_setting("CACHE_TYPE", "redis"));
}

#[test]
fn jobs_in_another_namespace_need_more_rights() {
    let beyond = |given: &str| config(&format!("[[runners]]\n{given}"), false).unwrap().beyond_role("ci");
    assert_eq!(beyond("kubernetes = {namespace = 'other', host = ''}"), Some("kubernetes.namespace"));
    assert_eq!((beyond(""), beyond("kubernetes = {namespace = 'other', host = 'https://k.test'}")), (None, None));
}
