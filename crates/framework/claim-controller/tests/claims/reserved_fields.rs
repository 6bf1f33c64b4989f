//! What a claim may not set on its composite.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_claim_cannot_set_our_binding_keys() -> Result<()> {
    each_shape(async |world| {
        let forged = world.another_claim("forged").reference().to_string();
        let keys = json!({
            CLAIMABLE_BY: "x",
            UNCONFIRMED: "true",
            PAUSED: "false",
            "longeron.dev/resource-refs": "x",
            "longeron.dev/applied-fields": "x",
            "crossplane.io/composite": "x",
            "crossplane.io/claim-name": "x",
            "crossplane.io/claim-namespace": "x",
        });
        let metadata = json!({"labels": keys, "annotations": merged(keys.clone(), json!({CLAIM_REF: forged}))});
        let composite = world.bind(json!({"metadata": metadata})).await?;
        // Once by the create, and once by an update.
        for size in [Value::Null, 2.into()] {
            world.claim.patch(json!({"spec": {"size": size}})).await?;
            let stored = composite.becomes(json!({"spec": {"size": size}})).await?;
            for (key, value) in keys.as_object().context("no keys")? {
                assert_ne!(stored["metadata"]["labels"][key], *value, "the label {key}");
                assert_ne!(stored["metadata"]["annotations"][key], *value, "the annotation {key}");
            }
            assert_ne!(stored["metadata"]["annotations"][CLAIM_REF], forged);
            assert_eq!(world.back_reference(&stored), world.claim.reference());
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_claims_schema_has_no_place_for_machinery() -> Result<()> {
    each_shape(async |world| {
        for (field, value) in machinery(&world).as_object().context("no fields")? {
            let refusal = world.claim.apply(json!({"spec": {field: value}})).await.unwrap_err().to_string();
            assert!(refusal.contains("not declared in schema") && refusal.contains(field), "{refusal}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn machinery_is_not_copied_even_where_the_schema_keeps_unknown_fields() -> Result<()> {
    let check = async |name, shape| {
        let kinds = Kinds::own(name, shape).await?;
        let mut crd = kinds.crd();
        crd.pointer_mut(SPEC_SCHEMA).context("no spec")?["x-kubernetes-preserve-unknown-fields"] = true.into();
        kinds.install(&crd, json!({})).await?;
        kinds.served().await?;
        let world = World::new(kinds).await?;

        let composite = world.composite("open");
        let spec = json!({"unknown": 1, "resourceRef": composite.reference()});
        world.claim.kubectl("apply", json!({"spec": merged(machinery(&world), spec)})).await?;
        world.bound(&world.claim).await?;
        let spec = json!({
            "unknown": 1,
            "claimRef": (shape == Shape::Legacy).then(|| world.claim.reference()),
            "resourceRefs": null,
            "crossplane": {"resourceRefs": null},
            "publishConnectionDetailsTo": null,
            "writeConnectionSecretToRef": null,
            "resourceRef": null,
            "compositeDeletePolicy": null,
        });
        composite.is(json!({"spec": spec})).await
    };
    tokio::try_join!(check("open-1", Shape::Plain), check("open-2", Shape::Legacy), check("open-3", Shape::V2))?;
    Ok(())
}

#[tokio::test]
async fn a_reference_to_another_kind_binds_nothing() -> Result<()> {
    each_shape(async |world| {
        let reference = json!({"apiVersion": "v1", "kind": "Namespace", "name": world.namespace});
        world.claim.apply(json!({"spec": {"resourceRef": reference}})).await?;
        world.claim.condition("Synced", "False", "ReconcileError").await?;
        world.has_only(&[]).await?;
        world.claim.delete().await
    })
    .await
}

#[tokio::test]
async fn a_claim_whose_reference_is_no_valid_name_says_so_and_can_be_deleted() -> Result<()> {
    shapes(&[Shape::Legacy], async |world| {
        for (index, name) in ["Not A Name", "a/b", "..", "a?b=c"].into_iter().enumerate() {
            let claim = world.another_claim(&index.to_string());
            claim.apply(json!({"spec": {"resourceRef": world.kinds.composite(name).reference()}})).await?;
            claim.condition("Synced", "False", "ReconcileError").await?;
            claim.delete().await?;
        }
        Ok(())
    })
    .await
}

fn machinery(world: &World<'_>) -> Value {
    let children = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "someone-elses"}]);
    json!({
        "claimRef": world.another_claim("forged").reference(),
        "resourceRefs": children,
        "crossplane": {"resourceRefs": children},
        "publishConnectionDetailsTo": {"name": "elsewhere"},
        "writeConnectionSecretToRef": {"name": world.namespace, "namespace": SECRETS},
    })
}
