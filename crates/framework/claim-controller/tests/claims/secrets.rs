//! The connection Secret's way from the composite to the claim's namespace.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::support::*;

const PUBLISHING: [Shape; 2] = [Shape::Plain, Shape::Legacy];
const CONNECTION: &str = "connection.crossplane.io/v1alpha1";

#[tokio::test]
async fn the_secret_is_copied_follows_its_source_and_goes_with_the_claim() -> Result<()> {
    shapes(&PUBLISHING, async |world| {
        let composite = world.bind(world.asking()).await?;
        composite.is(json!({"spec": {"writeConnectionSecretToRef": null}})).await?;
        world.publish(&composite, "first-password").await?;
        let claim = world.claim.condition("Ready", "True", "Available").await?;
        assert!(claim["status"]["connectionDetails"]["lastPublishedTime"].is_string(), "{claim}");
        let metadata = json!({"ownerReferences": [world.claim.as_controller().await?]});
        world
            .secret()
            .is(merged(World::holding("first-password"), json!({"metadata": metadata, "type": CONNECTION})))
            .await?;

        // Only the source changes, so nothing else can prompt the copy.
        for data in [World::holding("second-password"), json!({"data": {"password": null, "token": "dG9rZW4="}})] {
            world.source().patch(data.clone()).await?;
            world.secret().becomes(data).await?;
        }

        world.claim.delete().await?;
        world.secret().is_absent().await?;
        let encoded = World::holding("first-password")["data"]["password"].take();
        let log = world.kinds.installation.log();
        assert!(!log.contains("first-password") && !log.contains(encoded.as_str().context("no password")?));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_change_arrives_even_while_the_composite_is_unready_and_refuses_an_edit() -> Result<()> {
    shapes(&PUBLISHING, async |world| {
        let composite = world.bind(world.asking()).await?;
        world.publish(&composite, "old").await?;
        world.secret().becomes(World::holding("old")).await?;
        composite.report(&[["Ready", "False", "Unavailable"]]).await?;
        world.claim.patch(json!({"spec": {"region": UNKNOWN_REGION}})).await?;
        world.claim.condition("Synced", "False", "there is no such region").await?;

        world.source().patch(World::holding("new")).await?;
        world.secret().becomes(World::holding("new")).await?;
        world.claim.delete().await
    })
    .await
}

#[tokio::test]
async fn a_copy_that_is_edited_or_deleted_is_restored() -> Result<()> {
    shapes(&PUBLISHING, async |world| {
        world.publish(&world.bind(world.asking()).await?, "right").await?;
        world.secret().becomes(World::holding("right")).await?;
        world.secret().patch(merged(World::holding("wrong"), json!({"data": {"extra": "eA=="}}))).await?;
        let restored = world.secret().becomes(World::holding("right")).await?;
        assert_eq!(restored["data"], World::holding("right")["data"]);
        world.secret().remove().await?;
        world.secret().becomes(World::holding("right")).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_claim_that_asks_for_a_secret_is_ready_only_once_it_is_there() -> Result<()> {
    shapes(&PUBLISHING, async |world| {
        let composite = world.bind(world.asking()).await?;
        world.name_source(&composite).await?;
        world.claim.condition("Ready", "False", "waiting for the connection Secret").await?;

        world.publish(&composite, "late").await?;
        world.claim.condition("Ready", "True", "Available").await?;
        world.secret().is(World::holding("late")).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn nothing_is_copied_unless_both_sides_name_a_secret() -> Result<()> {
    let only_the_claim = each_shape(async |world| {
        world.bind(world.asking()).await?.report(&[["Ready", "True", "Available"]]).await?;
        world.claim.condition("Ready", "True", "Available").await?;
        world.secret().is_absent().await
    });
    let only_the_composite = shapes(&PUBLISHING, async |world| {
        world.publish(&world.bind(json!({})).await?, "unwanted").await?;
        world.claim.condition("Ready", "True", "Available").await?;
        let secrets = world.kinds.installation.cluster.list("v1", "Secret", Some(&world.namespace)).await?;
        assert_eq!(secrets, [] as [Value; 0]);
        Ok(())
    });
    tokio::try_join!(only_the_claim, only_the_composite).map(drop)
}

#[tokio::test]
async fn a_source_that_the_composite_does_not_control_is_not_copied() -> Result<()> {
    let check = |difference: Value| {
        shapes(&PUBLISHING, async move |world| {
            let composite = world.bind(world.asking()).await?;
            let owners =
                difference.is_object().then_some([merged(composite.as_controller().await?, difference.clone())]);
            let fields = json!({"metadata": {"ownerReferences": owners}, "type": CONNECTION});
            world.source().apply(merged(fields, World::holding("not theirs"))).await?;
            world.name_source(&composite).await?;
            world.claim.condition("Ready", "False", "waiting for the connection Secret").await?;
            world.secret().stays_absent().await
        })
    };
    tokio::try_join!(check(Value::Null), check(json!({"uid": "a-predecessor"})), check(json!({"controller": false})))?;
    Ok(())
}

#[tokio::test]
async fn a_secret_of_another_owner_or_type_is_neither_overwritten_nor_deleted() -> Result<()> {
    let check = |fields: Value| {
        shapes(&PUBLISHING, async move |world| {
            world.secret().apply(merged(World::holding("precious"), fields.clone())).await?;
            let before = world.secret().get().await?;
            world.publish(&world.bind(world.asking()).await?, "ours").await?;
            world.claim.condition("Synced", "False", &world.secret().name).await?;
            world.claim.condition("Ready", "False", "Waiting").await?;
            world.claim.delete().await?;
            assert_eq!(world.secret().get().await?, before);
            Ok(())
        })
    };
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "other", "controller": true});
    let controlled = json!({"metadata": {"ownerReferences": [owner]}, "type": CONNECTION});
    tokio::try_join!(check(controlled), check(json!({"type": "Opaque"}))).map(drop)
}

#[tokio::test]
async fn a_connection_secret_that_nobody_controls_is_taken_over() -> Result<()> {
    shapes(&PUBLISHING, async |world| {
        world.secret().apply(merged(World::holding("stale"), json!({"type": CONNECTION}))).await?;
        world.publish(&world.bind(world.asking()).await?, "fresh").await?;
        let metadata = json!({"ownerReferences": [world.claim.as_controller().await?]});
        world.secret().becomes(merged(World::holding("fresh"), json!({"metadata": metadata}))).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn an_offer_can_tell_composites_where_to_write() -> Result<()> {
    let kinds = Kinds::own("placed", Shape::Legacy).await?;
    kinds.install(&kinds.crd(), json!({"writeConnectionSecretsToNamespace": SECRETS})).await?;
    kinds.served().await?;
    let world = World::new(kinds).await?;
    let composite = world.bind(json!({"spec": {"resourceRef": world.composite("named").reference()}})).await?;
    composite.is(json!({"spec": {"writeConnectionSecretToRef": null}})).await?;

    world.claim.patch(world.asking()).await?;
    let placed = json!({"name": world.claim.uid().await?, "namespace": SECRETS});
    composite.becomes(json!({"spec": {"writeConnectionSecretToRef": placed}})).await.map(drop)
}
