use std::time::Duration;

use chrono::{TimeDelta, Utc};
use connector_group::GroupRunners;
use connector_instance::InstanceRunners;
use connector_project::ProjectRunners;
use gitlab_config::Client;
use longeron::{ConnectionDetails, Connector, ErrorClass};
use serde_json::{Value, from_value, json};
use sim_gitlab::{AccessLevel, Fault, GROUP_ID, PROJECT_ID};

use crate::support::*;

async fn lives_and_dies(connector: impl Connector<Client = Client>, mut spec: Value) {
    let (sim, client) = start().await;
    let settings = json!({
        "description": "a&b=c \"é\"", "maintenanceNote": "note\n", "paused": true, "locked": true,
        "runUntagged": false, "tagList": [" b, a", "'a'", "B", ""], "accessLevel": "ref_protected",
        "maximumTimeout": 600,
    });
    spec.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let object = establish(&connector, &client, spec).await;
    let made = sim.runners().remove(0);
    let path = format!("/api/v4/runners/{}", made.id);
    let mut requests = take_requests(&sim);
    requests[1..].sort();
    assert_eq!(requests, ["POST /api/v4/user/runners".into(), format!("GET {path}"), format!("PUT {path}")]);
    assert_eq!(made.maintenance_note.as_deref(), Some("note\n"));
    let keys = ConnectionDetails::new().with("url", sim.url()).with("runner-registration-token", "");
    assert_eq!(object.published, keys.with("token", made.token.clone()).with("runner-token", made.token));

    sim.edit_runner(made.id, |it| {
        (it.description, it.maintenance_note, it.maximum_timeout, it.tags) = (None, None, None, Vec::new());
        (it.paused, it.locked, it.run_untagged, it.access_level) = (false, false, true, AccessLevel::NotProtected);
    });
    let diff = connector.observe(&client, &object).await.unwrap().unwrap().diff;
    assert!(settings.as_object().unwrap().keys().all(|field| diff.contains(field)), "{diff}");
    connector.update(&client, &object, &diff).await.unwrap();
    let repaired = connector.observe(&client, &object).await.unwrap().unwrap();
    assert!(repaired.diff.is_empty(), "{}", repaired.diff);
    assert_eq!((repaired.marker, repaired.token_is_current), (None, Some(true)));

    let issued = connector.reissue(&client, &object).await.unwrap();
    assert_eq!(sim.accepts(str::from_utf8(issued.details.get("runner-token").unwrap()).unwrap()), Some(made.id));
    assert_eq!(connector.observe(&client, &object).await.unwrap().unwrap().token_is_current, Some(false));

    for _ in 0..2 {
        connector.delete(&client, &object).await.unwrap();
    }
    assert!(connector.observe(&client, &object).await.unwrap().is_none());
}

#[tokio::test]
async fn a_runner_of_each_scope_is_created_repaired_rotated_and_deleted() {
    lives_and_dies(ProjectRunners::default(), json!({"projectId": PROJECT_ID})).await;
    lives_and_dies(GroupRunners::default(), json!({"groupId": GROUP_ID})).await;
    lives_and_dies(InstanceRunners::default(), json!({})).await;
}

#[tokio::test]
async fn empty_values_clear_and_stay_cleared() {
    let ((sim, client), connector) = (start().await, InstanceRunners::default());
    let empty = json!({"description": "", "maintenanceNote": " ", "tagList": [], "maximumTimeout": 0});
    establish(&connector, &client, empty.clone()).await;
    let full = json!({"description": "d", "maintenanceNote": "n", "tagList": ["a"], "maximumTimeout": 900});
    let mut object = establish(&connector, &client, full).await;

    object.parameters = from_value(empty).unwrap();
    let diff = connector.observe(&client, &object).await.unwrap().unwrap().diff;
    connector.update(&client, &object, &diff).await.unwrap();
    assert!(connector.observe(&client, &object).await.unwrap().unwrap().diff.is_empty());
    let runner = sim.runners().remove(1);
    assert_eq!((runner.maximum_timeout, runner.tags.len()), (None, 0));
}

