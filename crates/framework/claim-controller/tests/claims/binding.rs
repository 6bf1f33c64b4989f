//! How a claim gets a composite of its own, and never a second one.

use anyhow::{Result, ensure};
use longeron_testkit::{ApiRequest, eventually, that};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_claim_gets_one_composite_that_is_named_after_it_and_names_it() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"size": 3}})).await?;
        assert!(composite.name.starts_with(&format!("{}-", world.claim.name)), "{composite}");
        let labels = &world.naming(&world.claim)["metadata"]["labels"];
        let metadata = json!({"labels": labels, "annotations": {UNCONFIRMED: null, GENERATED_NAME: null}});
        composite.is(json!({"metadata": metadata, "spec": {"size": 3, "tier": "basic"}})).await?;
        world.claim.is(json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
        world.claim.condition("Ready", "False", "Waiting").await?;
        world.has_only(&[&composite]).await
    })
    .await
}

#[tokio::test]
async fn claims_of_one_name_in_two_namespaces_share_nothing() -> Result<()> {
    each_shape(async |world| {
        let (ours, mut neighbour) = (world.bind(json!({})).await?, world.neighbour().await?);
        neighbour.claim.name.clone_from(&world.claim.name);
        that(neighbour.bind(json!({})).await?.name != ours.name)?;
        neighbour.claim.delete().await?;
        world.has_only(&[&ours]).await
    })
    .await
}

#[tokio::test]
async fn the_name_comes_from_a_dry_run_and_is_saved_before_the_composite_is_created() -> Result<()> {
    let check = async |name, shape| {
        let world = World::new(Kinds::own(name, shape).await?.offered().await?).await?;
        let composite = world.bind(json!({})).await?;
        let Kinds { installation, claims, composites, .. } = &world.kinds;
        let step = |request: &ApiRequest| {
            let kind =
                [(claims, "claim"), (composites, "composite")].into_iter().find(|it| *it.0 == request.resource)?;
            let dry_run = if request.dry_run { "dry-run " } else { "" };
            let stored = request.is_write() && request.code < 300 && request.subresource.is_none();
            stored.then(|| format!("{dry_run}{} {}", request.verb, kind.1))
        };
        let bind = ["dry-run create composite", "patch claim", "create composite"];
        let confirmation = ["patch claim", "patch composite"];
        eventually("the audit log holds the bind", async || {
            let steps: Vec<_> = installation.requests()?.iter().filter_map(step).collect();
            ensure!(steps == [&bind[..], &confirmation].concat(), "it holds {steps:?}");
            Ok(())
        })
        .await?;
        let create = world.writes()?.into_iter().find(|it| it.resource == *composites && !it.dry_run);
        assert_eq!(create.and_then(|it| it.name), Some(composite.name.clone()));
        // The spec has not changed since the create, so a back-reference in it was there from the start.
        composite.is(json!({"metadata": {"generation": 1}})).await
    };
    tokio::try_join!(check("order-1", Shape::Plain), check("order-2", Shape::Legacy), check("order-3", Shape::V2))?;
    Ok(())
}

