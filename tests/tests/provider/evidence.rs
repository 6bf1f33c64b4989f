//! Nothing is reset, deleted, adopted or made again on evidence that proves too little.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{TimeDelta, Utc};
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Installation, Runner, World};
use serde_json::{Value, json};
use sim_gitlab::{Config, Fault, Owner, PROJECT_ID, Role, Scope, Sim};

const EXTERNAL_NAME: &str = "crossplane.io/external-name";
const PAUSED: &str = "crossplane.io/paused";
const ROTATE: &str = "longeron.dev/rotate-requested-at";
const OURS: Option<Owner> = Some(Owner::Project(PROJECT_ID));

async fn world_on(profile: &str) -> Result<World> {
    World::with(Installation::shared().await?, Config { profile: profile.parse()?, ..Config::default() }).await
}

/// Another tenant of the same provider, whose config points at `gitlab`.
async fn neighbour(world: &World, gitlab: &Sim) -> Result<World> {
    let mut other = World::with(world.provider.clone(), Config::default()).await?;
    other.gitlab = gitlab.clone();
    other.apply(&other.config(true)).await.map(|()| other)
}

async fn pause(runner: &Runner<'_>) -> Result<()> {
    runner.annotate(PAUSED, Some("true")).await?;
    runner.condition("Synced", "False", "ReconcilePaused").await
}

