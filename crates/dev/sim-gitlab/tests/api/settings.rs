//! Parameters, validation and normalisation.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Api, PROJECT, send};

#[tokio::test]
async fn a_new_runner_has_gitlabs_defaults() {
    let api = Api::on("newest").await;
    assert_eq!(api.create(json!({"unknown": 1})).await.status, 201);
    let details = api.get("/runners/1").await.body;
    let expected = json!({
        "paused": false, "locked": false, "run_untagged": true, "tag_list": [], "access_level": "not_protected",
        "description": null, "maximum_timeout": null, "online": null, "status": "never_contacted", "groups": [],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(details.get(key), Some(value), "{key}");
    }
    assert_eq!(details["projects"][0]["path_with_namespace"], "acme/app");
    assert_eq!(api.get("/runners/1?include_projects=false").await.body.get("projects"), None);
}

#[tokio::test]
async fn tags_are_cleaned_up() {
    let api = Api::start().await;
    api.sim.add_runner(None);
    let cases = [
        (json!([" a ,b", "", "a", "c d"]), json!(["a", "b", "c d"])),
        (json!("Linux, linux"), json!(["Linux", "linux"])),
        (json!(["\"a\"", "'b'", "it's", "\""]), json!(["a", "b", "it's", "\""])),
        (json!(["\"a,b\"", "c"]), json!(["a, b", "c"])),
        (json!([]), json!([])),
        (json!(""), json!([])),
        (Value::Null, json!([])),
    ];
    for (sent, kept) in cases {
        api.sim.edit_runner(1, |runner| runner.tags = vec!["old".into()]);
        assert_eq!(api.put("/runners/1", json!({"tag_list": sent})).await.body["tag_list"], kept, "{sent}");
    }
}

#[tokio::test]
async fn a_read_does_not_keep_the_order_of_tags() {
    let api = Api::start().await;
    api.create(json!({"tag_list": ["a", "b", "c"]})).await;
    assert_eq!(api.get("/runners/1").await.body["tag_list"], json!(["c", "b", "a"]));
}

#[tokio::test]
async fn create_drops_blank_text_but_update_keeps_it() {
    let api = Api::start().await;
    api.create(json!({"description": "  ", "maintenance_note": " note "})).await;
    let details = api.get("/runners/1").await.body;
    assert_eq!((&details["description"], &details["maintenance_note"]), (&Value::Null, &json!(" note ")));
    assert_eq!(api.put("/runners/1", json!({"description": "  "})).await.body["description"], "  ");
}

#[tokio::test]
async fn ill_typed_parameters_are_named() {
    let api = Api::start().await;
    let cases = [
        (json!({}), "runner_type is missing"),
        (json!({"runner_type": "shared"}), "runner_type does not have a valid value"),
        (json!({"runner_type": null}), "runner_type does not have a valid value"),
        (json!({"runner_type": "group_type"}), "group_id is missing"),
        (json!({"runner_type": "project_type", "project_id": "acme/app"}), "project_id is invalid"),
        (json!({"runner_type": "instance_type", "paused": "maybe"}), "paused is invalid"),
    ];
    for (body, error) in cases {
        api.post("/user/runners", body).await.is(400, json!({"error": error}));
    }
    api.get("/runners/seven").await.is(400, json!({"error": "id is invalid"}));
    assert_eq!(
        send(api.request("POST", "/user/runners").header("content-type", "application/json").body("{")).await.status,
        400
    );
    assert_eq!(api.sim.runner_count(), 0);
}

#[tokio::test]
async fn create_explains_itself_in_a_string_and_update_in_an_object() {
    let api = Api::start().await;
    let reason = "needs to be at least 10 minutes";
    api.create(json!({"maximum_timeout": 0})).await.says(400, &format!("400 Bad request - Maximum timeout {reason}"));
    api.create(json!({"project_id": 99})).await.says(400, "400 Bad request - Missing/invalid project");
    api.create(json!({"maximum_timeout": 600})).await;
    let refused = api.put("/runners/1", json!({"maximum_timeout": 599, "paused": true})).await;
    refused.is(400, json!({"message": {"maximum_timeout": [reason]}}));
    assert!(!api.sim.runner(1).unwrap().paused, "a refused update changes nothing");
}

#[tokio::test]
async fn validation_judges_the_merged_state() {
    let api = Api::start().await;
    api.create(json!({"tag_list": "a", "run_untagged": false})).await;
    assert!(api.put("/runners/1", json!({"tag_list": []})).await.body["message"]["tags_list"].is_array());
    assert_eq!(api.put("/runners/1", json!({"tag_list": [], "run_untagged": true})).await.status, 200);
}

#[tokio::test]
async fn text_is_limited_in_characters_and_tags_only_when_they_change() {
    let api = Api::start().await;
    let tags: Vec<String> = (0..51).map(|n| n.to_string()).collect();
    assert_eq!(api.create(json!({"maintenance_note": "é".repeat(1024), "tag_list": tags[..50]})).await.status, 201);
    assert_eq!(api.create(json!({"description": "e".repeat(1025)})).await.status, 400);
    assert_eq!(api.put("/runners/1", json!({"tag_list": tags})).await.status, 400);
    api.sim.edit_runner(1, |runner| runner.tags = tags);
    assert_eq!(api.put("/runners/1", json!({"paused": true})).await.status, 200);
}

#[tokio::test]
async fn update_needs_a_setting_and_leaves_the_others_alone() {
    let api = Api::on("newest").await;
    api.create(json!({"description": "kept", "maximum_timeout": 900, "paused": true})).await;
    assert_eq!(api.put("/runners/1", json!({"runner_type": "group_type"})).await.status, 400);
    assert_eq!(api.put("/runners/1", json!({"active": true, "paused": false})).await.status, 400);
    let reply = api.put("/runners/1", json!({"maximum_timeout": null, "paused": null})).await.body;
    assert_eq!(reply.get("projects"), None);
    let runner = api.sim.runner(1).unwrap();
    assert_eq!((runner.description.as_deref(), runner.maximum_timeout, runner.paused), (Some("kept"), None, false));
}

#[tokio::test]
async fn forms_multipart_forms_and_queries_work_like_json() {
    let api = Api::start().await;
    let form = "runner_type=instance_type&tag_list%5B%5D=a&tag_list%5B%5D=b+c";
    let part = |name, value| format!("--X\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
    let parts = [part("runner_type", "instance_type"), part("tag_list[]", "a"), part("tag_list[]", "b c")].concat();
    let post = |content_type| api.request("POST", "/user/runners").header("content-type", content_type);
    send(post("application/x-www-form-urlencoded").body(form)).await;
    send(post("multipart/form-data; boundary=X").body(parts + "--X--\r\n")).await;
    send(api.request("POST", &format!("/user/runners?{form}"))).await;
    assert_eq!(api.sim.runners().into_iter().map(|runner| runner.tags).collect::<Vec<_>>(), [["a", "b c"]; 3]);
}

#[tokio::test]
async fn only_recent_runners_count_towards_the_limit() {
    let api = Api::start().await;
    api.sim.set_runner_limit(1);
    api.sim.add_runner(Some(PROJECT));
    let reason = "400 Bad request - Maximum number of ci registered project runners (1) exceeded";
    api.create(json!({})).await.says(400, reason);
    api.sim.edit_runner(1, |runner| runner.created_at = Utc::now() - TimeDelta::days(8));
    assert_eq!(api.create(json!({})).await.status, 201);
}

#[tokio::test]
async fn delete_honours_its_precondition_and_works_once() {
    let api = Api::on("newest").await;
    api.sim.add_runner(None);
    let stale = api.request("DELETE", "/runners/1").header("if-unmodified-since", "Wed, 01 Jan 2020 00:00:00 GMT");
    assert_eq!(send(stale).await.status, 412);
    api.delete("/runners/1").await.is(204, json!(""));
    api.delete("/runners/1").await.says(404, "404 Runner Not Found");
}
