//! Runner tokens: expiry, reset and verify.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Api, PROJECT, eventually};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_token_has_gitlabs_format_and_is_shown_once() {
    let api = Api::start().await;
    let created = api.create(json!({})).await;
    let token = api.sim.runner(1).unwrap().token;
    created.is(201, json!({"id": 1, "token": token, "token_expires_at": null}));
    assert_eq!(token.strip_prefix("glrt-").unwrap().split_once(".01.").unwrap().1.len(), 9);
    assert!(!api.get("/runners/1").await.body.to_string().contains(&token));
}

#[tokio::test]
async fn a_reset_kills_the_old_token_at_once_and_is_no_contact() {
    let api = Api::start().await;
    let old = api.sim.add_runner(Some(PROJECT)).token;
    let new = api.reset(1).await.body;
    assert_eq!((api.sim.accepts(&old), api.sim.accepts(new["token"].as_str().unwrap())), (None, Some(1)));
    let runner = api.sim.runner(1).unwrap();
    assert_eq!((runner.resets, runner.contacted_at), (1, None));
}

#[tokio::test]
async fn expiry_is_fixed_when_a_token_is_issued() {
    let api = Api::start().await;
    api.sim.set_token_lifetime(Some(HOUR));
    let expiry = api.sim.add_runner(None).token_expires_at;
    api.sim.set_token_lifetime(None);
    assert!(expiry.is_some());
    assert_eq!(api.sim.runner(1).unwrap().token_expires_at, expiry);
    assert_eq!(api.reset(1).await.body["token_expires_at"], Value::Null);
}

#[tokio::test]
async fn an_expired_token_can_be_reset_only_by_id() {
    let api = Api::start().await;
    api.sim.set_token_lifetime(Some(Duration::from_millis(20)));
    let token = api.sim.add_runner(None).token;
    eventually(|| api.sim.accepts(&token).is_none()).await;
    for path in ["/runners/verify", "/runners/reset_authentication_token"] {
        api.post(path, json!({"token": token})).await.says(403, "403 Forbidden");
    }
    assert_eq!(api.reset(1).await.status, 201);
}

#[tokio::test]
async fn verify_and_reset_by_token_count_as_contact() {
    let api = Api::start().await.with_token("no user token is needed");
    let token = api.sim.add_runner(None).token;
    for _ in 0..2 {
        assert_eq!(api.post("/runners/verify", json!({"token": token, "system_id": "s_1"})).await.body["id"], 1);
    }
    assert_eq!(api.post("/runners/reset_authentication_token", json!({"token": token})).await.status, 201);
    let reader = api.stranger();
    assert_eq!(reader.get("/runners/1").await.body["status"], "online");
    let managers = reader.get("/runners/1/managers").await.body;
    let names: Vec<_> = managers.as_array().unwrap().iter().map(|manager| &manager["system_id"]).collect();
    assert_eq!(names, ["s_1", "<legacy>"]);
}

#[tokio::test]
async fn only_a_new_server_shows_expiry_in_details() {
    let api = Api::start().await;
    api.sim.set_token_lifetime(Some(HOUR));
    let created = api.create(json!({"runner_type": "instance_type"})).await.body;
    assert_eq!(api.get("/runners/1").await.body.get("token_expires_at"), None);
    api.sim.set_expiry_in_details(true);
    assert_eq!(api.get("/runners/1").await.body["token_expires_at"], created["token_expires_at"]);

    let newest = Api::on("newest").await;
    newest.sim.add_runner(None);
    assert_eq!(newest.stranger().get("/runners/1").await.body.get("token_expires_at"), None);
}

#[tokio::test]
async fn a_chosen_expiry_must_be_within_bounds() {
    let api = Api::on("newest").await;
    api.sim.set_token_lifetime(Some(HOUR));
    for (minutes, status) in [(4, 400), (30, 201), (61, 400)] {
        let expiry = Utc::now() + TimeDelta::minutes(minutes);
        assert_eq!(api.create(json!({"token_expires_at": expiry})).await.status, status, "{minutes} minutes");
    }
    assert_eq!(api.create(json!({"token_rotation_deadline": Utc::now()})).await.status, 400);
}

#[tokio::test]
async fn no_reset_works_after_the_rotation_deadline() {
    let api = Api::start().await;
    let token = api.sim.add_runner(None).token;
    api.sim.edit_runner(1, |runner| runner.token_rotation_deadline = Some(Utc::now() - TimeDelta::seconds(1)));
    let refusal = json!({"error": "Token rotation deadline has passed"});
    api.reset(1).await.is(403, refusal.clone());
    api.post("/runners/reset_authentication_token", json!({"token": token})).await.is(403, refusal);
}