#[tokio::test]
async fn a_restored_gitlab_that_gives_our_ids_to_others_loses_none_of_theirs() -> Result<()> {
    try_join_all(["17.1", "18.3"].map(async |profile| {
        let world = world_on(profile).await?;
        let user = world.gitlab.add_user("maintainer");
        world.gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
        world.set_credential(&world.gitlab.add_token(user, &[Scope::Api])).await?;
        let hidden = Some(Owner::Project(world.gitlab.add_project("elsewhere/hidden")));
        let backup = world.gitlab.back_up();
        let mut runners = vec![world.runner("imported").importing(world.gitlab.add_runner(OURS).id).create().await?];
        for name in ["beside", "hidden", "deleted", "ours"] {
            runners.push(world.runner(name).create().await?);
        }
        try_join_all(runners.iter().map(pause)).await?;

        world.gitlab.restore(&backup);
        world.gitlab.set_clock_offset(TimeDelta::seconds(2));
        let theirs = [OURS, OURS, hidden, OURS].map(|owner| world.gitlab.add_runner(owner));
        let deleted = runners.remove(3);
        deleted.remove().await?;
        // The first new runner gets the ID that the last object still records.
        for runner in runners.iter().chain([&deleted]) {
            runner.annotate(PAUSED, None).await?;
        }
        deleted.gone().await?;
        eventually("each has made a runner", async || that(world.gitlab.runner_count() == 8)).await?;
        for runner in &runners {
            runner.working_token().await?;
            runner.ready().await?;
        }
        runners[1].event("ExternalNameReused", "2").await?;

        runners[1].annotate(EXTERNAL_NAME, Some("2")).await?;
        runners[1].condition("Synced", "False", "another has its ID").await?;
        try_join_all(runners.iter().map(Runner::delete)).await?;
        assert_eq!(world.gitlab.runners(), theirs, "{profile}");
        anyhow::Ok(())
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn a_runner_whose_creation_time_cannot_be_read_for_now_is_not_deleted() -> Result<()> {
    let (world, refusing) = (world_on("17.1").await?, world_on("17.1").await?);
    let (runner, kept) = (world.runner("build").create().await?, refusing.runner("build").create().await?);
    world.gitlab.inject(Fault::on("POST", "/api/graphql").reply(502, ""));
    refusing.gitlab.set_graphql(false);
    for runner in [&runner, &kept] {
        runner.remove().await?;
        runner.condition("Synced", "False", "did not say when").await?;
    }
    assert_eq!(refusing.gitlab.runner_count(), 1);
    world.gitlab.clear_faults();
    runner.gone().await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_copy_of_another_objects_status_and_annotations_cannot_manage_its_runner() -> Result<()> {
    let world = World::new().await?;
    let (other, owner) = (neighbour(&world, &world.gitlab).await?, world.runner("build").create().await?);
    let (original, before) = (owner.get().await?, owner.in_gitlab().await?);
    let mut annotations = original["metadata"]["annotations"].clone();
    (annotations[PAUSED], annotations[ROTATE]) = (json!("true"), json!("now"));
    let metadata = json!({"annotations": annotations, "finalizers": original["metadata"]["finalizers"]});
    let forger = other.runner("build").with(json!({"metadata": metadata})).apply().await?;
    forger.condition("Synced", "False", "ReconcilePaused").await?;
    forger.patch_status(json!({"status": {"external": original["status"]["external"]}})).await?;
    forger.annotate(PAUSED, None).await?;
    forger.condition("Synced", "False", "in another namespace").await?;
    owner.reconcile().await?;
    owner.ready().await?;
    assert_eq!(world.gitlab.runners(), std::slice::from_ref(&before));

    world.gitlab.delete_runner(before.id);
    eventually("its owner replaces it", async || that(owner.id().await? != before.id)).await?;
    forger.condition("Synced", "False", "does not exist").await?;
    forger.delete().await?;
    that(world.runner_ids() == [owner.id().await?])
}

#[tokio::test]
async fn a_tenants_proxy_that_answers_as_gitlab_neither_takes_nor_blocks_a_runner() -> Result<()> {
    let (world, impostor) = (World::new().await?, Sim::start().await?);
    let owner = world.runner("build").create().await?;
    let free = world.gitlab.add_runner(OURS).id;
    let other = neighbour(&world, &world.gitlab).await?;
    let mut config = other.config(true);
    // The simulator answers a request for a whole URL as it would one for the path.
    config["spec"]["proxy"] = json!({"url": impostor.url()});
    other.apply(&config).await?;
    let (taker, blocker) = (other.runner("taker").create().await?, other.runner("blocker").create().await?);
    assert_eq!([taker.id().await?, blocker.id().await?], [owner.id().await?, free]);

    world.runner("import").importing(free).create().await?;
    owner.reconcile().await?;
    owner.ready().await?;
    let before = world.gitlab.runners();
    other.apply(&other.config(true)).await?;
    for runner in [&taker, &blocker] {
        runner.annotate(ROTATE, Some("now")).await?;
        runner.condition("Synced", "False", "in another namespace").await?;
    }
    try_join_all([taker.delete(), blocker.delete()]).await?;
    that(world.gitlab.runners() == before)
}

#[tokio::test]
async fn previewing_an_import_changes_nothing_about_its_token() -> Result<()> {
    let world = &World::new().await?;
    try_join_all([&["Observe"][..], &["*"]].map(async |policies| {
        let theirs = world.gitlab.add_runner(OURS);
        let name = format!("r{}", theirs.id);
        let metadata = json!({"name": name, "namespace": world.namespace});
        let data = json!({"token": BASE64_STANDARD.encode(&theirs.token)});
        let type_ = "connection.crossplane.io/v1alpha1";
        world
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "data": data}))
            .await?;
        let runner = world.runner(&name).importing(theirs.id).allowing(policies).create().await?;
        runner.reconcile().await?;
        let runner = runner.allowing(&["*"]).create().await?;
        runner.reconcile().await?;
        runner.condition("TokenPublished", "True", "Current").await?;
        that(runner.resets().await? == 0)
    }))
    .await
    .map(drop)
}

#[tokio::test]
async fn an_imported_runner_shows_when_its_token_expires_and_is_not_ready_after_that() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&["--poll=1h"])?;
    world.runner("first").create().await?;
    let (id, expiry) = (world.gitlab.add_runner(OURS).id, Utc::now() + Duration::from_secs(5));
    world.gitlab.edit_runner(id, |it| it.token_expires_at = Some(expiry));
    let runner = world.runner("build").importing(id).apply().await?;
    runner.condition("Ready", "False", "TokenExpired").await?;
    let shown = async || -> Result<Value> { Ok(runner.get().await?["status"]["atProvider"]["tokenExpiresAt"].clone()) };
    let at = shown().await?;
    let off_by = at.as_str().context("no expiry is shown")?.parse::<chrono::DateTime<Utc>>()? - expiry;
    assert!(off_by.abs() < TimeDelta::seconds(3), "{at}");

    world.gitlab.set_graphql(false);
    runner.reconcile().await?;
    runner.condition("Ready", "False", ROTATE).await?;
    assert_eq!((shown().await?, runner.in_gitlab().await?.resets), (at, 0));
    runner.annotate(ROTATE, Some("now")).await?;
    that(runner.resets().await? == 1)
}

#[tokio::test]
async fn a_mistyped_id_is_refused_and_an_import_that_vanishes_is_replaced() -> Result<()> {
    let world = World::new().await?;
    let id = world.gitlab.add_runner(OURS).id;
    let runner = world.runner("build").importing(999).apply().await?;
    runner.condition("Synced", "False", "999 does not exist").await?;
    assert_eq!((runner.id().await?, world.gitlab_writes()), (999, vec![]));

    let runner = runner.importing(id).create().await?;
    world.gitlab.set_token_lifetime(Some(Duration::from_secs(3)));
    world.gitlab.delete_runner(id);
    eventually("it is replaced", async || that(runner.id().await? != id)).await?;
    let new = runner.id().await?;

    runner.annotate(EXTERNAL_NAME, Some(&id.to_string())).await?;
    runner.condition("Synced", "False", &format!("still manages {new}")).await?;
    let resets = || world.gitlab.runner(new).map_or(0, |it| it.resets);
    let so_far = resets();
    eventually("its token is still renewed", async || that(resets() > so_far)).await?;
    that(world.runner_ids() == [new])
}
