//! Living beside Crossplane, whose part the tests play.

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::*;

const CROSSPLANES_FINALIZER: &str = "finalizer.apiextensions.crossplane.io";

#[tokio::test]
async fn an_offer_defers_to_crossplane_while_the_xrd_offers_a_claim() -> Result<()> {
    let kinds = Kinds::own("aside", Shape::Legacy).await?;
    kinds.xrd().apply(xrd(&kinds, claim_names(&kinds))).await?;
    kinds.install(&kinds.crd(), json!({})).await?;
    kinds.offer().condition("Ready", "False", "OfferedByCrossplane").await?;
    kinds.claim_crd().stays_absent().await?;

    kinds.xrd().patch(json!({"spec": {"claimNames": null}})).await?;
    kinds.served().await
}

#[tokio::test]
async fn when_crossplane_takes_the_crd_over_binding_stops_and_no_claim_is_left_stuck() -> Result<()> {
    let world = World::new(Kinds::own("adopted", Shape::Legacy).await?.offered().await?).await?;
    let (kinds, leaving) = (&world.kinds, world.another_claim("leaving"));
    leaving.apply(json!({"spec": {}})).await?;
    let (kept, released) = tokio::try_join!(world.bind(json!({"spec": {"size": 1}})), world.bound(&leaving))?;

    kinds.xrd().apply(xrd(kinds, claim_names(kinds))).await?;
    kinds.claim_crd().patch(json!({"metadata": {"ownerReferences": [kinds.xrd().as_controller().await?]}})).await?;
    kinds.offer().condition("Ready", "False", "OfferedByCrossplane").await?;
    let crd = kinds.claim_crd().get().await?;

    world.claim.set_finalizers(&[FINALIZER, CROSSPLANES_FINALIZER]).await?;
    world.claim.becomes(json!({"metadata": {"finalizers": [CROSSPLANES_FINALIZER]}})).await?;
    world.claim.patch(json!({"spec": {"size": 2}})).await?;
    let new = world.another_claim("new");
    new.apply(json!({"spec": {}})).await?;
    leaving.delete().await?;
    released.is_absent().await?;
    world.has_only(&[&kept]).await?;
    kept.is(json!({"spec": {"size": 1}})).await?;
    new.is(json!({"metadata": {"finalizers": null}, "status": {"observedGeneration": -1, "conditions": null}})).await?;

    kinds.offer().delete().await?;
    assert_eq!(kinds.claim_crd().get().await?, crd);
    Ok(())
}

#[tokio::test]
async fn the_xrds_enforced_composition_and_default_delete_policy_apply() -> Result<()> {
    let check = async |name, shape: Shape| {
        let kinds = Kinds::own(name, shape).await?;
        let spec =
            json!({"enforcedCompositionRef": {"name": "enforced"}, "defaultCompositeDeletePolicy": "Foreground"});
        kinds.xrd().apply(xrd(&kinds, spec)).await?;
        let world = World::new(kinds.offered().await?).await?;
        let spec =
            json!({"compositionRef": {"name": "wished-for"}, "resourceRef": world.composite("named").reference()});
        let composite = world.bind(json!({"spec": spec})).await?;
        world.claim.is(json!({"spec": {"compositeDeletePolicy": "Foreground"}})).await?;
        composite.is(shape.selecting(json!({"compositionRef": null}))).await?;

        let enforced = json!({"compositionRef": {"name": "enforced"}});
        composite.patch(shape.selecting(enforced.clone())).await?;
        world.claim.becomes(json!({"spec": enforced})).await?;
        composite.is(shape.selecting(enforced)).await
    };
    tokio::try_join!(check("enforced-1", Shape::Legacy), check("enforced-2", Shape::V2)).map(drop)
}

fn xrd(kinds: &Kinds<'_>, spec: Value) -> Value {
    let names = json!({"kind": "XDatabase", "plural": kinds.composites});
    let versions = json!([{"name": "v1", "served": true, "referenceable": true}]);
    json!({"spec": merged(json!({"group": kinds.group, "names": names, "versions": versions}), spec)})
}

fn claim_names(kinds: &Kinds<'_>) -> Value {
    json!({"claimNames": {"kind": "Database", "plural": kinds.claims}})
}
