//! A name that the connector chooses may already be someone else's.

use anyhow::Result;
use longeron_testkit::{eventually, that};
use serde_json::{Value, json};

use crate::shelf::{Jar, Pantry};

const EXTERNAL_NAME: &str = "crossplane.io/external-name";

fn spec(label: &str) -> Value {
    json!({"forProvider": {"label": label}})
}

fn label(pantry: &Pantry, name: &str) -> Option<String> {
    pantry.shelf.0.lock().get(name)?.label.clone()
}

async fn apply_annotated(pantry: &Pantry, name: &str, annotations: Value) -> Result<()> {
    let metadata = json!({"name": name, "annotations": annotations});
    let jar = json!({"apiVersion": pantry.api, "kind": "Jar", "metadata": metadata, "spec": spec("mine")});
    pantry.cluster.apply(&jar.to_string()).await
}

#[tokio::test]
async fn a_name_that_is_taken_is_refused_until_the_user_imports_it() -> Result<()> {
    let pantry = Pantry::open("taken").await?;
    pantry.shelf.0.lock().insert("a".into(), Jar::labelled("theirs"));
    pantry.apply("Jar", "a", spec("mine")).await?;
    pantry.refuses("a", "already exists, and this object did not create it").await?;
    pantry.delete("a").await?;
    assert_eq!(label(&pantry, "a").as_deref(), Some("theirs"));

    pantry.apply("Jar", "a", spec("mine")).await?;
    pantry.refuses("a", EXTERNAL_NAME).await?;
    pantry.annotate("a", json!({EXTERNAL_NAME: "a"})).await?;
    pantry.condition("a", "Ready", "True").await?;
    assert_eq!(label(&pantry, "a").as_deref(), Some("mine"));
    Ok(())
}

#[tokio::test]
async fn a_forged_attempt_proves_nothing() -> Result<()> {
    let pantry = Pantry::open("forged").await?;
    pantry.apply("Jar", "owner", spec("jam")).await?;
    let (owner, _) = pantry.condition("owner", "Ready", "True").await?;
    let mut annotations = owner["metadata"]["annotations"].clone();
    annotations["crossplane.io/external-create-pending"] = json!("2099-01-01T00:00:00Z");
    apply_annotated(&pantry, "forger", annotations).await?;
    pantry.refuses("forger", "already managed by").await?;
    pantry.delete("forger").await?;
    assert_eq!(label(&pantry, "owner").as_deref(), Some("jam"));
    Ok(())
}

#[tokio::test]
async fn an_unanswered_create_is_adopted_unless_the_connector_objects() -> Result<()> {
    let pantry = Pantry::open("unanswered").await?;
    pantry.apply("Jar", "ours", spec("slow")).await?;
    pantry.condition("ours", "Ready", "True").await?;
    pantry.delete("ours").await?;

    pantry.apply("Jar", "contested", spec("lost")).await?;
    pantry.refuses("contested", "no answer").await?;
    pantry.shelf.0.lock().insert("contested".into(), Jar::labelled("signed"));
    pantry.refuses("contested", "someone else took the name").await?;
    pantry.delete("contested").await?;
    assert_eq!(*pantry.shelf.0.lock(), [("contested".into(), Jar::labelled("signed"))].into());
    Ok(())
}

#[tokio::test]
async fn a_name_that_was_taken_just_before_the_create_is_left_alone() -> Result<()> {
    let pantry = Pantry::open("overtaken").await?;
    for name in ["deleted", "imported"] {
        pantry.apply("Jar", name, spec("late")).await?;
        pantry.refuses(name, "someone else took the name").await?;
    }
    pantry.delete("deleted").await?;
    assert_eq!(label(&pantry, "deleted").as_deref(), Some("theirs"));
    pantry.annotate("imported", json!({"longeron.dev/seal": null})).await?;
    pantry.condition("imported", "Ready", "True").await.map(drop)
}

#[tokio::test]
async fn only_its_owner_creates_a_thing_again() -> Result<()> {
    let pantry = Pantry::open("vanished").await?;
    pantry.apply("Jar", "owner", spec("jam")).await?;
    pantry.condition("owner", "Ready", "True").await?;
    apply_annotated(&pantry, "second", json!({EXTERNAL_NAME: "owner"})).await?;
    pantry.refuses("second", "already managed by").await?;
    pantry.annotate("owner", json!({"crossplane.io/paused": "true"})).await?;
    pantry.refuses("owner", "paused").await?;

    pantry.shelf.0.lock().clear();
    pantry.refuses("second", "create failed: owner is already managed by").await?;
    assert_eq!(label(&pantry, "owner"), None);
    pantry.annotate("owner", json!({"crossplane.io/paused": null})).await?;
    eventually("the owner creates it", async || that(label(&pantry, "owner").as_deref() == Some("jam"))).await
}
