//! A claim, its composite and their Secrets come back from a backup.

use anyhow::{Result, ensure};
use longeron_testkit::{Backup, Cluster, Restore};
use serde_json::{Value, json};

use crate::support::*;

const ORIGINAL_UID: &str = "longeron.dev/original-uid";

fn cluster<'a>(world: &World<'a>) -> &'a Cluster {
    &world.kinds.installation.cluster
}

/// Backs these objects up, and loses them.
async fn lose(world: &World<'_>, objects: &[&Object<'_>]) -> Result<Vec<Value>> {
    world.settled().await?;
    let copies = futures::future::try_join_all(objects.iter().map(|it| it.get())).await?;
    cluster(world).lose(&copies).await.map(|()| copies)
}

async fn restore(world: &World<'_>, object: &Value, how: Restore) -> Result<()> {
    let taken = Backup::of(cluster(world), [object.clone()]).await?.restore(cluster(world), how).await?;
    ensure!(taken.is_empty(), "the {} was made again before it was restored", object["kind"]);
    Ok(())
}

#[tokio::test]
async fn a_restored_claim_waits_for_its_composite_and_takes_its_secret_back() -> Result<()> {
    let check = |how| {
        shapes(&[Shape::Plain, Shape::Legacy], async move |world| {
            let composite = world.bind(world.asking()).await?;
            world.publish(&composite, "password").await?;
            world.claim.condition("Ready", "True", "Available").await?;
            let backup = lose(&world, &[&world.secret(), &world.claim, &composite]).await?;
            restore(&world, &backup[0], how).await?;
            restore(&world, &backup[1], how).await?;
            world.claim.condition("Synced", "False", "was restored from a backup").await?;
            composite.stays_absent().await?;

            restore(&world, &backup[2], how).await?;
            world.source().remove().await?;
            world.publish(&composite, "password").await?;
            world.claim.condition("Ready", "True", "Available").await?;
            world.secret().is(json!({"metadata": {"ownerReferences": [world.claim.as_controller().await?]}})).await?;
            world.claim.delete().await?;
            world.secret().is_absent().await?;
            world.has_only(&[]).await
        })
    };
    tokio::try_join!(check(Restore::Velero), check(Restore::Apply)).map(drop)
}

#[tokio::test]
async fn a_restored_claim_makes_its_composite_again_once_the_restore_has_ended() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"size": 2}})).await?;
        restore(&world, &lose(&world, &[&world.claim, &composite]).await?[0], Restore::Velero).await?;
        world.claim.condition("Synced", "False", ORIGINAL_UID).await?;
        world.claim.patch(annotations(json!({ORIGINAL_UID: world.claim.uid().await?}))).await?;
        composite.becomes(json!({"spec": {"size": 2}})).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_composite_that_was_unconfirmed_in_the_backup_is_kept_for_its_claim() -> Result<()> {
    shapes(&[Shape::V2], async |world| {
        let composite = world.bind(json!({})).await?;
        let backup = lose(&world, &[&composite, &world.claim]).await?;
        let unconfirmed = merged(backup[0].clone(), annotations(json!({UNCONFIRMED: "2025-01-01T00:00:00Z"})));
        restore(&world, &unconfirmed, Restore::Velero).await?;
        composite.stays(json!({"metadata": {"deletionTimestamp": null}})).await?;
        restore(&world, &backup[1], Restore::Velero).await?;
        composite.becomes(annotations(json!({UNCONFIRMED: null}))).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_restored_claim_that_is_collected_for_a_stale_owner_leaves_its_composite() -> Result<()> {
    shapes(&[Shape::V2], async |world| {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "release", "uid": "lost"});
        let composite = world.bind(json!({"metadata": {"ownerReferences": [owner]}})).await?;
        let (uid, backup) = (composite.uid().await?, lose(&world, &[&world.claim]).await?);
        restore(&world, &backup[0], Restore::Apply).await?;
        assert_eq!(cluster(&world).collect_garbage(&backup).await?.len(), 1);
        world.claim.goes().await?;
        assert_eq!(world.bind(json!({})).await?.uid().await?, uid);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_restored_claim_that_is_deleted_waits_for_its_composite_and_deletes_it() -> Result<()> {
    let check = |policy: &'static str| {
        shapes(&[Shape::V2], async move |world| {
            let composite = world.bind(json!({"spec": {"compositeDeletePolicy": policy}})).await?;
            let backup = lose(&world, &[&world.claim, &composite]).await?;
            restore(&world, &backup[0], Restore::Velero).await?;
            world.claim.remove().await?;
            world.claim.condition("Synced", "False", "which must delete").await?;
            restore(&world, &backup[1], Restore::Velero).await?;
            if policy == "Foreground" {
                composite.until("it is being deleted", |it| it["metadata"]["deletionTimestamp"].is_string()).await?;
                composite.set_finalizers(&[]).await?;
            }
            world.claim.goes().await?;
            world.has_only(&[]).await
        })
    };
    tokio::try_join!(check("Background"), check("Foreground")).map(drop)
}
