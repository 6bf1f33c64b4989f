//! A `resourceRef` that names a composite which is already there.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn an_unbound_composite_is_bound_if_it_is_claimable_by_the_namespace() -> Result<()> {
    each_shape(async |world| {
        let namespace = &world.namespace;
        let bind = async |(suffix, by): (&str, String)| {
            let (claim, composite) = (world.another_claim(suffix), claimable(&world, suffix, &by, json!({})).await?);
            let uid = composite.uid().await?;
            claim.apply(wanting(&composite)).await?;
            assert_eq!(world.bound(&claim).await?.uid().await?, uid);
            claim.delete().await?;
            composite.is_absent().await
        };
        let cases = [("named", namespace.clone()), ("listed", format!("a, {namespace},b")), ("any", "*".into())];
        try_join_all(cases.map(bind)).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn fields_that_the_claim_leaves_unset_keep_their_values() -> Result<()> {
    each_shape(async |world| {
        let spec =
            json!({"size": 9, "tier": "gold", "region": "north", "backup": {"bucket": "b", "schedule": "daily"}});
        let composite = claimable(&world, "old", "*", spec).await?;
        // The API server fills in the claim's tier, with "basic".
        let claim = json!({"spec": {"size": 2, "backup": {"schedule": "hourly"}}});
        world.bind(merged(wanting(&composite), claim)).await?;
        let spec =
            json!({"size": 2, "tier": "gold", "region": "north", "backup": {"bucket": "b", "schedule": "hourly"}});
        composite.is(json!({"spec": spec})).await?;

        world.claim.patch(json!({"spec": {"size": 3}})).await?;
        composite.becomes(json!({"spec": merged(spec, json!({"size": 3}))})).await?;
        world.claim.patch(json!({"spec": {"tier": "silver"}})).await?;
        composite.becomes(json!({"spec": {"tier": "silver"}})).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_default_that_the_claim_spells_out_replaces_the_composites_value() -> Result<()> {
    shapes(&[Shape::V2], async |world| {
        for (suffix, server_side) in [("server", true), ("client", false)] {
            let composite = claimable(&world, suffix, "*", json!({"tier": "gold"})).await?;
            let claim = world.another_claim(suffix);
            let fields = merged(wanting(&composite), json!({"spec": {"tier": "basic"}}));
            if server_side {
                claim.apply(fields).await?
            } else {
                claim.kubectl("apply", fields).await?
            }
            world.bound(&claim).await?.is(json!({"spec": {"tier": "basic"}})).await?;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn of_racing_claims_exactly_one_wins() -> Result<()> {
    each_shape(async |world| {
        let prize = world.composite("prize");
        prize.apply(json!({"spec": {}})).await?;
        let claims = ["a", "b", "c", "d"].map(|suffix| world.another_claim(suffix));
        let enter = async |claim: &Object<'_>| {
            claim.apply(merged(wanting(&prize), json!({"spec": {"region": claim.name}}))).await?;
            claim.condition("Synced", "False", &prize.name).await
        };
        try_join_all(claims.iter().map(enter)).await?;
        // One change starts them all.
        prize.patch(annotations(json!({CLAIMABLE_BY: "*"}))).await?;

        let won = prize.until("is bound", |it| world.back_reference(it).is_object()).await?;
        let (winners, losers): (Vec<_>, Vec<_>) =
            claims.iter().partition(|claim| claim.reference() == world.back_reference(&won));
        world.bound(winners[0]).await?;
        for loser in losers {
            loser.condition("Synced", "False", &prize.name).await?;
            loser.delete().await?;
        }
        world.has_only(&[&prize]).await?;
        let now =
            prize.is(json!({"metadata": {"uid": won["metadata"]["uid"]}, "spec": {"region": winners[0].name}})).await?;
        assert_eq!(world.back_reference(&now), winners[0].reference());
        let writes = world.writes()?.into_iter().filter(|it| it.resource == world.kinds.composites && it.code < 300);
        assert_eq!(writes.count(), 1);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_composite_that_is_not_claimable_is_left_alone() -> Result<()> {
    refused(&[None, Some(""), Some("elsewhere,NAMESPACE-2,x-NAMESPACE")], CLAIMABLE_BY, |world, by| {
        annotations(json!({CLAIMABLE_BY: by.map(|by| by.replace("NAMESPACE", &world.namespace))}))
    })
    .await
}

#[tokio::test]
async fn a_composite_of_another_claim_is_left_alone_even_if_it_is_claimable() -> Result<()> {
    let differences = [("name", "other"), ("namespace", "other"), ("kind", "Other"), ("apiVersion", "other.org/v1")];
    refused(&differences, "bound to another claim", |world, (field, value)| {
        let other = merged(world.claim.reference(), json!({*field: value}));
        let back_reference = match world.kinds.shape {
            Shape::Legacy => json!({"spec": {"claimRef": other}}),
            Shape::Plain | Shape::V2 => annotations(json!({CLAIM_REF: other.to_string()})),
        };
        merged(back_reference, annotations(json!({CLAIMABLE_BY: "*"})))
    })
    .await
}

#[tokio::test]
async fn a_back_reference_that_cannot_be_read_still_protects_the_composite() -> Result<()> {
    refused(&["{"], "bound to another claim", |_, text| annotations(json!({CLAIM_REF: text, CLAIMABLE_BY: "*"}))).await
}

/// For each case and shape, checks that a claim gets nothing from a composite with those `fields`, and changes nothing.
async fn refused<C>(cases: &[C], reason: &str, fields: impl Fn(&World<'_>, &C) -> Value) -> Result<()> {
    let installation = Installation::shared().await?;
    let attempt = async |(case, shape)| {
        let world = World::new(Kinds::shared(installation, shape)).await?;
        let composite = world.composite("theirs");
        composite.apply(merged(json!({"spec": {"size": 9}}), fields(&world, case))).await?;
        composite.patch_status(json!({"endpoint": "private"})).await?;
        if shape != Shape::V2 {
            world.publish(&composite, "private").await?;
        }
        let before = composite.get().await?;

        world.claim.apply(merged(merged(wanting(&composite), world.asking()), json!({"spec": {"size": 1}}))).await?;
        world.claim.condition("Synced", "False", reason).await?;
        world.has_only(&[&composite]).await?;
        world.claim.is(json!({"status": {"endpoint": null}})).await?;
        world.secret().is_absent().await?;
        world.claim.delete().await?;
        assert_eq!(composite.get().await?, before);
        anyhow::Ok(world)
    };
    let worlds = try_join_all(cases.iter().flat_map(|case| Shape::ALL.map(|shape| (case, shape))).map(attempt)).await?;

    let all = installation.requests()?;
    for world in worlds {
        let requests: Vec<_> = all.iter().filter(|request| world.concerns(request)).collect();
        assert!(requests.iter().any(|it| it.resource == world.kinds.claims), "the audit log misses the claim");
        for request in requests {
            let changes_composite = request.resource == world.kinds.composites && request.is_write();
            assert!(request.resource != "secrets" && !changes_composite, "{request:?}");
        }
    }
    Ok(())
}

async fn claimable<'a>(world: &World<'a>, suffix: &str, by: &str, spec: Value) -> Result<Object<'a>> {
    let composite = world.composite(suffix);
    composite.apply(json!({"metadata": {"annotations": {CLAIMABLE_BY: by}}, "spec": spec})).await.map(|()| composite)
}

fn wanting(composite: &Object<'_>) -> Value {
    json!({"spec": {"resourceRef": composite.reference()}})
}
