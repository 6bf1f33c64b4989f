//! The labels that `runs-on` asks for.

use anyhow::Result;
use serde_json::json;

use crate::fleets::support::{AUTOSCALED, GitHub, until};

#[tokio::test]
async fn the_name_and_each_label_lead_to_the_fleet_and_follow_an_edit() -> Result<()> {
    let site = GitHub::start().await?;
    let fleet = site.fleet(AUTOSCALED, json!({"github": {"labels": ["linux", "Linux", "ci", "x64"]}})).await?;
    fleet.running(0).await?;
    let (set, matches) = (site.only_set()?, |runs_on: &[&str]| site.sim.set_for(runs_on).is_some());
    assert_eq!((&set.labels[..3], set.labels.len()), (&["ci", "linux", "x64"].map(String::from)[..], 4));
    assert!(matches(&["ci"]) && matches(&["x64"]) && matches(&["ci", "linux"]) && !matches(&["ci", "gpu"]));

    fleet.edit(json!({"github": {"labels": ["gpu"], "runnerScaleSetName": "renamed"}})).await?;
    until("the labels follow", || matches(&["renamed", "gpu", &set.labels[3]])).await?;
    assert!(!matches(&["ci"]) && !matches(&["linux"]));
    fleet.running(0).await?;
    fleet.delete().await
}

#[tokio::test]
async fn labels_that_github_does_not_take_are_reported_and_asked_for_once() -> Result<()> {
    let site = GitHub::start().await?;
    site.sim.configure(|it| it.fixes_labels = true);
    let fleet = site.fleet(AUTOSCALED, json!({"minRunners": 1})).await?;
    fleet.running(1).await?;
    fleet.edit(json!({"github": {"labels": ["gpu"]}})).await?;
    fleet.says("Synced", "False", "the scale set lacks gpu").await?;
    fleet.edit(json!({"minRunners": 2})).await?;
    fleet.shows("/availableReplicas", 2).await?;
    let updates = site.sim.requests().into_iter().filter(|it| it.method == "PATCH" && !it.path.contains("sessions"));
    assert_eq!(updates.count(), 1);
    fleet.edit(json!({"github": {"labels": null}})).await?;
    fleet.running(2).await?;
    fleet.delete().await
}
