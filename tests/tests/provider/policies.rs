//! Management and deletion policies, and the annotations that steer reconciliation.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{Kind, Runner, World};
use serde_json::json;
use sim_gitlab::{Owner, PROJECT_ID};

const LEGACY: Kind = Kind { namespaced: false, ..Kind::PROJECT };
const PAUSED: &str = "crossplane.io/paused";

async fn drift(world: &World, runner: &Runner<'_>) -> Result<()> {
    that(world.gitlab.edit_runner(runner.id().await?, |it| it.description = Some("drifted".into())))
}

async fn corrected(runner: &Runner<'_>) -> Result<()> {
    let is_corrected = async || that(runner.in_gitlab().await?.description.as_deref() == Some("build"));
    eventually("the drift is corrected", is_corrected).await
}

async fn says_nothing_of_drift(runner: &Runner<'_>) -> Result<()> {
    let conditions = runner.get().await?["status"]["conditions"].to_string();
    ensure!(!conditions.contains("UpToDate"), "the conditions are {conditions}");
    Ok(())
}

#[tokio::test]
async fn each_action_happens_only_if_the_policies_name_it() -> Result<()> {
    let world = &World::new().await?;
    let sets: [&[&str]; 6] = [
        &["Observe", "Create"],
        &["Delete", "Create", "Observe"],
        &["Observe", "Create", "Update", "LateInitialize"],
        &["Observe", "Create", "Update", "Delete", "LateInitialize"],
        &["Observe", "Update"],
        &["Observe", "Delete"],
    ];
    try_join_all(sets.into_iter().enumerate().map(async |(index, set)| {
        let runner = world.runner(&format!("r{index}")).with_parameters(json!({"description": "build"}));
        let mut runner = runner.allowing(set).apply().await?;
        if !set.contains(&"Create") {
            runner.condition("Synced", "False", "does not allow Create").await?;
            runner = runner.importing(world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id).apply().await?;
        }
        runner.ready().await?;

        drift(world, &runner).await?;
        if set.contains(&"Update") {
            corrected(&runner).await?;
        } else {
            runner.condition("UpToDate", "False", r#"description: "drifted" -> "build""#).await?;
            assert_eq!(runner.in_gitlab().await?.description.as_deref(), Some("drifted"), "{set:?}");
        }
        // Not even LateInitialize changes the spec, so a GitOps tool sees no difference.
        let object = runner.ready().await?;
        assert_eq!(object["spec"]["forProvider"], runner.manifest["spec"]["forProvider"], "{set:?}");
        assert_eq!(object["metadata"]["generation"], 1, "{set:?}");

        let id = runner.id().await?;
        runner.delete().await?;
        assert_eq!(world.gitlab.runner(id).is_none(), set.contains(&"Delete"), "{set:?}");
        anyhow::Ok(())
    }))
    .await?;
    assert_eq!(world.requests_to("user/runners").len(), 4);
    Ok(())
}

#[tokio::test]
async fn an_unsupported_or_empty_set_does_nothing_until_it_is_changed() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").allowing(&["Create", "Delete"]).apply().await?;
    runner.condition("Synced", "False", "not a set that Crossplane supports: add Observe").await?;
    runner.event("CannotUseInvalidManagementPolicy", "").await?;
    let runner = runner.allowing(&[]).apply().await?;
    runner.condition("Synced", "False", "ReconcilePaused").await?;
    let runner = runner.allowing(&["Observe"]).apply().await?;
    runner.condition("Synced", "False", "does not allow Create").await?;
    says_nothing_of_drift(&runner).await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    runner.allowing(&["*"]).create().await?.working_token().await.map(drop)
}

#[tokio::test]
async fn with_the_feature_off_a_restricted_object_is_refused_and_not_managed_in_full() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--no-enable-management-policies"])?;
    let runner = world.runner("build").allowing(&["Observe", "Create"]).apply().await?;
    runner.condition("Synced", "False", "enable-management-policies").await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    runner.allowing(&["*"]).create().await?.delete().await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}

