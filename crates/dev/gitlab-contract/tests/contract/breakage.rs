//! A GitLab that breaks an assumption fails the run, and the assumption is named.

use std::time::Duration;

use futures::future::join_all;
use gitlab_contract::assumptions;
use serde_json::json;
use sim_gitlab::{Fault, ReplicaReads};

use crate::support::{World, only, printed};

const RUNNER: &str = "/api/v4/runners/*";
const LIST: &str = "/api/v4/projects/*/runners";

#[tokio::test]
async fn one_broken_assumption_fails_a_whole_run_and_no_other_is_blamed() {
    let world = World::new("18.3").await;
    world.sim.set_job_matching(false);
    let report = world.run(&assumptions()).await;
    assert_eq!(report.broken(), ["query-the-jobs-that-a-runner-could-take"], "{}", printed(&report));
    assert_eq!(report.exit_code(), 1);
    world.assert_clean();
}

#[tokio::test]
async fn a_replica_that_lags_too_far_is_found_out_with_few_requests() {
    let mut world = World::new("replicas=60s").await;
    world.max_lag = Duration::from_millis(300);
    world.sim.set_replica_reads(ReplicaReads::Stale);
    let report = world.run(&only(&["write-visible"])).await;
    assert_eq!(report.broken(), ["write-visible"], "{}", printed(&report));
    let reads = world.sim.requests().into_iter().filter(|it| it.method == "GET" && it.path.contains("/runners/"));
    assert!((3..=6).contains(&reads.count()));
    world.assert_clean();
}

#[tokio::test]
async fn each_break_is_named_with_what_was_seen() {
    let get = |path| Fault::on("GET", path);
    let graphql = |body: serde_json::Value| Fault::on("POST", "/api/graphql").reply(200, body);
    let reset = || Fault::on("POST", "/api/v4/runners/*/reset_authentication_token");
    let no_reset = || reset().reply(201, json!({"token": "glrt-unused", "token_expires_at": null}));
    let missing = |body: serde_json::Value| reset().reply(404, body);
    let cases = [
        ("version", get("/api/v4/version").reply(200, json!({"version": "16.11.2-ee"})), "it is 16.11"),
        ("date-header", get("/api/v4/projects/*").times(1).reply(200, "{}").header("date", "noon"), "noon"),
        ("wrong-token", get("/api/v4/user").reply(401, "<html>"), "not from GitLab's API"),
        ("token-expiry", get("/api/v4/personal_access_tokens/self").reply(200, "{}"), "no expires_at"),
        ("unknown-route", get("*-route").reply(404, json!({"message": "404 Not found"})), "404 Not found"),
        ("note-visible", get(RUNNER).reply(200, json!({"maintenance_note": null})), "null as its maintenance_note"),
        ("tag-normalisation", get(RUNNER).reply(200, json!({"tag_list": [" b ,a"]})), " b ,a"),
        ("write-visible", Fault::on("PUT", RUNNER).reply(200, json!({"id": 2})), "as its description"),
        ("clear-settings", Fault::on("PUT", RUNNER).reply(200, json!({"id": 2})), "not empty or null"),
        ("list-order", get(LIST).reply(200, json!([{"id": 4}, {"id": 3}, {"id": 2}])), "[4, 3, 2]"),
        ("list-paging", get(LIST).delay(Duration::ZERO).header("x-next-page", ""), "x-next-page"),
        ("list-created-at", get(LIST).reply(200, json!([{"id": 2, "created_at": "2020-01-01T00:00:00Z"}])), "2020"),
        ("reset-new-token", no_reset(), "403"),
        ("reset-old-token", no_reset(), "200"),
        ("short-sha", no_reset(), "before the reset"),
        ("short-sha", graphql(json!({"data": {"runner": {"shortSha": "????????"}}})), "no part of the token"),
        ("graphql-missing-runner", graphql(json!({"data": {"runner": {}}})), "an object as its data/runner"),
        ("query-every-pending-job", graphql(json!({"errors": [{"message": "too complex"}]})), "too complex"),
        ("delete", Fault::on("DELETE", RUNNER).times(1).reply(204, ""), "200"),
        ("delete", Fault::on("DELETE", RUNNER).times(1).commit_then_reply(200, "{}"), "200"),
        ("missing-runner", missing(json!({"message": "404 No Such Runner"})), "404 No Such Runner"),
        ("missing-runner", missing(json!({"message": "404 Not Found"})), "404 Not Found"),
        ("missing-runner", missing(json!({"error": "404 Not found"})), "error"),
        ("moved-project", Fault::on("PUT", "/api/v4/projects/*").reply(200, "{}"), "200"),
    ];
    let runs = cases.map(|(name, fault, seen)| async move {
        let world = World::new("18.3").await;
        world.sim.inject(fault);
        let report = world.run(&only(&[name])).await;
        let line = report.outcomes[0].to_string();
        assert!(line.starts_with("BROKEN") && line.contains(name), "{line}");
        assert!(line.split_once(" [").unwrap().1.contains(seen), "{line}");
        assert_eq!(report.exit_code(), 1);
        world.assert_clean();
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_token_that_gitlab_echoes_is_not_shown() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("PUT", RUNNER).reply(400, json!({"message": format!("bad\n{}", world.token)})));
    let text = printed(&world.run(&only(&["partial-update"])).await);
    assert!(text.contains("[redacted]") && !text.contains(&world.token), "{text}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (world, elsewhere) = (World::new("18.3").await, World::new("18.3").await);
    let location = format!("{}/api/v4/groups/acme", elsewhere.sim.url());
    world.sim.inject(Fault::on("GET", "*").reply(302, "").header("location", location));
    let report = world.run(&assumptions()).await;
    assert_eq!(report.exit_code(), 2);
    assert!(printed(&report).contains("redirect"), "{}", printed(&report));
    assert_eq!(elsewhere.sim.requests(), []);
}

#[tokio::test]
async fn a_run_that_cannot_make_runners_fails_early() {
    let world = World::new("18.3").await;
    let refusal = json!({"error": "insufficient_granular_scope", "error_description": "needs Runner: Create"});
    world.sim.inject(Fault::on("POST", "/api/v4/user/runners").reply(403, refusal));
    let report = world.run(&assumptions()).await;
    assert_eq!((report.exit_code(), report.errors().len()), (2, 3), "{}", printed(&report));
    assert!(printed(&report).contains("needs Runner: Create"));
    world.assert_clean();
}
