use connector_group::GroupRunners;
use connector_project::ProjectRunners;
use longeron::{Connector, ErrorClass};
use serde_json::json;
use sim_gitlab::{Fault, PROJECT_ID};

use crate::support::*;

const LOOKUP: &str = "GET /api/v4/projects/acme%2Fapp";

#[tokio::test]
async fn a_burst_of_creates_shares_one_lookup() {
    let ((sim, client), connector, marker) = (start().await, ProjectRunners::default(), marker());
    let [lower, upper] = ["acme/app", "ACME/App"].map(|path| resource(json!({"projectPath": path})));
    let create = |object| connector.create(&client, object, &marker);
    tokio::try_join!(create(&lower), create(&upper), create(&lower)).unwrap();
    assert_eq!(take_requests(&sim).iter().filter(|request| request.starts_with("GET")).collect::<Vec<_>>(), [LOOKUP]);
}

#[tokio::test]
async fn a_poll_needs_no_lookup_and_after_a_move_only_one() {
    let (sim, client) = start().await;
    let project = establish(&ProjectRunners::default(), &client, json!({"projectPath": "acme/app"})).await;
    let group = establish(&GroupRunners::default(), &client, json!({"groupPath": "Acme"})).await;
    let restarted = connect(&sim, sim_gitlab::ADMIN_TOKEN).await;
    let lookups = || take_requests(&sim).into_iter().filter(|it| it.contains("acme")).collect::<Vec<_>>();
    lookups();
    assert_eq!(observe(&restarted, &project).await.misplaced, None);
    assert_eq!(GroupRunners::default().observe(&restarted, &group).await.unwrap().unwrap().misplaced, None);
    assert!(lookups().is_empty());

    sim.move_project(PROJECT_ID, "other/app");
    for _ in 0..3 {
        assert_eq!(observe(&restarted, &project).await.misplaced, None);
    }
    assert_eq!(lookups(), [LOOKUP]);
}

#[tokio::test]
async fn a_failed_lookup_is_rejected_and_names_the_field_and_scope() {
    let (sim, client) = start().await;
    let narrow = connect(&sim, &maintainer(&sim, NARROW)).await;
    sim.inject(Fault::on("GET", "*broken").reply(502, ""));
    for (client, path) in [(&narrow, "acme/app"), (&client, "acme/missing"), (&client, "acme/broken")] {
        let object = resource(json!({"projectPath": path}));
        let error = ProjectRunners::default().create(client, &object, &marker()).await.err().unwrap();
        assert_eq!(ErrorClass::of(&error), ErrorClass::Rejected, "{error}");
        assert!(error.to_string().contains("projectPath") && error.to_string().contains("read_api"), "{error}");
    }
    assert_eq!(sim.runner_count(), 0);
}