#[tokio::test]
async fn a_create_that_fails_is_repeated_under_the_saved_name() -> Result<()> {
    each_shape(async |world| {
        let composite = held(&world).await?;
        world
            .claim
            .is(json!({"metadata": {"finalizers": [FINALIZER], "annotations": {GENERATED_NAME: composite.name}}}))
            .await?;
        composite.is_absent().await?;

        world.claim.patch(labels(json!({HOLD: null}))).await?;
        assert_eq!(world.bound(&world.claim).await?.name, composite.name);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_invalid_composite_is_reported_on_the_claim_and_nothing_is_stored() -> Result<()> {
    each_shape(async |world| {
        world.claim.apply(json!({"spec": {"region": UNKNOWN_REGION}})).await?;
        world.claim.condition("Synced", "False", "there is no such region").await?;
        world.has_only(&[]).await?;
        world.claim.is(json!({"metadata": {"finalizers": null}, "spec": {"resourceRef": null}})).await?;

        world.claim.patch(json!({"spec": {"region": "north"}})).await?;
        world.bound(&world.claim).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_generated_name_that_is_taken_before_the_create_gives_way_to_a_fresh_one() -> Result<()> {
    let taken = async |world: World<'static>, fields| {
        let theirs = held(&world).await?;
        theirs.apply(merged(json!({"spec": {"size": 9}}), fields)).await?;
        let before = theirs.get().await?;
        world.claim.until("names another composite", |it| it["spec"]["resourceRef"] != theirs.reference()).await?;
        world.claim.patch(labels(json!({HOLD: null}))).await?;

        let ours = world.bound(&world.claim).await?;
        world.has_only(&[&ours, &theirs]).await?;
        assert_eq!(theirs.get().await?, before);
        Ok(())
    };
    tokio::try_join!(
        each_shape(async |world| taken(world, json!({})).await),
        // Nobody asked for that composite, so it is not bound even though it could be.
        each_shape(async |world| taken(world, annotations(json!({CLAIMABLE_BY: "*"}))).await),
        each_shape(async |world| {
            let fields = world.naming(&world.another_claim("rival"));
            taken(world, fields).await
        }),
    )
    .map(drop)
}

#[tokio::test]
async fn a_reference_to_a_missing_composite_creates_it_under_that_name() -> Result<()> {
    each_shape(async |world| {
        let chosen = world.composite("chosen");
        world.bind(json!({"spec": {"size": 2, "resourceRef": chosen.reference()}})).await?;
        chosen.is(json!({"spec": {"size": 2, "resourceRef": null}})).await?;
        world.has_only(&[&chosen]).await
    })
    .await
}

#[tokio::test]
async fn a_deleted_composite_comes_back_under_its_name() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"size": 2}})).await?;
        let uid = composite.uid().await?;
        composite.remove().await?;
        composite.until("is made again", |it| it["metadata"]["uid"] != uid && it["spec"]["size"] == 2).await?;
        assert_eq!(world.bound(&world.claim).await?.name, composite.name);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn kubectl_replace_makes_no_second_composite() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"size": 2}})).await?;
        let uid = composite.uid().await?;
        // It drops the resourceRef and the finalizer. It fails if the controller writes between its read and its write.
        eventually("it is replaced", async || world.claim.kubectl("replace", json!({"spec": {"size": 5}})).await)
            .await?;

        let restored = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"resourceRef": composite.reference()}});
        world.claim.becomes(restored).await?;
        composite.becomes(json!({"metadata": {"uid": uid}, "spec": {"size": 5}})).await?;
        world.has_only(&[&composite]).await
    })
    .await
}

#[tokio::test]
async fn a_bound_claim_cannot_be_pointed_elsewhere_and_takes_only_its_own_composite_with_it() -> Result<()> {
    each_shape(async |world| {
        let (own, free) = (world.bind(json!({})).await?, world.composite("free"));
        free.apply(json!({"metadata": {"annotations": {CLAIMABLE_BY: "*"}}, "spec": {}})).await?;
        let before = free.get().await?;
        for target in [&world.composite("missing"), &free] {
            world.claim.patch(json!({"spec": {"resourceRef": target.reference()}})).await?;
            world
                .claim
                .until("is seen", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
                .await?;
            world.claim.condition("Synced", "False", &own.name).await?;
        }
        world.has_only(&[&own, &free]).await?;

        world.claim.delete().await?;
        own.is_absent().await?;
        assert_eq!(free.get().await?, before);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_create_that_lands_late_is_undone() -> Result<()> {
    each_shape(async |world| {
        let own = world.bind(json!({})).await?;
        let sent = own.get().await?["metadata"]["creationTimestamp"].take();
        for (suffix, claim) in [("moved-on", &world.claim), ("gone", &world.another_claim("gone"))] {
            let late = world.composite(suffix);
            late.apply(merged(world.naming(claim), annotations(json!({UNCONFIRMED: sent})))).await?;
            late.goes().await?;
        }
        that(world.bound(&world.claim).await?.name == own.name)
    })
    .await
}

#[tokio::test]
async fn a_composite_outlives_a_claim_that_is_forced_away_and_the_next_of_that_name_binds_it() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({})).await?;
        let uid = composite.uid().await?;
        world.claim.patch(annotations(json!({PAUSED: "true"}))).await?;
        world.claim.condition("Synced", "False", "ReconcilePaused").await?;
        world.claim.remove().await?;
        world.claim.set_finalizers(&[]).await?;
        world.claim.goes().await?;
        world.has_only(&[&composite]).await?;

        assert_eq!(world.bind(json!({})).await?.uid().await?, uid);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_claims_name_has_at_most_63_characters() -> Result<()> {
    each_shape(async |world| {
        let of_length = |length: usize| world.another_claim(&"x".repeat(length - world.namespace.len() - 1));
        let refusal = of_length(64).apply(json!({"spec": {}})).await.unwrap_err().to_string();
        assert!(refusal.contains("63"), "{refusal}");
        of_length(63).apply(json!({"spec": {}})).await?;
        that(world.bound(&of_length(63)).await?.name.len() <= 63)
    })
    .await
}

/// Stops a bind after the name is saved and before the create, and returns the composite that it would make.
pub(crate) async fn held<'a>(world: &World<'a>) -> Result<Object<'a>> {
    world.claim.apply(json!({"metadata": {"labels": {HOLD: "true"}}, "spec": {}})).await?;
    world.claim.condition("Synced", "False", "the create is held").await?;
    world.named_by(&world.claim).await
}