#[tokio::test]
async fn the_longest_note_follows_the_marker_at_no_extra_cost() {
    let ((sim, client), note) = (start().await, "é".repeat(1024));
    establish(&InstanceRunners::default(), &client, json!({"maintenanceNote": note})).await;
    assert_eq!((sim.runners().remove(0).maintenance_note, sim.requests().len()), (Some(note), 3));
}

#[tokio::test]
async fn unmarking_keeps_a_note_that_the_spec_leaves_alone() {
    let ((sim, client), connector) = (start().await, InstanceRunners::default());
    let mut object = establish(&connector, &client, json!({})).await;
    let id = sim.runners()[0].id;
    for observed_first in [true, false] {
        sim.edit_runner(id, |runner| runner.maintenance_note = Some(format!("theirs\n{}", marker())));
        let observed = connector.observe(&client, &object).await.unwrap().unwrap();
        object.state = observed_first.then_some(observed.state);
        connector.unmark(&client, &object).await.unwrap();
        assert_eq!(sim.runner(id).unwrap().maintenance_note.as_deref(), Some("theirs"));
    }
}

#[tokio::test]
async fn a_runner_that_could_take_no_job_is_not_sent() {
    let (sim, client) = start().await;
    let object = resource(json!({"runUntagged": false}));
    let error = InstanceRunners::default().create(&client, &object, &marker()).await.err().unwrap();
    assert_eq!((ErrorClass::of(&error), sim.requests().len()), (ErrorClass::Invalid, 0));
    assert!(error.to_string().contains("tagList"));
}

#[tokio::test]
async fn a_secret_with_only_the_token_gains_the_other_keys() {
    let ((_sim, client), connector) = (start().await, ProjectRunners::default());
    let mut object = establish(&connector, &client, json!({"projectId": PROJECT_ID})).await;
    let complete = object.published.clone();
    object.published = ConnectionDetails::new().with("token", complete.get("token").unwrap());
    assert_eq!(observe(&client, &object).await.details.merged(&object.published), complete);
}

#[tokio::test]
async fn expiry_is_exact_unless_the_clocks_clearly_differ() {
    let ((sim, client), connector) = (start().await, ProjectRunners::default());
    sim.set_token_lifetime(Some(Duration::from_secs(3)));
    let created = connector.create(&client, &named(""), &marker()).await.unwrap();
    assert_eq!(created.token_expires_at, sim.runners()[0].token_expires_at);

    let (before, ahead) = (Utc::now(), Utc::now() + TimeDelta::hours(2));
    let reply = json!({"token": "glrt-new", "token_expires_at": ahead + TimeDelta::minutes(10)});
    sim.inject(Fault::on("POST", "*").reply(201, reply).header("date", ahead.to_rfc2822()));
    let expires_at = connector.reissue(&client, &named(created.external_name)).await.unwrap().expires_at.unwrap();
    assert_eq!((expires_at - before + TimeDelta::seconds(30)).num_minutes(), 10);
}

#[tokio::test]
async fn narrow_scopes_work_and_graphql_is_tried_once() {
    let ((sim, _), connector) = (start().await, ProjectRunners::default());
    let client = connect(&sim, &maintainer(&sim, NARROW)).await;
    client.check().await.unwrap();
    let object = establish(&connector, &client, json!({"projectId": PROJECT_ID})).await;
    for _ in 0..3 {
        assert_eq!(observe(&client, &object).await.token_is_current, None);
    }
    assert_eq!(take_requests(&sim).iter().filter(|request| request.ends_with("graphql")).count(), 1);
}

#[test]
fn an_absurd_renewal_window_does_not_overflow() {
    let window = |days: i64| {
        InstanceRunners::default().renew_before(&from_value(json!({"tokenRenewBeforeDays": days})).unwrap())
    };
    assert_eq!(window(2), Some(Duration::from_secs(172_800)));
    assert_eq!((window(i64::MAX), window(-1)), (Some(Duration::from_secs(u64::MAX)), None));
}
