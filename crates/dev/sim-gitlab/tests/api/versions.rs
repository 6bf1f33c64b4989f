//! What differs between versions. Expected values are listed for 17.1, 18.3 and the newest, in that order.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use sim_gitlab::Role;

use crate::graphql::{ask, runner};
use crate::support::{Api, GROUP, PROJECT, on_each_version};

#[tokio::test]
async fn each_reports_its_release() {
    for (api, release) in on_each_version(["17.1.0-ee", "18.3.0-ee", "19.5.0-ee"]).await {
        for path in ["/version", "/metadata"] {
            assert_eq!(api.get(path).await.body["version"], release);
        }
    }
}

#[tokio::test]
async fn only_the_404_for_a_missing_runner_differs() {
    for (api, message) in on_each_version(["404 Not found", "404 Not found", "404 Runner Not Found"]).await {
        api.get("/runners/9").await.says(404, message);
        api.get("/runners/9/managers").await.says(404, message);
        api.put("/runners/9", json!({"paused": true})).await.says(404, message);
        api.reset(9).await.says(404, message);
        api.delete("/runners/9").await.says(404, message);

        api.get("/runners/9/nothing").await.is(404, json!({"error": "404 Not Found"}));
        let unregister = format!("/runners/managers?token={}&system_id=s_1", api.sim.add_runner(None).token);
        api.delete(&unregister).await.says(404, "404 Runner manager not found Not Found");
    }
}

#[tokio::test]
async fn rest_entities_gain_fields() {
    for (api, (since_18, since_newest)) in on_each_version([(false, false), (true, false), (true, true)]).await {
        api.post("/runners/verify", json!({"token": api.sim.add_runner(Some(PROJECT)).token})).await;
        let has = |entity: &Value, key| entity.get(key).is_some();
        let (details, list) = (api.get("/runners/1").await.body, api.get("/runners/all").await.body);
        for key in ["created_at", "created_by", "job_execution_status"] {
            assert_eq!((has(&details, key), has(&list[0], key)), (since_18, since_18), "{key}");
        }
        assert_eq!(has(&api.get("/runners/1/managers").await.body[0], "job_execution_status"), since_18);
        assert_eq!(has(&details, "token_expires_at"), since_newest);
    }
}

#[tokio::test]
async fn only_the_newest_leaves_projects_out() {
    for (api, shown) in on_each_version([true, true, false]).await {
        api.sim.add_runner(Some(PROJECT));
        assert_eq!(api.get("/runners/1?include_projects=false").await.body.get("projects").is_some(), shown);
        assert_eq!(api.put("/runners/1", json!({"paused": true})).await.body.get("projects").is_some(), shown);
    }
}

#[tokio::test]
async fn only_the_newest_keeps_the_note_from_a_reader() {
    for (api, note) in on_each_version([json!("n"), json!("n"), Value::Null]).await {
        api.create(json!({"runner_type": "group_type", "group_id": 1, "maintenance_note": "n"})).await;
        let reader = api.member(GROUP, Role::Maintainer);
        assert_eq!(reader.get("/runners/1").await.body.get("maintenance_note"), Some(&note));
        assert_eq!(runner(&reader, 1, "maintenanceNote").await, json!({"maintenanceNote": note}));
        api.sim.set_notes_shown(false);
        assert_eq!(api.get("/runners/1").await.body.get("maintenance_note"), None);
    }
}

#[tokio::test]
async fn the_newest_shows_an_instance_runner_to_all_but_its_expiry_to_administrators() {
    for (api, is_newest) in on_each_version([false, false, true]).await {
        api.sim.set_token_lifetime(Some(Duration::from_secs(60)));
        api.sim.add_runner(None);
        assert_eq!(runner(&api.stranger(), 1, "id").await.is_object(), is_newest);
        let shown = runner(&api.member(PROJECT, Role::Maintainer), 1, "tokenExpiresAt").await;
        assert_eq!(shown.get("tokenExpiresAt").map(Value::is_null), Some(is_newest));
    }
}

#[tokio::test]
async fn only_the_newest_takes_an_expiry_on_create() {
    for (api, taken) in on_each_version([false, false, true]).await {
        let created = api.create(json!({"token_expires_at": Utc::now() + TimeDelta::hours(1)})).await;
        assert_eq!((created.status, created.body["token_expires_at"].is_string()), (201, taken));
    }
}

#[tokio::test]
async fn tokens_and_their_short_sha_change_shape() {
    for (api, (is_routable, chars)) in on_each_version([(false, 9), (true, 8), (true, 8)]).await {
        for token in [api.sim.add_runner(None).token, api.sim.reset_token(1)] {
            assert_eq!((token.contains(".01."), token.len() == 25), (is_routable, !is_routable), "{token}");
        }
        let token = api.sim.runner(1).unwrap().token;
        assert_eq!(runner(&api, 1, "shortSha").await["shortSha"], token["glrt-".len()..][..chars]);
    }
}

#[tokio::test]
async fn a_verify_means_something_else_on_each() {
    let expected = [("never_contacted", "NEVER_CONTACTED"), ("online", "OFFLINE"), ("online", "NEVER_CONTACTED")];
    for (api, (rest, graphql)) in on_each_version(expected).await {
        let agent = json!({"token": api.sim.add_runner(None).token, "system_id": "s_1"});
        api.post("/runners/verify", agent.clone()).await;
        assert_eq!(api.get("/runners/1").await.body["status"], rest);
        assert_eq!(api.get("/runners/1/managers").await.body[0]["status"], rest);
        assert_eq!(runner(&api, 1, "status").await["status"], graphql);
        api.post("/jobs/request", agent).await;
        assert_eq!(runner(&api, 1, "status").await["status"], "ONLINE");
    }
}

#[tokio::test]
async fn job_matching_is_an_unknown_argument_on_17_1() {
    let query = r#"{ jobs(statuses: [PENDING], compatibleRunnerId: "gid://gitlab/Ci::Runner/1") { count } }"#;
    let refused = json!({"errors": [{"message": "Field 'jobs' doesn't accept argument 'compatibleRunnerId'"}]});
    let counted = json!({"data": {"jobs": {"count": 1}}});
    for (api, expected) in on_each_version([&refused, &counted, &counted]).await {
        api.sim.add_runner(Some(PROJECT));
        api.sim.add_job(1, &[], Duration::ZERO);
        assert_eq!(&ask(&api, query).await, expected);
        api.sim.set_job_matching(false);
        assert_eq!(ask(&api, query).await, refused);
    }
}

#[tokio::test]
async fn a_runners_projects_cost_one_more_on_17_1() {
    async fn score(api: &Api, owners: &str) -> Value {
        let runner =
            format!(r#"runner(id: "gid://gitlab/Ci::Runner/1") {{ {owners} {{ nodes {{ id name path }} }} }}"#);
        ask(api, &format!("{{ {runner} queryComplexity {{ score limit }} }}")).await["data"]["queryComplexity"].take()
    }
    for (api, projects) in on_each_version([6, 5, 5]).await {
        let user = api.stranger();
        assert_eq!(score(&user, "projects(first: 10)").await, json!({"score": 1 + projects + 3, "limit": 250}));
        assert_eq!(score(&user, "groups(first: 1)").await["score"], 1 + 5 + 3);
    }
}
