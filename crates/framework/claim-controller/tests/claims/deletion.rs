//! Deleting a claim, and pausing one.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind};
use longeron_testkit::eventually;
use serde_json::{Value, json};

use crate::binding::held;
use crate::support::*;

/// The finalizer of the composite's own controller.
const CLEANING_UP: &str = "example.org/cleaning-up";

#[tokio::test]
async fn a_composite_is_deleted_with_its_claim_and_only_by_uid() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({})).await?;
        // This cluster refuses the controller any delete that could hit a successor of the same name.
        let Kinds { installation, group, composites, .. } = &world.kinds;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", "XDatabase"), composites);
        let api = Api::<DynamicObject>::all_with(installation.identity.client()?, &resource);
        let refusal = api.delete(&composite.name, &DeleteParams::default()).await.unwrap_err().to_string();
        assert!(refusal.contains("a delete needs a UID precondition"), "{refusal}");

        world.claim.delete().await?;
        world.has_only(&[]).await
    })
    .await
}

#[tokio::test]
async fn events_in_the_claims_namespace_tell_of_the_bind_and_the_delete() -> Result<()> {
    shapes(&[Shape::V2], async |world| {
        let composite = world.bind(json!({})).await?;
        world.claim.delete().await?;
        eventually("both events name the composite", async || {
            let events = world.kinds.installation.cluster.list("v1", "Event", Some(&world.namespace)).await?;
            let about =
                events.iter().filter(|it| it["message"].as_str().is_some_and(|it| it.contains(&composite.name)));
            let reasons: BTreeSet<_> = about.filter_map(|it| it["reason"].as_str()).collect();
            ensure!(reasons == ["BindCompositeResource", "DeleteCompositeResource"].into(), "they are {reasons:?}");
            Ok(())
        })
        .await
    })
    .await
}

#[tokio::test]
async fn by_default_a_claim_does_not_wait_for_its_composite_to_go() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({})).await?;
        world.claim.is(json!({"spec": {"compositeDeletePolicy": "Background"}})).await?;
        composite.set_finalizers(&[CLEANING_UP]).await?;
        world.claim.delete().await?;
        assert!(deleting(&composite.is(json!({"metadata": {"finalizers": [CLEANING_UP]}})).await?));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn with_the_foreground_policy_a_claim_stays_until_its_composite_is_gone() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"compositeDeletePolicy": "Foreground"}})).await?;
        world.claim.remove().await?;
        composite.becomes(json!({"metadata": {"finalizers": ["foregroundDeletion"]}})).await?;
        world.claim.condition("Ready", "False", "Deleting").await?;
        world.claim.stays(json!({"metadata": {"finalizers": [FINALIZER]}})).await?;

        // As the garbage collector would, once the composed resources are gone.
        composite.set_finalizers(&[]).await?;
        world.claim.goes().await?;
        composite.is_absent().await
    })
    .await
}

#[tokio::test]
async fn a_claim_can_be_deleted_in_the_middle_of_a_bind() -> Result<()> {
    each_shape(async |world| {
        held(&world).await?;
        world.claim.delete().await?;
        world.has_only(&[]).await
    })
    .await
}

#[tokio::test]
async fn a_composite_that_has_passed_to_another_claim_is_neither_taken_back_nor_deleted() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"compositeDeletePolicy": "Foreground"}})).await?;
        composite.patch(world.naming(&world.another_claim("heir"))).await?;
        let before = composite.get().await?;
        world.claim.condition("Synced", "False", &composite.name).await?;
        world.claim.delete().await?;
        assert_eq!(composite.get().await?, before);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn other_finalizers_on_a_claim_are_kept_and_bring_no_composite_back() -> Result<()> {
    each_shape(async |world| {
        world.bind(json!({"metadata": {"finalizers": [CLEANING_UP]}})).await?;
        world.claim.remove().await?;
        world.claim.becomes(json!({"metadata": {"finalizers": [CLEANING_UP]}})).await?;
        world.has_only(&[]).await
    })
    .await
}

#[tokio::test]
async fn a_paused_claim_does_nothing_until_it_is_resumed() -> Result<()> {
    each_shape(async |world| {
        let (pause, resume) = (annotations(json!({PAUSED: "true"})), annotations(json!({PAUSED: null})));
        world.claim.apply(merged(pause.clone(), json!({"spec": {"size": 1}}))).await?;
        world.claim.condition("Synced", "False", "ReconcilePaused").await?;
        world.has_only(&[]).await?;
        world.claim.patch(resume.clone()).await?;
        let composite = world.bound(&world.claim).await?;

        world.claim.patch(merged(pause, json!({"spec": {"size": 2}}))).await?;
        world.claim.condition("Synced", "False", "ReconcilePaused").await?;
        world.claim.remove().await?;
        let metadata = json!({"deletionTimestamp": null, "annotations": {PAUSED: null}});
        composite.stays(json!({"metadata": metadata, "spec": {"size": 1}})).await?;

        world.claim.patch(resume).await?;
        world.claim.goes().await?;
        composite.is_absent().await
    })
    .await
}

fn deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
