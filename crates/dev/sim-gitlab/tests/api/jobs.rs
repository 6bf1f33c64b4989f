use std::time::Duration;

use serde_json::{Value, json};
use sim_gitlab::{GROUP_ID, JobState, Owner, PROJECT_ID, Role};

use crate::support::{Api, send};

#[tokio::test]
async fn a_job_outlives_its_runner_s_token_and_keeps_its_manager_busy() {
    let api = Api::start().await;
    let runner = api.sim.add_runner(Some(Owner::Project(PROJECT_ID)));
    api.sim.add_job(PROJECT_ID, &["gpu"], Duration::ZERO);
    let id = api.sim.add_job(PROJECT_ID, &[], Duration::ZERO);
    let as_agent = async |method, path: &str, body: Value| send(api.anonymous(method, path).json(&body)).await;
    let agent = json!({"token": runner.token, "system_id": "r_a"});
    let job = as_agent("POST", "/jobs/request", agent.clone()).await.body;
    assert_eq!((&job["id"], as_agent("POST", "/jobs/request", agent.clone()).await.status), (&json!(id), 204));
    assert_eq!(api.get(&format!("/runners/{}/managers", runner.id)).await.body[0]["job_execution_status"], "active");

    let renewed = json!({"token": api.sim.reset_token(runner.id), "system_id": "r_a"});
    assert_eq!(as_agent("POST", "/jobs/request", agent.clone()).await.status, 403);
    as_agent("PUT", &format!("/jobs/{id}"), json!({"token": job["token"], "state": "success"})).await;
    assert_eq!(api.sim.jobs()[1].state, JobState::Success);
    for (body, status) in [(agent, 403), (renewed.clone(), 204), (renewed, 404)] {
        assert_eq!(as_agent("DELETE", "/runners/managers", body).await.status, status);
    }
}

#[tokio::test]
async fn denied_access_to_the_queue_looks_like_an_empty_one() {
    let api = Api::start().await;
    let runner = api.sim.add_runner(Some(Owner::Group(GROUP_ID)));
    api.sim.add_job(PROJECT_ID, &[], Duration::ZERO);
    let id = format!("\"gid://gitlab/Ci::Runner/{}\"", runner.id);
    let query = format!(
        "{{ runner(id: {id}) {{ userPermissions {{ updateRunner }} }} \
         jobs(statuses: [PENDING], compatibleRunnerId: {id}) {{ count }} }}"
    );
    for (role, count) in [(Role::Owner, 1), (Role::Maintainer, 0)] {
        let member = api.member(Owner::Group(GROUP_ID), role);
        let answer =
            send(member.anonymous("POST", "/../graphql").bearer_auth(&member.token).json(&json!({"query": query})))
                .await;
        let runner = json!({"userPermissions": {"updateRunner": count == 1}});
        answer.is(200, json!({"data": {"runner": runner, "jobs": {"count": count}}}));
    }
}

#[tokio::test]
async fn a_log_has_no_gaps_and_a_canceled_job_is_told_so() {
    let api = Api::start().await;
    let (runner, id) = (api.sim.add_runner(None), api.sim.add_job(PROJECT_ID, &[], Duration::ZERO));
    let job = send(api.anonymous("POST", "/jobs/request").json(&json!({"token": runner.token}))).await.body;
    let append = async |range: &str, text: &'static str| {
        let request = api.anonymous("PATCH", &format!("/jobs/{id}/trace")).header("content-range", range);
        request.header("job-token", job["token"].as_str().unwrap()).body(text).send().await.unwrap()
    };
    for (range, text, status) in [("0-1", "ab", 202), ("1-2", "bc", 202), ("4-4", "e", 416)] {
        assert_eq!(append(range, text).await.status(), status, "{range}");
    }
    assert_eq!(api.sim.job_log(id), "abc");
    api.sim.cancel_job(id);
    assert_eq!(append("3-3", "d").await.headers()["job-status"], "canceled");
}
