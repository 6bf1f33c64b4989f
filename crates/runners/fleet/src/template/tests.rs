use super::*;
use crate::pod::{RUNNER, mount, unprivileged};

fn default() -> Value {
    let runner = json!({
        "name": RUNNER,
        "image": "ours",
        "args": ["run"],
        "env": [{"name": "http_proxy", "valueFrom": {}}, {"name": "B", "value": "b"}],
        "volumeMounts": [mount("config", "/etc/agent"), mount("work", "/work")],
        "securityContext": unprivileged(999),
        "lifecycle": {"preStop": {}},
    });
    let daemon =
        json!({"name": "docker", "securityContext": {"privileged": true}, "volumeMounts": [mount("work", "/work")]});
    let volumes = json!([{"name": "config", "secret": {"secretName": "s"}}, {"name": "work", "emptyDir": {}}]);
    json!({"containers": [runner], "initContainers": [daemon], "volumes": volumes})
}

fn rendered(template: Value) -> Value {
    render(default(), template.as_object().unwrap(), true)
}

fn runner_with(field: &str, value: Value) -> Value {
    rendered(json!({"containers": [{"name": RUNNER, field: value}]}))["containers"][0].take()
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().filter_map(|it| it["name"].as_str()).collect()
}

#[test]
fn the_template_wins_and_the_rest_of_the_defaults_stay() {
    let runner = json!({"name": "Runner", "image": "theirs", "securityContext": {}});
    let spec = rendered(json!({"containers": [{"name": "sidecar"}, runner], "restartPolicy": "Always"}));
    let mut expected = default();
    (expected["containers"][0]["image"], expected["containers"][0]["securityContext"]) = (json!("theirs"), json!({}));
    expected["containers"].as_array_mut().unwrap().push(json!({"name": "sidecar"}));
    expected["restartPolicy"] = json!("Never");
    assert_eq!(spec, expected);
}

#[test]
fn a_variable_replaces_ours_in_any_letter_case() {
    let given = json!([{"name": "HTTP_PROXY", "value": "a"}, {"name": "Http_Proxy", "value": "a"}]);
    assert_eq!(names(&runner_with("env", given)["env"]), ["HTTP_PROXY", "B", "Http_Proxy"]);
}

#[test]
fn an_empty_key_or_another_hook_takes_nothing_away() {
    for field in ["env", "volumeMounts", "args"] {
        assert_eq!(runner_with(field, Value::Null), default()["containers"][0], "{field}");
    }
    assert_eq!(rendered(json!({"volumes": null}))["volumes"], default()["volumes"]);
    assert_eq!(
        runner_with("lifecycle", json!({"postStart": {}}))["lifecycle"],
        json!({"preStop": {}, "postStart": {}})
    );
}

#[test]
fn the_pod_s_user_replaces_the_default_container_s_but_the_daemon_stays_root() {
    let spec = rendered(json!({"securityContext": {"runAsUser": 1500, "fsGroup": 1500}}));
    let own = &spec["containers"][0]["securityContext"];
    assert!(own["runAsUser"].is_null() && own["runAsNonRoot"] == true && own["allowPrivilegeEscalation"] == false);
    assert_eq!(spec["initContainers"][0]["securityContext"], json!({"privileged": true, "runAsUser": 0}));
    let as_root = rendered(json!({"securityContext": {"runAsUser": 0}}));
    assert!(as_root["containers"][0]["securityContext"]["runAsNonRoot"].is_null());
}

#[test]
fn a_default_container_is_found_in_either_list() {
    let spec = rendered(json!({"containers": [{"name": "docker", "image": "theirs"}]}));
    assert_eq!((names(&spec["containers"]), &spec["initContainers"][0]["image"]), (vec![RUNNER], &json!("theirs")));
}

#[test]
fn a_mount_at_our_path_replaces_ours_in_every_container_that_shares_it() {
    let runner = json!({"name": RUNNER, "volumeMounts": [mount("fast", "/work/")]});
    let spec = rendered(json!({"containers": [runner], "volumes": [{"name": "fast"}]}));
    assert_eq!(names(&spec["containers"][0]["volumeMounts"]), ["config", "fast"]);
    assert_eq!(names(&spec["initContainers"][0]["volumeMounts"]), ["fast"]);
    assert_eq!(names(&spec["volumes"]), ["config", "fast"]);
}

#[test]
fn the_agent_s_own_files_stay_or_the_template_is_refused() {
    for (path, is_allowed) in [("/etc/mine", true), ("/etc/agent", false)] {
        let runner = json!({"name": RUNNER, "volumeMounts": [mount("config", path)]});
        let spec = rendered(json!({"containers": [runner], "volumes": [{"name": "config", "configMap": {}}]}));
        assert_eq!(check_secret_mounts(&default(), &spec).is_ok(), is_allowed, "{path}");
        if is_allowed {
            assert_eq!(names(&spec["containers"][0]["volumeMounts"]), ["longeron-config", "work", "config"]);
            assert_eq!(names(&spec["volumes"]), ["longeron-config", "work", "config"]);
        }
    }
}

#[test]
fn a_copy_has_its_own_secret() {
    let spec = |secret| json!({"containers": [{"image": "a-0:1"}], "volumes": [{"secret": {"secretName": secret}}]});
    assert_eq!(copy(spec("a-0"), "a-0", "a-1"), spec("a-1"));
}

#[test]
fn nonsense_is_passed_on() {
    assert_eq!(rendered(json!({"containers": 7}))["containers"], 7);
    assert_eq!(rendered(json!({"containers": ["x", {"name": RUNNER, "env": [[]]}]}))["containers"][1], "x");
}

#[test]
fn fuzz_any_template_is_merged() {
    let runner =
        json!({"name": RUNNER, "env": [{"name": "B"}], "volumeMounts": [mount("a", "/work")], "lifecycle": {}});
    let seed = json!({"containers": [runner], "volumes": [{"name": "config"}], "securityContext": {"runAsUser": 0}});
    fuzz::text(&[&seed.to_string()], |text| {
        let Ok(template) = serde_json::from_str(text) else { return };
        let spec = render(default(), &template, true);
        _ = check_secret_mounts(&default(), &spec);
        assert_eq!(spec["restartPolicy"], "Never");
    });
}
