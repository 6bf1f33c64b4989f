//! What is copied between a claim and its composite.

use anyhow::{Context, Result, ensure};
use longeron_testkit::eventually;
use serde_json::{Value, json};

use crate::support::*;

const EXTERNAL_NAME: &str = "crossplane.io/external-name";
const COMPOSED: [Shape; 2] = [Shape::Legacy, Shape::V2];

#[tokio::test]
async fn the_spec_is_copied_to_the_composite_with_its_changes_and_removals() -> Result<()> {
    each_shape(async |world| {
        let backup = json!({"schedule": "daily", "bucket": "b"});
        let spec =
            json!({"size": 1, "tier": "gold", "users": ["a", "b"], "options": {"a": "1", "b": "2"}, "backup": backup});
        let composite = world.bind(json!({"spec": spec})).await?;
        composite.is(json!({"spec": spec})).await?;

        let changed =
            json!({"spec": {"size": null, "region": "north", "users": ["b"], "options": {"a": null, "b": "3"}}});
        world.claim.patch(changed.clone()).await?;
        composite.becomes(changed).await?;
        world.claim.patch(json!({"spec": {"tier": null, "users": null, "backup": null}})).await?;
        composite.becomes(json!({"spec": {"tier": "basic", "users": null, "backup": null}})).await?;
        world.claim.until("is seen", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]).await?;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn edits_to_the_claims_fields_are_undone_and_what_others_add_survives() -> Result<()> {
    each_shape(async |world| {
        let ours = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"size": 1, "options": {"ours": "1"}}});
        let theirs = json!({
            "metadata": {"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}},
            "spec": {"region": "north", "options": {"theirs": "1"}},
        });
        let composite = world.bind(ours.clone()).await?;
        composite
            .patch(merged(theirs.clone(), json!({"metadata": {"labels": {"team": "b"}}, "spec": {"size": 7}})))
            .await?;
        composite.becomes(merged(ours, theirs.clone())).await?;

        world.claim.patch(json!({"spec": {"options": null}})).await?;
        composite.becomes(json!({"spec": {"options": {"ours": null}}})).await?;
        composite.is(theirs).await?;
        let metadata = json!({"labels": {"theirs": null}, "annotations": {"theirs": null}});
        world.claim.is(json!({"metadata": metadata, "spec": {"region": null}})).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_change_that_the_composite_refuses_is_reported_until_it_is_corrected() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({"spec": {"region": "north"}})).await?;
        world.claim.patch(json!({"spec": {"region": UNKNOWN_REGION}})).await?;
        world.claim.condition("Synced", "False", "there is no such region").await?;
        world.claim.patch(json!({"spec": {"region": "south"}})).await?;
        world.claim.condition("Synced", "True", "ReconcileSuccess").await?;
        composite.is(json!({"spec": {"region": "south"}})).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn labels_and_annotations_are_copied_to_the_composite_with_their_changes_and_removals() -> Result<()> {
    each_shape(async |world| {
        let both = |keys: Value| json!({"metadata": {"labels": keys, "annotations": keys}});
        let first = both(json!({"team": "a", "example.org/cost": "low"}));
        let composite = world.bind(first.clone()).await?;
        composite.is(first).await?;
        let second = both(json!({"team": "b", "example.org/cost": null, "new": ""}));
        world.claim.patch(second.clone()).await?;
        composite.becomes(second).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn kubernetes_keys_and_tracking_keys_stay_on_the_claim() -> Result<()> {
    let private = [
        "kubernetes.io/description",
        "app.kubernetes.io/instance",
        "example.k8s.io/key",
        "kubectl.kubernetes.io/last-applied-configuration",
        "argocd.argoproj.io/instance",
        "argocd.argoproj.io/tracking-id",
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
        "meta.helm.sh/release-name",
    ];
    each_shape(async |world| {
        let both = |value: Value| {
            let mut keys: Value = private.iter().map(|key| (*key, value.clone())).collect();
            keys["example.org/kubernetes.io"] = "x".into();
            json!({"metadata": {"labels": keys, "annotations": keys}})
        };
        world.bind(both("x".into())).await?.is(both(Value::Null)).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn the_external_name_is_copied_at_first_and_then_the_composites_wins() -> Result<()> {
    each_shape(async |world| {
        let named = |name| annotations(json!({EXTERNAL_NAME: name}));
        let composite = world.bind(named("asked-for")).await?;
        composite.is(named("asked-for")).await?;
        composite.patch(named("given")).await?;
        world.claim.becomes(named("given")).await?;
        world.claim.patch(named("another")).await?;
        world.claim.becomes(named("given")).await?;
        world.claim.patch(annotations(json!({EXTERNAL_NAME: null}))).await?;
        world.claim.becomes(named("given")).await?;
        composite.is(named("given")).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn composition_selection_is_copied_to_where_the_composite_has_it() -> Result<()> {
    shapes(&COMPOSED, async |world| {
        let selector = json!({"matchLabels": {"cloud": "a"}});
        let selection = json!({
            "compositionRef": {"name": "small"},
            "compositionSelector": selector,
            "compositionRevisionSelector": selector,
            "compositionUpdatePolicy": "Manual",
            "compositionRevisionRef": {"name": "small-1"},
        });
        let composite = world.bind(json!({"spec": selection})).await?;
        composite.becomes(world.kinds.shape.selecting(selection)).await?;

        let change = json!({"compositionSelector": null, "compositionRevisionRef": {"name": "small-2"}});
        world.claim.patch(json!({"spec": change})).await?;
        composite.becomes(world.kinds.shape.selecting(change)).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn the_composites_choice_of_composition_is_copied_to_the_claim_where_the_claim_made_none() -> Result<()> {
    shapes(&COMPOSED, async |world| {
        let (shape, composite) = (world.kinds.shape, world.bind(json!({})).await?);
        let chosen =
            json!({"compositionRef": {"name": "small"}, "compositionRevisionSelector": {"matchLabels": {"a": "b"}}});
        let children = json!({"resourceRefs": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "child"}]});
        composite.patch(shape.selecting(merged(chosen.clone(), children.clone()))).await?;
        world.claim.becomes(json!({"spec": chosen})).await?;

        let own = json!({"compositionRef": {"name": "large"}});
        world.claim.patch(json!({"spec": own})).await?;
        composite.becomes(shape.selecting(merged(own, children))).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn an_automatic_revision_is_copied_to_the_claim_and_never_back() -> Result<()> {
    shapes(&COMPOSED, async |world| {
        let (shape, revision) = (world.kinds.shape, |name| json!({"compositionRevisionRef": {"name": name}}));
        let composite = world.bind(json!({"spec": {"compositionUpdatePolicy": "Automatic"}})).await?;
        for name in ["small-1", "small-2"] {
            composite.patch(shape.selecting(revision(name))).await?;
            world.claim.becomes(json!({"spec": revision(name)})).await?;
        }
        world.claim.patch(json!({"spec": revision("small-1")})).await?;
        world.claim.becomes(json!({"spec": revision("small-2")})).await?;
        composite.is(shape.selecting(revision("small-2"))).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn status_and_readiness_are_copied_to_the_claim_with_their_changes_and_removals() -> Result<()> {
    each_shape(async |world| {
        let composite = world.bind(json!({})).await?;
        for status in [json!({"endpoint": "a", "replica": "b"}), json!({"endpoint": "c", "replica": null})] {
            composite.patch_status(status.clone()).await?;
            world.claim.becomes(json!({"status": status})).await?;
        }
        composite.report(&[["Ready", "True", "Available"], ["Synced", "False", "ReconcileError"]]).await?;
        world.claim.condition("Ready", "True", "Available").await?;
        world.claim.condition("Synced", "True", "ReconcileSuccess").await?;
        composite.report(&[["Ready", "False", "Unavailable"]]).await?;
        world.claim.condition("Ready", "False", "Waiting").await.map(drop)
    })
    .await
}

#[tokio::test]
async fn only_the_conditions_that_the_composite_lists_for_its_claim_are_copied() -> Result<()> {
    shapes(&[Shape::Legacy], async |world| {
        let types = |claim: &Value| {
            let conditions = claim["status"]["conditions"].as_array().into_iter().flatten();
            let mut types: Vec<_> = conditions.filter_map(|it| it["type"].as_str().map(str::to_owned)).collect();
            types.sort();
            types
        };
        let composite = world.bind(json!({})).await?;
        composite.report(&[["BackedUp", "False", "NoBucket"], ["Internal", "True", "Yes"]]).await?;
        composite.patch_status(json!({"claimConditionTypes": ["BackedUp"]})).await?;
        let claim = world.claim.condition("BackedUp", "False", "NoBucket").await?;
        assert_eq!(types(&claim), ["BackedUp", "Ready", "Synced"]);

        composite.report(&[["BackedUp", "True", "Done"]]).await?;
        world.claim.condition("BackedUp", "True", "Done").await?;
        composite.patch_status(json!({"claimConditionTypes": null})).await?;
        world.claim.until("loses the condition", |claim| types(claim) == ["Ready", "Synced"]).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_spec_that_is_too_deep_to_decode_changes_nothing_and_harms_no_other_claim() -> Result<()> {
    let kinds = Kinds::own("deep", Shape::Legacy).await?;
    let mut crd = kinds.crd();
    crd.pointer_mut(SPEC_SCHEMA).context("no spec")?["x-kubernetes-preserve-unknown-fields"] = true.into();
    kinds.install(&crd, json!({})).await?;
    kinds.served().await?;
    let world = World::new(kinds).await?;
    let composite = world.bind(json!({"spec": {"size": 3}})).await?;
    world.settled().await?;
    let before = composite.get().await?;

    // Only kubectl can read such a claim back.
    let kubectl = async |arguments: &[&str]| {
        let mut command = tokio::process::Command::from(world.kinds.installation.cluster.kubectl());
        let claim = format!("{}/{}", world.kinds.claims, world.claim.name);
        let output =
            command.args([arguments[0], &claim, "-n", &world.namespace]).args(&arguments[1..]).output().await?;
        ensure!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
        anyhow::Ok(String::from_utf8(output.stdout)?)
    };
    let why = "more than 120 levels deep";
    for depth in [125, 130] {
        let patch = format!(r#"{{"spec": {{"size": 4, "deep": {}{}}}}}"#, "[".repeat(depth), "]".repeat(depth));
        kubectl(&["patch", "--type=merge", "-p", &patch]).await?;
        eventually("Synced says why", async || {
            let synced = kubectl(&["get", r#"-ojsonpath={.status.conditions[?(@.type=="Synced")]}"#]).await?;
            ensure!(synced.contains("False") && synced.contains(why), "it is {synced}");
            Ok(())
        })
        .await?;
        assert_eq!(composite.get().await?, before);
    }

    // A changed CRD makes the controller list all claims again.
    crd.pointer_mut(SPEC_SCHEMA).context("no spec")?["properties"]["engine"] = json!({"type": "string"});
    world.kinds.apply(&crd).await?;
    world.kinds.claim_crd().until("has the new field", |it| it["spec"].to_string().contains("engine")).await?;
    let other = world.another_claim("other");
    other.apply(json!({"spec": {}})).await?;
    world.bound(&other).await?;
    kubectl(&["delete", "--wait=false"]).await?;
    composite.goes().await
}

#[tokio::test]
async fn a_map_of_ten_thousand_keys_binds_and_follows_its_edits() -> Result<()> {
    each_shape(async |world| {
        let key = |n: u32| format!("an-option-with-a-long-name-{n}");
        let options: Value = (0..10_000).map(|n| (key(n), json!("1"))).collect();
        let composite = world.bind(json!({"spec": {"size": 1, "options": options}})).await?;
        let changed = json!({"spec": {"options": {key(0): null, key(1): "2", "new": "3"}}});
        world.claim.patch(changed.clone()).await?;
        composite.becomes(changed).await.map(drop)
    })
    .await
}
