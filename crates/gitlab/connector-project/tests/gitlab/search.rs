use anyhow::Result;
use chrono::{TimeDelta, Utc};
use connector_group::GroupRunners;
use connector_instance::InstanceRunners;
use connector_project::ProjectRunners;
use gitlab_config::Client;
use longeron::{Connector, Findings, Resource, Search};
use serde_json::{Value, json};
use sim_gitlab::{Fault, GROUP_ID, Owner, PROJECT_ID, Sim};

use crate::support::*;

const OURS: Option<Owner> = Some(Owner::Project(PROJECT_ID));

async fn find<C: Connector>(connector: &C, client: &C::Client, object: &Resource<C::Kind>) -> Result<Findings> {
    connector.find(client, object, &Search::new(connector.placement(&object.parameters), Utc::now())).await
}

fn add_marked(sim: &Sim, owner: Option<Owner>) -> u64 {
    let id = sim.add_runner(owner).id;
    sim.edit_runner(id, |runner| runner.maintenance_note = Some(marker().to_string()));
    id
}

fn only(id: u64) -> Findings {
    Findings::Complete(vec![(id.to_string(), marker())])
}

async fn recovers(connector: impl Connector<Client = Client>, spec: Value) {
    let ((sim, client), object) = (start().await, resource(spec));
    sim.inject(Fault::on("POST", "*").commit_then_drop());
    assert!(connector.create(&client, &object, &marker()).await.is_err());
    assert_eq!(find(&connector, &client, &object).await.unwrap(), only(sim.runners()[0].id));
}

#[tokio::test]
async fn a_runner_whose_reply_was_lost_is_found_in_each_scope() {
    recovers(ProjectRunners::default(), json!({"projectId": PROJECT_ID})).await;
    recovers(GroupRunners::default(), json!({"groupId": GROUP_ID})).await;
    recovers(ProjectRunners::default(), json!({"projectPath": "Acme/App"})).await;
    recovers(GroupRunners::default(), json!({"groupPath": "acme"})).await;
    recovers(InstanceRunners::default(), json!({})).await;
}

#[tokio::test]
async fn every_page_is_read_but_old_and_known_runners_are_not() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    let mut marked = 0;
    for n in 0..250 {
        sim.edit_runner(sim.add_runner(OURS).id, |runner| runner.created_at -= TimeDelta::hours(2));
        if n == 150 {
            marked = add_marked(&sim, OURS);
        }
    }
    sim.add_runner(OURS);
    let mut object = named("");
    object.uid = marker().uid().into();
    for reads in [2, 1] {
        assert_eq!(find(&connector, &client, &object).await.unwrap(), only(marked));
        assert_eq!(take_requests(&sim).iter().filter(|request| request.contains("/runners/")).count(), reads);
    }
}

#[tokio::test]
async fn searches_at_the_same_time_read_each_runner_once() {
    let ((sim, client), connector, object) = (start().await, ProjectRunners::default(), named(""));
    let marked = add_marked(&sim, OURS);
    for _ in 0..19 {
        sim.add_runner(OURS);
    }
    let search = || find(&connector, &client, &object);
    let findings: [_; 3] = tokio::join!(search(), search(), search()).into();
    assert!(findings.into_iter().all(|found| found.unwrap() == only(marked)));
    assert_eq!(take_requests(&sim).iter().filter(|request| request.contains("/runners/")).count(), 20);
}

#[tokio::test]
async fn a_parent_groups_runner_is_not_the_subgroups() {
    let (sim, client) = start().await;
    let subgroup = sim.add_group("acme/sub");
    add_marked(&sim, Some(Owner::Group(GROUP_ID)));
    let id = add_marked(&sim, Some(Owner::Group(subgroup)));
    assert_eq!(
        find(&GroupRunners::default(), &client, &resource(json!({"groupId": subgroup}))).await.unwrap(),
        only(id)
    );
}

#[tokio::test]
async fn only_gitlabs_own_refusal_lets_a_candidate_be_skipped() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    add_marked(&sim, OURS);
    for (status, body, skipped) in [
        (403, r#"{"message":"403 Forbidden - No access granted"}"#, true),
        (404, r#"{"message":"404 Runner Not Found"}"#, true),
        (403, "<h1>Forbidden</h1>", false),
        (404, r#"{"message":"no route"}"#, false),
        (500, "", false),
    ] {
        sim.inject(Fault::on("GET", "/api/v4/runners/*").times(1).reply(status, body));
        assert_eq!(find(&connector, &client, &named("")).await.is_ok(), skipped, "{body}");
    }
    sim.inject(Fault::on("GET", "/api/v4/projects/*").reply(502, ""));
    assert!(find(&connector, &client, &named("")).await.is_err());
}

#[tokio::test]
async fn what_cannot_be_told_is_impossible() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    let narrow = connect(&sim, &maintainer(&sim, NARROW)).await;
    let findings = find(&connector, &narrow, &named("")).await.unwrap();
    assert!(matches!(findings, Findings::Impossible(why) if why.contains("read_api")));

    let mut unmarked = Search::new(connector.placement(&named("").parameters), Utc::now());
    unmarked.marked = false;
    assert_eq!(connector.find(&client, &named(""), &unmarked).await.unwrap(), Findings::Complete(Vec::new()));
    sim.add_runner(OURS);
    assert!(matches!(connector.find(&client, &named(""), &unmarked).await.unwrap(), Findings::Impossible(_)));
}

#[tokio::test]
async fn the_servers_time_at_the_attempt_outweighs_the_clock_of_whoever_sent_it() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    sim.set_clock_offset(TimeDelta::hours(-3));
    client.check().await.unwrap();
    let mut search = Search::new(connector.placement(&named("").parameters), Utc::now() + TimeDelta::hours(1));
    search.server_since = connector.server_time(&client);
    let id = add_marked(&sim, OURS);
    assert_eq!(connector.find(&client, &named(""), &search).await.unwrap(), only(id));
}
