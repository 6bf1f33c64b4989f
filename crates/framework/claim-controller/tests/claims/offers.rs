//! A `ClaimOffer`'s life, all of it under one running controller.

use anyhow::{Context, Result, anyhow};
use longeron_testkit::eventually;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn the_claims_crd_is_the_composites_with_a_claims_machinery() -> Result<()> {
    each_shape(async |World { kinds, .. }| {
        let metadata = json!({"annotations": {"longeron.dev/offer": kinds.name}, "ownerReferences": null});
        let spec = json!({"group": kinds.group, "scope": "Namespaced", "names": {"kind": "Database"}});
        let crd = kinds.claim_crd().is(json!({"metadata": metadata, "spec": spec})).await?;

        let mut expected = vec!["backup", "options", "region", "size", "tier", "users"];
        expected.extend(["compositeDeletePolicy", "resourceRef", "writeConnectionSecretToRef"]);
        if kinds.shape != Shape::Plain {
            expected.extend(["compositionRef", "compositionSelector", "compositionUpdatePolicy"]);
            expected.extend(["compositionRevisionRef", "compositionRevisionSelector"]);
        }
        expected.sort_unstable();
        let properties = &crd.pointer(SPEC_SCHEMA).context("no spec")?["properties"];
        let mut fields: Vec<_> = properties.as_object().context("no properties")?.keys().collect();
        fields.sort();
        assert_eq!(fields, expected);
        assert_eq!(properties["size"]["minimum"], 1);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_offer_waits_for_its_composite_and_its_rights_and_says_which_it_lacks() -> Result<()> {
    let kinds = Kinds::own("waiting", Shape::Plain).await?;
    kinds.make_offer(json!({})).await?;
    kinds.offer().condition("Ready", "False", "CompositeNotFound").await?;

    kinds.apply(&kinds.crd()).await?;
    for text in ["MissingRights", &kinds.claims, &format!("{}/status", kinds.claims), &kinds.composites, "watch"] {
        kinds.offer().condition("Ready", "False", text).await?;
    }
    kinds.grant(&["delete"]).await?;
    let lacks_only_delete = |offer: &Value| {
        let message = offer["status"]["conditions"][0]["message"].as_str().unwrap_or_default();
        message.contains("delete") && message.contains(&kinds.composites) && !message.contains("watch")
    };
    kinds.offer().until("lacks only the right to delete", lacks_only_delete).await?;
    kinds.claim_crd().is_absent().await?;

    kinds.grant(&[]).await?;
    kinds.served().await
}

#[tokio::test]
async fn an_offer_that_loses_a_right_says_so_and_its_claim_waits_rather_than_leak() -> Result<()> {
    let world = World::new(Kinds::own("revoked", Shape::Plain).await?.offered().await?).await?;
    let kinds = &world.kinds;
    let composite = world.bind(json!({"spec": {"resourceRef": world.composite("named").reference()}})).await?;
    kinds.revoke("delete").await?;
    world.claim.remove().await?;
    kinds.offer().condition("Ready", "False", "MissingRights").await?;
    world.claim.is(json!({"metadata": {"finalizers": [FINALIZER]}})).await?;

    kinds.grant(&[]).await?;
    world.claim.goes().await?;
    composite.is_absent().await?;
    kinds.served().await
}

#[tokio::test]
async fn a_composite_must_be_cluster_scoped_and_served() -> Result<()> {
    for (name, scope, version, complaint) in [
        ("namespaced", "Namespaced", "v1", "InvalidComposite"),
        ("unserved", "Cluster", "v2", "no CRD serves XDatabase in unserved.example.org/v2"),
    ] {
        let kinds = Kinds::own(name, Shape::V2).await?;
        let reference = json!({"compositeRef": {"apiVersion": format!("{}/{version}", kinds.group)}});
        kinds.install(&merged(kinds.crd(), json!({"spec": {"scope": scope}})), reference).await?;
        kinds.offer().condition("Ready", "False", complaint).await?;
        kinds.claim_crd().is_absent().await?;
        kinds.offer().delete().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_composite_with_no_spec_and_no_status_can_be_claimed() -> Result<()> {
    let kinds = Kinds::own("bare", Shape::Plain).await?;
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    kinds.install(&merged(kinds.crd(), json!({"spec": {"versions": [version]}})), json!({})).await?;
    kinds.served().await?;
    let world = World::new(kinds).await?;
    world.claim.apply(json!({})).await?;
    let composite = world.bound(&world.claim).await?;
    world.settled().await?;
    world.claim.delete().await?;
    composite.is_absent().await
}

#[tokio::test]
async fn the_kinds_of_an_offer_cannot_change() -> Result<()> {
    let offer = Kinds::shared(Installation::shared().await?, Shape::Plain).offer();
    for change in [
        json!({"compositeRef": {"kind": "XOther"}}),
        json!({"compositeRef": {"apiVersion": "other.example.org/v1"}}),
        json!({"claimNames": {"kind": "Other"}}),
        json!({"claimNames": {"plural": "others"}}),
    ] {
        let refusal = offer.patch(json!({"spec": change})).await.unwrap_err().to_string();
        assert!(refusal.contains("is invalid"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_claims_crd_follows_the_offers_names_and_the_composites_schema() -> Result<()> {
    let world = World::new(Kinds::own("growing", Shape::V2).await?.offered().await?).await?;
    let kinds = &world.kinds;
    let composite = world.bind(json!({"spec": {"resourceRef": world.composite("named").reference()}})).await?;
    kinds.make_offer(json!({"claimNames": {"shortNames": ["grow"], "categories": ["storage"]}})).await?;
    let crd = kinds.claim_crd().becomes(json!({"spec": {"names": {"shortNames": ["grow"]}}})).await?;
    assert!(crd["spec"]["names"]["categories"].as_array().is_some_and(|it| it.contains(&"storage".into())), "{crd}");

    let mut crd = kinds.crd();
    let properties = &mut crd.pointer_mut(SPEC_SCHEMA).context("no spec")?["properties"];
    *properties = merged(properties.take(), json!({"engine": {"type": "string"}, "users": null}));
    kinds.apply(&crd).await?;
    let has = |crd: &Value, field| crd.pointer(&format!("{SPEC_SCHEMA}/properties/{field}")).is_some();
    kinds.claim_crd().until("follows", |crd| has(crd, "engine") && !has(crd, "users")).await?;
    let engine = json!({"spec": {"engine": "postgres"}});
    eventually("the field is served", async || world.claim.patch(engine.clone()).await).await?;
    composite.becomes(engine).await.map(drop)
}

#[tokio::test]
async fn a_crd_that_is_not_ours_is_neither_changed_nor_deleted() -> Result<()> {
    let kinds = Kinds::own("foreign", Shape::Plain).await?;
    let spec = json!({"scope": "Namespaced", "names": {"kind": "Database", "plural": kinds.claims}});
    kinds.claim_crd().apply(json!({"spec": merged(kinds.crd()["spec"].take(), spec)})).await?;
    let before = kinds.claim_crd().get().await?;
    kinds.install(&kinds.crd(), json!({})).await?;
    kinds.offer().condition("Ready", "False", "NameTaken").await?;
    kinds.offer().delete().await?;
    assert_eq!(kinds.claim_crd().get().await?, before);
    Ok(())
}

#[tokio::test]
async fn a_second_offer_of_the_same_claim_takes_nothing_from_the_first() -> Result<()> {
    shapes(&[Shape::V2], async |world| {
        let mut second = world.kinds.clone();
        second.name = "second".into();
        let before = world.kinds.claim_crd().get().await?;
        second.make_offer(json!({})).await?;
        second.offer().condition("Ready", "False", "NameTaken").await?;
        second.offer().delete().await?;
        assert_eq!(world.kinds.claim_crd().get().await?, before);
        world.bind(json!({})).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_deleted_offer_serves_its_claims_until_they_are_gone_and_takes_no_new_ones() -> Result<()> {
    let world = World::new(Kinds::own("withdrawn", Shape::Legacy).await?.offered().await?).await?;
    let (kinds, composite) = (&world.kinds, world.bind(json!({})).await?);
    kinds.offer().remove().await?;
    kinds.offer().condition("Ready", "False", "Deleting").await?;
    kinds.offer().condition("Ready", "False", "1 claim").await?;

    let late = world.another_claim("late");
    let refusal = eventually("new claims are refused", async || match late.apply(json!({"spec": {}})).await {
        Err(refusal) => Ok(refusal.to_string()),
        // The API server takes a moment to use a changed CRD.
        Ok(()) => late.delete().await.and(Err(anyhow!("one was accepted"))),
    })
    .await?;
    assert!(refusal.contains("takes no new claims"), "{refusal}");
    world.claim.patch(json!({"spec": {"size": 2}})).await?;
    composite.becomes(json!({"spec": {"size": 2}})).await?;
    world.has_only(&[&composite]).await?;
    for kept in [&world.claim, &kinds.claim_crd()] {
        kept.is(json!({"metadata": {"deletionTimestamp": null}})).await?;
    }

    world.claim.remove().await?;
    kinds.offer().goes().await?;
    kinds.claim_crd().goes().await?;
    composite.is_absent().await?;

    // It can be made again.
    kinds.make_offer(json!({})).await?;
    kinds.served().await?;
    world.bind(json!({})).await.map(drop)
}

#[tokio::test]
async fn claims_and_their_offer_can_be_deleted_after_the_composites_crd() -> Result<()> {
    let world = World::new(Kinds::own("uninstalled", Shape::V2).await?.offered().await?).await?;
    let kinds = &world.kinds;
    world.bind(json!({"spec": {"resourceRef": world.composite("named").reference()}})).await?;
    kinds.composite_crd().delete().await?;
    kinds.offer().condition("Ready", "False", "CompositeNotFound").await?;
    world.claim.is(json!({"metadata": {"deletionTimestamp": null}})).await?;
    world.claim.delete().await?;
    kinds.offer().delete().await?;
    kinds.claim_crd().goes().await
}

#[tokio::test]
async fn an_offer_moves_to_a_new_version_with_its_claims() -> Result<()> {
    let world = World::new(Kinds::own("moving", Shape::V2).await?.offered().await?).await?;
    let kinds = &world.kinds;
    let composite = world.bind(json!({"spec": {"resourceRef": world.composite("named").reference()}})).await?;
    let (mut crd, uid) = (kinds.crd(), composite.uid().await?);
    let v1 = crd["spec"]["versions"][0].take();
    crd["spec"]["versions"] = json!([merged(v1.clone(), json!({"storage": false})), merged(v1, json!({"name": "v2"}))]);
    kinds.apply(&crd).await?;

    let reference = json!({"compositeRef": {"apiVersion": format!("{}/v2", kinds.group)}});
    kinds.offer().patch(json!({"spec": reference})).await?;
    kinds.claim_crd().becomes(json!({"status": {"storedVersions": ["v1", "v2"]}})).await?;
    kinds.served().await?;
    // Through the old version, as a manifest in Git would.
    world.claim.patch(json!({"spec": {"size": 2}})).await?;
    composite.becomes(json!({"metadata": {"uid": uid}, "spec": {"size": 2}})).await?;
    world.claim.delete().await?;
    composite.is_absent().await
}
