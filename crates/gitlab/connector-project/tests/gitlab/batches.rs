//! Observing many runners at once.

use chrono::{TimeDelta, Utc};
use connector_group::GroupRunners;
use connector_instance::InstanceRunners;
use connector_project::ProjectRunners;
use gitlab_config::Client;
use longeron::{Connector, Observed, Resource};
use serde_json::{Value, json};
use sim_gitlab::{Config, Fault, GROUP_ID, Owner, PROJECT_ID, Profile, Scope, Sim, Version};

use crate::support::*;

/// Objects whose runners were added directly to the simulator, and have been observed once.
async fn observed(sim: &Sim, client: &Client, projects: impl IntoIterator<Item = u64>) -> Vec<ProjectRunner> {
    let mut objects = Vec::new();
    for project in projects {
        let mut object: ProjectRunner = resource(json!({"projectId": project}));
        object.external_name = sim.add_runner(Some(Owner::Project(project))).id.to_string();
        object.state = Some(observe(client, &object).await.state);
        objects.push(object);
    }
    sim.clear_requests();
    objects
}

async fn answers(client: &Client, objects: &[ProjectRunner]) -> usize {
    ProjectRunners::default().observe_many(client, objects).await.unwrap().iter().flatten().count()
}

/// Puts runners through every state that the two APIs word differently.
async fn agrees_with_rest<C: Connector<Client = Client> + Default>(spec: Value) {
    let ((sim, client), connector, mut objects) = (start().await, C::default(), Vec::<Resource<C::Kind>>::new());
    let (other, ago) = (sim.add_project("acme/sub/other"), |hours| Some(Utc::now() - TimeDelta::hours(hours)));
    for contacted_at in [None, ago(0), ago(3), ago(200)] {
        for (paused, polled) in [(false, false), (false, true), (true, true)] {
            objects.push(establish(&connector, &client, spec.clone()).await);
            sim.edit_runner(sim.runner_count() as u64, |it| {
                (it.contacted_at, it.paused, it.polled) = (contacted_at, paused, polled && contacted_at.is_some());
                it.created_at = contacted_at.unwrap_or(it.created_at);
                it.shared_with.extend((paused && it.owner == Some(Owner::Project(PROJECT_ID))).then_some(other));
                (it.maximum_timeout, it.tags) = (polled.then_some(600), vec!["z".into(), "a".into()]);
            });
        }
    }
    sim.reset_token(1);
    let gist = |it: Observed<C::Kind>| json!([it.state, it.diff.to_string(), it.misplaced, it.token_is_current]);
    // Many are read from a list, and two by their IDs.
    for objects in [&objects[..], &objects[..2]] {
        sim.clear_requests();
        let batch = connector.observe_many(&client, objects).await.unwrap();
        assert_eq!((batch.len(), take_requests(&sim)), (objects.len(), vec!["POST /api/graphql".to_owned()]));
        for (object, answer) in objects.iter().zip(batch) {
            assert_eq!(answer.map(gist), connector.observe(&client, object).await.unwrap().map(gist));
        }
    }
}

#[tokio::test]
async fn a_batch_says_what_rest_says_in_every_scope() {
    agrees_with_rest::<ProjectRunners>(json!({"projectId": PROJECT_ID, "tagList": ["a"]})).await;
    agrees_with_rest::<GroupRunners>(json!({"groupId": GROUP_ID, "maintenanceNote": "ours"})).await;
    agrees_with_rest::<InstanceRunners>(json!({"description": "d"})).await;
}

#[tokio::test]
async fn requests_are_as_full_as_a_users_limit_allows_on_every_version() {
    for version in [Version::V17_1, Version::V18_3, Version::Newest] {
        let profile = Profile { version, ..Profile::default() };
        requests_are_full(Sim::start_with(Config { profile, ..Config::default() }).await.unwrap()).await;
    }
}

async fn requests_are_full(sim: Sim) {
    let user = sim.add_user("platform");
    sim.grant(user, Owner::Group(GROUP_ID), sim_gitlab::Role::Maintainer);
    let client = connect(&sim, &sim.add_token(user, &[Scope::Api])).await;
    let projects: Vec<_> = (0..24).map(|n| sim.add_project(format!("acme/p{n}"))).collect();
    for (owners, requests) in [(projects.clone(), 2), (projects[..10].repeat(3), 2), (vec![PROJECT_ID; 150], 2)] {
        let objects = observed(&sim, &client, owners).await;
        assert_eq!((answers(&client, &objects).await, sim.requests().len()), (objects.len(), requests));
    }
}

#[tokio::test]
async fn a_null_is_no_answer_and_a_moved_project_hides_nothing() {
    let (sim, client) = start().await;
    let objects = observed(&sim, &client, [PROJECT_ID; 4]).await;
    sim.delete_runner(2);
    sim.move_project(PROJECT_ID, "acme/moved");
    let batch = ProjectRunners::default().observe_many(&client, &objects).await.unwrap();
    assert_eq!(batch.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, true, true]);
}

#[tokio::test]
async fn a_query_is_asked_again_in_halves_and_only_a_refusal_is_remembered() {
    let errors = json!([{"message": "no"}]);
    for (reply, next_time) in [(json!({"errors": errors}), 2), (json!({"data": {}, "errors": errors}), 1)] {
        let (sim, client) = start().await;
        let objects = observed(&sim, &client, (0..4).map(|n| sim.add_project(format!("acme/p{n}")))).await;
        sim.inject(Fault::on("POST", "/api/graphql").times(1).reply(200, reply));
        assert_eq!((answers(&client, &objects).await, take_requests(&sim).len()), (4, 3));
        assert_eq!((answers(&client, &objects).await, take_requests(&sim).len()), (4, next_time));
    }
}

#[tokio::test]
async fn a_server_that_cannot_answer_is_not_asked_at_every_poll() {
    for (status, body) in [(404, json!({})), (401, json!({})), (200, json!({"errors": [{"message": "no such field"}]}))]
    {
        let (sim, client) = start().await;
        let objects = observed(&sim, &client, [PROJECT_ID; 4]).await;
        sim.inject(Fault::on("POST", "/api/graphql").reply(status, body));
        assert_eq!([answers(&client, &objects).await, answers(&client, &objects).await], [0, 0]);
        assert_eq!(sim.requests().len(), 1);
    }
}

#[tokio::test]
async fn one_runner_that_always_fails_leaves_batching_on() {
    let (sim, client) = start().await;
    let objects = observed(&sim, &client, [PROJECT_ID; 2]).await;
    sim.inject(
        Fault::on("POST", "/api/graphql").times(2).reply(200, json!({"data": {}, "errors": [{"message": "no"}]})),
    );
    assert_eq!([answers(&client, &objects).await, answers(&client, &objects).await], [1, 2]);
}
