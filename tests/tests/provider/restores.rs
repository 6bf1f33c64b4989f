//! Restores that the conformance suite's story does not cover.

use anyhow::{Context, Result};
use longeron_testkit::{Backup, Restore, eventually, that};
use longeron_tests::{Runner, World};
use serde_json::json;

/// Backs up the runner and its Secret, and makes them vanish.
async fn lose(world: &World, runner: &Runner<'_>) -> Result<(Backup, Backup)> {
    let objects = [runner.get().await?, runner.secret().await?.context("no Secret")?];
    let backup = Backup::of(world.cluster, objects.clone()).await?;
    world.cluster.lose(&objects).await?;
    world.gitlab.clear_requests();
    Ok(backup.partition(|object| object["kind"] == "Runner"))
}

#[tokio::test]
async fn a_runner_that_is_restored_alone_waits_for_its_secret_and_repeats_no_rotation() -> Result<()> {
    let world = World::private().await?;
    let provider = world.provider.start(&["--poll=1h"])?;
    let runner = world.runner("build").create().await?;
    runner.annotate("longeron.dev/rotate-requested-at", Some("before")).await?;
    runner.event("RotatedToken", "").await?;
    let token = runner.working_token().await?;
    provider.terminate().await?;
    let (object, secret) = lose(&world, &runner).await?;

    world.provider.start(&["--poll=1h"])?;
    object.restore(world.cluster, Restore::Velero).await?;
    runner.condition("TokenPublished", "False", "waiting for the connection Secret").await?;
    assert!(secret.restore(world.cluster, Restore::Velero).await?.is_empty(), "its name was taken");
    runner.condition("TokenPublished", "True", "Current").await?;
    assert_eq!((runner.working_token().await?, world.gitlab_writes()), (token, vec![]));
    runner.delete().await?;
    that(world.gitlab.runner_count() == 0 && runner.secret().await?.is_none())
}

#[tokio::test]
async fn a_runner_that_is_collected_for_its_stale_owner_passes_to_the_next_of_its_name() -> Result<()> {
    let world = World::private().await?;
    let provider = world.provider.start(&[])?;
    let owned_by = |uid: &str| {
        let owner = json!({"apiVersion": "example.org/v1", "kind": "XRunner", "name": "x", "uid": uid, "controller": true});
        world.runner("build").with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let runner = owned_by("old").create().await?;
    let token = runner.working_token().await?;
    provider.terminate().await?;
    let (object, secret) = lose(&world, &runner).await?;

    world.provider.start(&[])?;
    object.restore(world.cluster, Restore::Apply).await?;
    runner.remove().await?;
    runner.condition("Ready", "False", "waiting for the connection Secret").await?;
    secret.restore(world.cluster, Restore::Apply).await?;
    runner.gone().await?;
    runner.event("OrphanedExternalResource", "garbage collector").await?;

    let successor = owned_by("new").create().await?;
    assert_eq!((successor.working_token().await?, world.gitlab_writes()), (token, vec![]));
    successor.delete().await?;
    that(world.gitlab.runner_count() == 0 && successor.secret().await?.is_none())
}

#[tokio::test]
async fn a_credential_and_a_usage_that_are_restored_alone_can_still_go() -> Result<()> {
    let world = World::new().await?;
    let runner = world.runner("build").create().await?;
    let (cluster, namespace) = (world.cluster, Some(world.namespace.as_str()));
    let kinds = [("v1", "Secret"), ("gitlab.m.crossplane.io/v1beta1", "ProviderConfigUsage")];
    let (backup, _) = Backup::take(cluster, &kinds, namespace).await?.partition(|it| it["metadata"]["name"] != "build");
    assert!(backup.objects()[0]["metadata"]["finalizers"].is_array());
    runner.delete().await?;
    let credential = async || cluster.get("v1", "Secret", namespace, &world.namespace).await?.context("no Secret");
    let is_released = async || that(credential().await?["metadata"]["finalizers"].is_null());
    eventually("the credential is released", is_released).await?;
    cluster.lose(backup.objects()).await?;

    backup.restore(cluster, Restore::Velero).await?;
    eventually("the credential is released again", is_released).await?;
    eventually("the usage goes with its config", async || {
        let usages = cluster.list(kinds[1].0, kinds[1].1, namespace).await?;
        that(usages[0]["metadata"]["ownerReferences"][0]["kind"] == "ProviderConfig")
    })
    .await
}
