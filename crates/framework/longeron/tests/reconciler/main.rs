//! The reconciler as a provider author meets it: through the public API, against a real API server.

mod chosen_names;
mod shelf;

use anyhow::{Context, Result};
use longeron_kube::internal::cluster::{Api, Filter, Store};
use longeron_testkit::{eventually, that};
use serde_json::json;
use shelf::Pantry;

#[tokio::test]
async fn a_panic_or_an_undecodable_object_affects_that_object_alone() -> Result<()> {
    let pantry = Pantry::open("isolation").await?;
    pantry.apply("Jar", "panics", json!({"forProvider": {"label": "explosive"}})).await?;
    pantry.apply("Jar", "garbled", json!({"forProvider": {"lid": "not an address"}})).await?;
    pantry.apply("Jar", "sound", json!({"forProvider": {}})).await?;

    let (_, why) = pantry.condition("panics", "Synced", "False").await?;
    assert!(why.starts_with("observe failed: the provider panicked") && !why.contains("explosive"), "{why}");
    let (_, why) = pantry.condition("garbled", "Synced", "False").await?;
    assert!(why.starts_with("spec.forProvider.lid is not valid"), "{why}");
    pantry.condition("sound", "Ready", "True").await?;

    for name in ["panics", "garbled"] {
        pantry.apply("Jar", name, json!({"forProvider": {"label": "jam"}})).await?;
        pantry.condition(name, "Ready", "True").await?;
    }
    Ok(())
}

#[tokio::test]
async fn details_accumulate_in_the_secret_and_go_with_the_object() -> Result<()> {
    let pantry = Pantry::open("details").await?;
    let (cluster, namespace) = (pantry.cluster, pantry.cluster.namespace("details").await?);
    let secret = async || cluster.get("v1", "Secret", Some(&namespace), "jar").await;
    for (label, encoded) in [("jam", "amFt"), ("tea", "dGVh")] {
        let spec = json!({
            "forProvider": {"label": label},
            "writeConnectionSecretToRef": {"name": "jar", "namespace": namespace},
        });
        pantry.apply("Jar", "a", spec).await?;
        let (jar, _) = pantry.condition("a", "Ready", "True").await?;
        let secret = secret().await?.context("no Secret")?;
        assert_eq!(secret["data"], json!({"label": encoded, "seal": "c2hvd24gb25jZQ=="}));
        assert_eq!(secret["metadata"]["annotations"]["longeron.dev/owner-uid"], jar["metadata"]["uid"]);
        assert!(secret["metadata"]["ownerReferences"].is_null(), "the seal cannot be read again");
    }
    cluster.remove(&pantry.api, "Jar", None, "a").await?;
    eventually("the Secret is gone", async || that(secret().await?.is_none())).await?;
    assert!(pantry.shelf.0.lock().is_empty());
    Ok(())
}

#[tokio::test]
async fn late_initialisation_needs_its_policy() -> Result<()> {
    let pantry = Pantry::open("late").await?;
    for (name, policies, grams) in
        [("all", json!(["*"]), json!(500)), ("some", json!(["Observe", "Create"]), json!(null))]
    {
        pantry.apply("Jar", name, json!({"forProvider": {}, "managementPolicies": policies})).await?;
        let (jar, _) = pantry.condition(name, "Ready", "True").await?;
        assert_eq!(jar["spec"]["forProvider"]["grams"], grams, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_that_is_not_listed_yet_takes_in_new_objects_from_before_and_after_its_start() -> Result<()> {
    let cluster = Pantry::open("ahead").await?.cluster;
    let namespace = cluster.namespace("ahead").await?;
    let apply = async |name: &str, age: &str| {
        let metadata = json!({"name": name, "namespace": namespace, "labels": {"age": age}});
        cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string()).await
    };
    apply("other", "old").await?;
    apply("before", "new").await?;
    let store = Store::new(Api::core(&cluster.client()?, "ConfigMap"), Filter::All, |_| {});
    let follow = async {
        eventually("the earlier one is cached", async || that(store.all().len() == 1)).await?;
        apply("after", "new").await?;
        eventually("so is the later one", async || that(store.all().len() == 2)).await?;
        that(store.all().iter().all(|it| it.meta.name != "other"))
    };
    tokio::select! {
        () = store.prefetch(|meta| meta.labels.get("age") == Some("new")) => anyhow::bail!("it gave up"),
        followed = follow => followed,
    }
}
