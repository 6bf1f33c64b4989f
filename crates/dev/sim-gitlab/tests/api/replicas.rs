//! Reads, and the lookups inside writes, that go to a lagging replica.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sim_gitlab::ReplicaReads::{Fresh, Stale};

use crate::graphql::runner;
use crate::support::{Api, PROJECT};

/// Long enough for a few requests on a busy machine.
const LAG: Duration = Duration::from_secs(2);

/// A simulator whose replica has runner 1, and serves every read.
async fn with_replicated_runner() -> Api {
    let (api, started) = (Api::on(&format!("replicas={}s", LAG.as_secs())).await, Instant::now());
    api.sim.set_replica_reads(Stale);
    api.sim.add_runner(Some(PROJECT));
    while api.get("/runners/1").await.status != 200 {
        assert!(started.elapsed() < 10 * LAG, "the replica should catch up");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(started.elapsed() >= LAG);
    api
}

#[tokio::test]
async fn about_half_of_the_reads_are_stale_in_the_same_order_every_time() {
    async fn statuses() -> Vec<u16> {
        let api = Api::on("replicas").await;
        api.sim.add_runner(Some(PROJECT));
        let mut statuses = Vec::new();
        for _ in 0..40 {
            statuses.push(api.get("/runners/1").await.status);
        }
        statuses
    }
    let first = statuses().await;
    assert!((12..=28).contains(&first.iter().filter(|status| **status == 404).count()), "{first:?}");
    assert!(first.windows(2).any(|pair| pair == [200, 404]), "{first:?}");
    assert_eq!(statuses().await, first);
}

#[tokio::test]
async fn a_new_runner_is_missing_for_users_but_not_for_its_agent() {
    let api = Api::on("replicas").await;
    api.sim.set_replica_reads(Stale);
    let token = api.create(json!({})).await.body["token"].take();
    assert_eq!((api.get("/projects/1/runners").await.ids(), runner(&api, 1, "id").await), (vec![], Value::Null));
    api.put("/runners/1", json!({"paused": true})).await.says(404, "404 Not found");
    api.reset(1).await.says(404, "404 Not found");
    api.delete("/runners/1").await.says(404, "404 Not found");
    assert_eq!(api.sim.accepts(token.as_str().unwrap()), Some(1));
    assert_eq!(api.post("/runners/verify", json!({"token": token})).await.status, 200);
    api.sim.set_replica_reads(Fresh);
    assert_eq!(api.get("/projects/1/runners").await.ids(), [1]);
}

#[tokio::test]
async fn jobs_lag_and_projects_do_not() {
    let api = Api::on("replicas").await;
    api.sim.add_job(api.sim.add_project("acme/new"), &[], Duration::ZERO);
    for (reads, expected) in [(Stale, vec![]), (Fresh, vec![1])] {
        api.sim.set_replica_reads(reads);
        assert_eq!(api.get("/projects/acme%2Fnew/jobs").await.ids(), expected);
    }
}

#[tokio::test]
async fn a_deleted_runner_can_still_be_read_reset_and_deleted() {
    let api = with_replicated_runner().await;
    api.sim.delete_runner(1);
    assert_eq!(api.get("/runners/1").await.status, 200);
    assert_eq!(api.put("/runners/1", json!({"paused": true})).await.status, 400);
    assert_eq!(api.sim.accepts(api.reset(1).await.body["token"].as_str().unwrap()), None);
    assert_eq!((api.delete("/runners/1").await.status, api.sim.runner_count()), (204, 0));
}

#[tokio::test]
async fn the_short_sha_lags_behind_a_reset_but_a_contact_shows_at_once() {
    let api = with_replicated_runner().await;
    let before = runner(&api, 1, "shortSha").await;
    let token = api.reset(1).await.body["token"].take();
    api.post("/jobs/request", json!({"token": token})).await;
    assert_eq!(runner(&api, 1, "shortSha status").await, json!({"shortSha": before["shortSha"], "status": "ONLINE"}));
    api.sim.set_replica_reads(Fresh);
    assert_ne!(runner(&api, 1, "shortSha").await, before);
}

#[tokio::test]
async fn an_update_writes_only_what_differs_from_the_stale_copy() {
    let api = with_replicated_runner().await;
    let token = api.sim.reset_token(1);
    api.put("/runners/1", json!({"paused": true})).await;
    assert_eq!(api.put("/runners/1", json!({"paused": false, "locked": true})).await.body["paused"], false);
    let stored = api.sim.runner(1).unwrap();
    assert_eq!((stored.paused, stored.locked, stored.token), (true, true, token));
}
