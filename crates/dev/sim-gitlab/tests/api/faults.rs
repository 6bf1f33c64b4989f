//! Injected faults, the request log and the rate limit.

use std::time::Duration;

use serde_json::json;
use sim_gitlab::{ADMIN_ID, Fault};

use crate::support::{Api, eventually};

const A_MOMENT: Duration = Duration::from_millis(300);

fn on_create() -> Fault {
    Fault::on("POST", "/api/v4/user/runners")
}

fn create(api: &Api) -> impl Future<Output = reqwest::Result<reqwest::Response>> + use<> {
    api.request("POST", "/user/runners?runner_type=instance_type").send()
}

/// Sends a create, and disconnects once it has arrived.
async fn create_and_leave(api: &Api) {
    let call = tokio::spawn(create(api));
    eventually(|| !api.sim.requests().is_empty()).await;
    call.abort();
}

#[tokio::test]
async fn a_canned_reply_commits_nothing_and_runs_out() {
    let api = Api::start().await;
    api.sim.inject(on_create().times(1).reply(429, "Retry later").header("Retry-After", 7));
    let refused = api.create(json!({})).await;
    refused.is(429, json!("Retry later"));
    assert_eq!((refused.header("retry-after"), api.sim.runner_count()), (Some("7"), 0));
    assert_eq!(api.create(json!({})).await.status, 201);
}

#[tokio::test]
async fn a_fault_matches_by_pattern_and_user_until_cleared() {
    let api = Api::start().await;
    api.sim.inject(Fault::on("*", "/api/*/runners/*/managers").for_user(ADMIN_ID).reply(503, ""));
    assert_eq!(api.get("/runners/1").await.status, 404);
    assert_eq!(api.stranger().get("/runners/1/managers").await.status, 404);
    assert_eq!(api.get("/runners/1/managers").await.status, 503);
    assert_eq!(api.get("/runners/2/managers").await.status, 503);
    api.sim.clear_faults();
    assert_eq!(api.get("/runners/1/managers").await.status, 404);
}

#[tokio::test]
async fn a_commit_can_lose_its_reply() {
    let api = Api::start().await;
    api.sim.inject(on_create().times(1).commit_then_reply(502, "<html>Bad Gateway</html>"));
    api.sim.inject(on_create().times(1).commit_then_drop());
    assert_eq!(create(&api).await.unwrap().status(), 502);
    assert!(create(&api).await.is_err());
    assert_eq!(api.sim.runner_count(), 2);
    assert_eq!(api.sim.requests().iter().map(|request| request.status).collect::<Vec<_>>(), [502, 0]);
}

#[tokio::test]
async fn a_hang_commits_only_if_told_to() {
    for (fault, runners) in [(on_create().hang(), 0), (on_create().commit_then_hang(), 1)] {
        let api = Api::start().await;
        api.sim.inject(fault);
        let call = tokio::spawn(create(&api));
        eventually(|| !api.sim.requests().is_empty()).await;
        assert!(tokio::time::timeout(A_MOMENT, call).await.is_err());
        assert_eq!(api.sim.runner_count(), runners);
    }
}

#[tokio::test]
async fn an_accepted_request_commits_after_the_client_has_left() {
    let (delayed, slow) = (Api::start().await, Api::start().await);
    delayed.sim.inject(on_create().delay(A_MOMENT));
    slow.sim.set_latency(A_MOMENT);
    for api in [delayed, slow] {
        create_and_leave(&api).await;
        eventually(|| api.sim.runner_count() == 1).await;
    }
}

#[tokio::test]
async fn a_late_commit_lands_after_its_error() {
    let api = Api::start().await;
    api.sim.inject(on_create().commit_late(Duration::from_secs(1), 504));
    assert_eq!((api.create(json!({})).await.status, api.sim.runner_count()), (504, 0));
    eventually(|| api.sim.runner_count() == 1).await;
}

#[tokio::test]
async fn each_user_has_a_rate_limit_of_their_own() {
    let api = Api::start().await;
    api.sim.set_rate_limit(Some(1));
    let allowed = api.get("/user").await;
    let headers = ["ratelimit-limit", "ratelimit-observed", "ratelimit-remaining"];
    assert_eq!(headers.map(|name| allowed.header(name).unwrap()), ["1", "1", "0"]);
    let refused = api.create(json!({})).await;
    refused.is(429, json!("Retry later\n"));
    assert!((1..=60).contains(&refused.header("retry-after").unwrap().parse().unwrap()));
    assert_eq!((api.stranger().get("/user").await.status, api.sim.runner_count()), (200, 0));
}

#[tokio::test]
async fn waiting_as_told_ends_the_throttling() {
    let api = Api::start().await;
    api.sim.set_rate_limit_per(1, Duration::from_secs(1));
    api.get("/user").await;
    let wait = api.get("/user").await.header("retry-after").map_or(1, |seconds| seconds.parse().unwrap());
    tokio::time::sleep(Duration::from_secs(wait)).await;
    assert_eq!(api.get("/user").await.status, 200);
}
