//! Restores that the conformance suite's story does not cover.

use anyhow::{Context, Result};
use longeron_testkit::{Backup, Restore, eventually, that};
use longeron_tests::{Runner, World};
use serde_json::json;
use sim_gitlab::Owner;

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

/// A runner as Crossplane composes it: its name and its Secret's name follow from the composite's UID.
fn composed<'a>(world: &'a World, uid: &str) -> Runner<'a> {
    let owner = json!({"apiVersion": "example.org/v1", "kind": "XRunner", "name": "x", "uid": uid, "controller": true});
    let annotations = json!({"crossplane.io/composition-resource-name": "runner"});
    world
        .runner(&format!("x-{uid}"))
        .with(json!({"metadata": {"ownerReferences": [owner], "annotations": annotations}}))
}

#[tokio::test]
async fn a_runner_that_is_collected_for_its_stale_owner_passes_to_the_one_that_replaces_it() -> Result<()> {
    let world = World::private().await?;
    let provider = world.provider.start(&[])?;
    let runner = composed(&world, "old").create().await?;
    let token = runner.working_token().await?;
    provider.terminate().await?;
    let (object, secret) = lose(&world, &runner).await?;

    world.provider.start(&[])?;
    object.restore(world.cluster, Restore::Apply).await?;
    let successor = composed(&world, "new").apply().await?;
    successor.condition("Ready", "False", "waiting for the garbage collector").await?;
    runner.remove().await?;
    runner.condition("Ready", "False", "waiting for the connection Secret").await?;
    secret.restore(world.cluster, Restore::Apply).await?;
    runner.gone().await?;
    runner.event("OrphanedExternalResource", "garbage collector").await?;

    successor.ready().await?;
    assert_eq!((successor.working_token().await?, world.gitlab_writes()), (token, vec![]));
    successor.delete().await?;
    let secrets = world.cluster.list("v1", "Secret", Some(&world.namespace)).await?;
    assert_eq!(secrets.iter().map(|it| &it["metadata"]["name"]).collect::<Vec<_>>(), [&world.namespace]);
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_refused_object_that_is_restored_first_takes_nothing_even_if_the_seal_key_is_lost() -> Result<()> {
    let world = World::private().await?;
    let provider = world.provider.start(&[])?;
    let owner = world.runner("owner").create().await?;
    let (id, token) = (owner.id().await?, owner.working_token().await?);
    let refused = world.runner("refused").importing(id).apply().await?;
    refused.condition("Synced", "False", "already managed by").await?;
    provider.terminate().await?;
    let key = format!("longeron-seal-gitlab.{}", world.provider.domain);
    world.cluster.get("v1", "Secret", Some("crossplane-system"), &key).await?.context("no key")?;
    world.cluster.remove("v1", "Secret", Some("crossplane-system"), &key).await?;
    let first = Backup::of(world.cluster, [refused.get().await?]).await?;
    world.cluster.lose(first.objects()).await?;
    let (object, secret) = lose(&world, &owner).await?;

    world.provider.start(&[])?;
    first.restore(world.cluster, Restore::Velero).await?;
    refused.condition("Synced", "False", "may yet be restored").await?;
    secret.restore(world.cluster, Restore::Velero).await?;
    object.restore(world.cluster, Restore::Velero).await?;
    owner.ready().await?;
    refused.condition("Synced", "False", "already managed by").await?;
    refused.delete().await?;
    assert_eq!((owner.working_token().await?, world.gitlab_writes()), (token, vec![]));
    owner.delete().await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_restored_runner_leaves_another_projects_runner_with_its_id_alone() -> Result<()> {
    let world = World::private().await?;
    let (provider, before) = (world.provider.start(&[])?, world.gitlab.back_up());
    let runner = world.runner("build").create().await?;
    provider.terminate().await?;
    let (object, secret) = lose(&world, &runner).await?;
    world.gitlab.restore(&before);
    let theirs = world.gitlab.add_runner(Some(Owner::Project(world.gitlab.add_project("elsewhere/theirs"))));

    secret.restore(world.cluster, Restore::Velero).await?;
    object.restore(world.cluster, Restore::Velero).await?;
    world.provider.start(&[])?;
    runner.condition("Synced", "False", "cannot import").await?;
    runner.delete().await?;
    that(world.gitlab.runners() == [theirs])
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