#[tokio::test]
async fn observe_alone_is_a_dry_run() -> Result<()> {
    let world = World::new().await?;
    let id = world.gitlab.add_runner(Some(Owner::Project(PROJECT_ID))).id;
    world.gitlab.edit_runner(id, |it| it.description = Some("old".into()));
    let runner = world.runner("build").importing(id).allowing(&["Observe"]);
    let runner = runner.with_parameters(json!({"description": "new", "paused": true})).create().await?;
    for text in ["UpdateRestricted", r#"description: "old" -> "new""#, "paused: false -> true"] {
        runner.condition("UpToDate", "False", text).await?;
    }
    assert_eq!(runner.get().await?["status"]["atProvider"]["description"], "old");

    runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
    runner.reconcile().await?;
    let runner = runner.with_parameters(json!({"description": "old", "paused": null})).apply().await?;
    runner.condition("UpToDate", "True", "ObserveMatched").await?;
    world.gitlab.delete_runner(id);
    runner.condition("Synced", "False", "does not exist").await?;
    says_nothing_of_drift(&runner).await?;
    runner.delete().await?;
    assert_eq!(world.gitlab_writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_orphan_keeps_its_secret_and_a_later_import_takes_it_over() -> Result<()> {
    let world = &World::new().await?;
    let ways = [
        (LEGACY, "legacy", json!({"deletionPolicy": "Orphan"})),
        (Kind::PROJECT, "namespaced", json!({"managementPolicies": ["Observe", "Create", "Update"]})),
    ];
    try_join_all(ways.map(async |(kind, name, orphaning)| {
        let owners = async |runner: &Runner<'_>| {
            anyhow::Ok(runner.secret().await?.context("no Secret")?["metadata"]["ownerReferences"].take())
        };
        let first = world.runner_of(kind, name).create().await?;
        let (id, token) = (first.id().await?, first.working_token().await?);
        let first = first.with(json!({"spec": orphaning})).create().await?;
        // This must be true before the deletion: a foreground deletion collects dependents before any finalizer runs.
        assert_eq!(owners(&first).await?, json!(null));
        first.delete().await?;
        assert_eq!(owners(&first).await?, json!(null));
        assert_eq!(first.details().await?["token"], token);
        assert_eq!(world.gitlab.accepts(&token), Some(id));

        let second = world.runner_of(kind, name).apply().await?;
        second.condition("Synced", "False", &format!("holds the only copy of the token of {id}")).await?;
        let second = second.importing(id).create().await?;
        second.condition("TokenPublished", "True", "Current").await?;
        assert_eq!((second.working_token().await?, second.resets().await?), (token, 0));
        let marked_for =
            &second.secret().await?.context("no Secret")?["metadata"]["annotations"]["longeron.dev/owner-uid"];
        assert_eq!(*marked_for, second.get().await?["metadata"]["uid"]);
        second.delete().await?;
        that(second.secret().await?.is_none())
    }))
    .await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_pause_stops_everything_deletion_too() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").with_parameters(json!({"description": "build"})).create().await?;
    runner.annotate(PAUSED, Some("true")).await?;
    runner.condition("Synced", "False", "ReconcilePaused").await?;
    runner.event("ReconciliationPaused", "").await?;

    let path = format!("/runners/{}", runner.id().await?);
    let before = world.requests_to(&path).len();
    drift(&world, &runner).await?;
    runner.remove().await?;
    // Deletion raises the generation, so this condition comes from a later reconcile.
    runner.condition("Synced", "False", "ReconcilePaused").await?;
    assert_eq!(world.requests_to(&path).len(), before);

    runner.annotate(PAUSED, Some("True")).await?;
    runner.gone().await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}

#[tokio::test]
async fn annotations_ask_for_one_reconcile_or_for_another_interval() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--poll=1h"])?;
    let parameters = json!({"description": "build"});
    let rare = world.runner("rare").with_parameters(parameters.clone()).create().await?;
    let often = json!({"metadata": {"annotations": {"crossplane.io/poll-interval": "1s"}}});
    let often = world.runner("often").with_parameters(parameters).with(often).create().await?;

    rare.reconcile().await?;
    rare.event("ReconcileRequestHandled", "").await?;
    drift(&world, &rare).await?;
    for _ in 0..2 {
        drift(&world, &often).await?;
        corrected(&often).await?;
    }
    let untouched = async || that(rare.in_gitlab().await?.description.as_deref() == Some("drifted"));
    consistently(Duration::from_millis(200), "the other runner waits for its poll", untouched).await?;
    rare.reconcile().await?;
    assert_eq!(rare.in_gitlab().await?.description.as_deref(), Some("build"));
    Ok(())
}

#[tokio::test]
async fn an_object_that_created_nothing_deletes_at_once() -> Result<()> {
    let world = World::new().await?;
    // GitLab refuses this object's create. The object already has its finalizer by then.
    let refused = world.runner("refused").with_parameters(json!({"projectId": 404})).apply().await?;
    refused.condition("Synced", "False", "create failed").await?;
    world.patch_secret(&world.namespace, json!({"data": null})).await?;
    refused.condition("Synced", "False", "connect failed").await?;
    let broken = json!({"projectId": null, "projectIdRef": {"name": "missing"}});
    let refused = refused.with_parameters(broken.clone()).apply().await?;
    refused.condition("Synced", "False", "cannot resolve references").await?;
    assert_eq!(refused.get().await?["metadata"]["finalizers"], json!(["finalizer.managedresource.crossplane.io"]));
    refused.delete().await?;

    for (runner, why) in [
        (world.runner("reference").with_parameters(broken), "cannot resolve references"),
        (world.runner("credential"), "connect failed"),
        (world.runner("config").with(json!({"spec": {"providerConfigRef": {"name": "missing"}}})), "does not exist"),
    ] {
        let runner = runner.apply().await?;
        runner.condition("Synced", "False", why).await?;
        runner.delete().await?;
    }
    Ok(())
}
