//! The text form of a profile, and the ways of installing GitLab that it names.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use sim_gitlab::{ADMIN_ID, Config, Profile, Role, Scope, Sim, Version};

use crate::support::{Api, PROJECT};

#[test]
fn words_come_in_any_order_and_case() {
    let parse = |text: &str| text.parse::<Profile>().unwrap();
    let replica_lag = Some(Duration::from_secs(3));
    let expected = Profile { version: Version::V17_1, replica_lag, fine_grained: false, sub_path: true };
    assert_eq!(parse(" Sub-Path, replicas = 3s ,17.1,"), expected);
    assert_eq!(parse("replicas").replica_lag, Some(Duration::from_secs(60)));
    assert_eq!(parse("fine-grained").version, Version::Newest);
    assert_eq!((parse(""), parse("18.3")), (Profile::default(), Profile::default()));
}

#[test]
fn a_profile_reads_back_from_its_text() {
    let brief = Profile { replica_lag: Some(Duration::from_millis(250)), ..Profile::default() };
    for profile in Profile::each().into_iter().chain([brief]) {
        assert_eq!(profile.to_string().parse::<Profile>().unwrap(), profile);
    }
}

#[test]
fn bad_text_is_explained() {
    for (text, complaint) in [
        ("16.0", "17.1, 18.3, newest, replicas"),
        ("sub-path=/x", "not a profile"),
        ("17.1,newest", "one version"),
        ("18.3,fine-grained", "18.3 has no fine-grained tokens"),
        ("replicas=soon", "a number and a unit"),
        ("replicas=-1s", "cannot read the lag"),
    ] {
        let error = text.parse::<Profile>().unwrap_err().to_string();
        assert!(error.contains(complaint), "{text}: {error}");
    }
}

#[tokio::test]
async fn each_profile_starts_and_an_impossible_one_does_not() {
    for profile in Profile::each() {
        let api = Api::on(&profile.to_string()).await;
        assert_eq!((api.create(json!({})).await.status, api.sim.url().ends_with("/gitlab")), (201, profile.sub_path));
        assert_eq!(api.sim.profile(), profile);
    }
    let profile = Profile { fine_grained: true, ..Profile::default() };
    assert!(Sim::start_with(Config { profile, ..Config::default() }).await.is_err());
}

#[tokio::test]
async fn on_a_sub_path_manage_runner_opens_nothing_for_a_classic_token() {
    for (profile, expected) in
        [("18.3", 200), ("sub-path", 403), ("newest,sub-path", 403), ("fine-grained,sub-path", 200)]
    {
        let api = Api::on(profile).await;
        let narrow = api.with_token(api.sim.add_token(ADMIN_ID, &[Scope::CreateRunner, Scope::ManageRunner]));
        assert_eq!(narrow.create(json!({})).await.status, 201);
        assert_eq!(narrow.put("/runners/1", json!({"paused": true})).await.status, expected, "{profile}");
    }
}

#[tokio::test]
async fn fine_grained_tokens_get_one_404_for_all_that_is_missing_or_hidden() {
    let admin = Api::on("fine-grained").await;
    admin.sim.add_runner(Some(PROJECT));
    admin.get("/runners/2").await.says(404, "404 Not Found");
    admin.create(json!({"project_id": 2})).await.says(404, "404 Not Found");
    for path in ["/runners/1", "/projects/1", "/projects/2", "/groups/1/runners"] {
        admin.stranger().get(path).await.says(404, "404 Not Found");
    }
    admin.member(PROJECT, Role::Developer).get("/runners/1").await.says(403, "403 Forbidden - No access granted");
}

#[tokio::test]
async fn a_fine_grained_token_is_told_which_permission_it_lacks() {
    let admin = Api::on("fine-grained").await;
    admin.sim.add_runner(Some(PROJECT));
    let refused = admin.with_token(admin.sim.add_token(ADMIN_ID, &[Scope::ReadApi])).reset(1).await;
    assert_eq!((refused.status, &refused.body["error"]), (403, &json!("insufficient_granular_scope")));
    assert!(refused.body["error_description"].as_str().unwrap().contains("[Runner: Update]"));
}

#[tokio::test]
async fn the_clock_offset_moves_the_date_header_and_every_stored_time() {
    let api = Api::start().await;
    api.sim.set_clock_offset(TimeDelta::hours(-3));
    api.sim.set_token_lifetime(Some(Duration::from_secs(3600)));
    api.sim.set_rate_limit(Some(100));
    let created = api.create(json!({})).await;
    let details = api.get("/runners/1").await;
    let hours_ago = |time: DateTime<Utc>| ((Utc::now() - time).as_seconds_f64() / 3600.0).round() as i64;
    let times = [
        DateTime::parse_from_rfc2822(details.header("date").unwrap()).unwrap().to_utc(),
        DateTime::from_timestamp(details.header("ratelimit-reset").unwrap().parse().unwrap(), 0).unwrap(),
        details.body["created_at"].as_str().unwrap().parse().unwrap(),
        created.body["token_expires_at"].as_str().unwrap().parse().unwrap(),
    ];
    assert_eq!(times.map(hours_ago), [3, 3, 3, 2]);
    let token = created.body["token"].as_str().unwrap();
    assert_eq!(api.sim.accepts(token), Some(1));
    api.sim.set_clock_offset(TimeDelta::zero());
    assert_eq!(api.sim.accepts(token), None);
}
