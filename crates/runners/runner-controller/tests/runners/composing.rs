//! How a composite keeps exactly one child.

use std::time::Duration;

use anyhow::{Result, ensure};
use longeron_testkit::{ApiRequest, consistently, eventually, that};
use serde_json::json;
use sim_gitlab::PROJECT_ID;

use crate::{
    objects::{items, name},
    stack::{POOLS, PROJECT_RUNNERS, Stack},
    team::ready_pool,
};

const PAUSED: &str = "crossplane.io/paused";

/// The writes that succeeded and were not to a status, a Secret or an Event.
fn steps(writes: &[ApiRequest]) -> Vec<String> {
    let counts = |it: &&ApiRequest| it.code < 300 && it.subresource.is_none() && it.resource.contains("runner");
    let describe = |it: &ApiRequest| format!("{} {}", if it.dry_run { "try" } else { &it.verb }, it.resource);
    writes.iter().filter(counts).map(describe).collect()
}

#[tokio::test]
async fn a_childs_name_is_tried_and_saved_before_the_child_is_created() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let composite = pool.ready().await?.composite;
    let mut steps = steps(&pool.writes(&pool.stack.composites, &composite)?);
    // A save that loses a race with the claim's controller is followed by another try.
    steps.dedup_by(|a, b| a == b && a.starts_with("try"));
    assert_eq!(steps, ["try runners", "patch xrunnerpools", "create runners"]);
    pool.finish().await
}

#[tokio::test]
async fn a_deleted_child_comes_back() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let before = pool.ready().await?;
    pool.stack.remove(&before.runner).await?;
    let after = pool.ready_and("it has a new runner", |it| it.in_gitlab.id != before.in_gitlab.id).await?;
    assert_ne!(after.runner["metadata"]["uid"], before.runner["metadata"]["uid"]);
    pool.finish().await
}

#[tokio::test]
async fn replacing_the_composite_makes_no_second_child() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let (stack, before) = (pool.stack, pool.ready().await?);
    let mut spec = before.composite["spec"].clone();
    ensure!(spec.as_object_mut().and_then(|spec| spec.remove("resourceRefs")).is_some(), "its spec is {spec}");
    let metadata = json!({"name": name(&before.composite)});
    let manifest = tempfile::NamedTempFile::new()?;
    let replacement = json!({"apiVersion": POOLS, "kind": "XRunnerPool", "metadata": metadata, "spec": spec});
    std::fs::write(&manifest, replacement.to_string())?;
    eventually("no other write comes between", async || {
        let mut kubectl = tokio::process::Command::from(stack.cluster.kubectl());
        let output = kubectl.args(["replace", "--validate=false", "-f"]).arg(manifest.path()).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })
    .await?;

    let finalizers = &before.composite["metadata"]["finalizers"];
    let after = pool.ready_and("has its finalizer", |it| it.composite["metadata"]["finalizers"] == *finalizers).await?;
    assert_eq!(after.runner["metadata"]["uid"], before.runner["metadata"]["uid"]);
    let steps = steps(&pool.writes(&stack.composites, &after.composite)?);
    assert_eq!(steps.iter().filter(|step| *step == "create runners").count(), 1, "{steps:?}");
    pool.finish().await
}

#[tokio::test]
async fn a_childs_name_that_someone_else_took_is_left_to_them() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let (stack, before) = (pool.stack, pool.ready().await?);
    // This leaves the composite as it is between saving a name and creating the child.
    stack.annotate(&before.composite, PAUSED, Some("true")).await?;
    stack.condition(&before.composite, "Synced", "False", "ReconcilePaused").await?;
    stack.delete(&before.runner).await?;
    let theirs = json!({
        "apiVersion": PROJECT_RUNNERS,
        "kind": "Runner",
        "metadata": {"name": name(&before.runner), "namespace": pool.team.namespace},
        "spec": {
            "forProvider": {"projectId": PROJECT_ID},
            "providerConfigRef": {"kind": "ProviderConfig", "name": "default"},
            "writeConnectionSecretToRef": {"name": "theirs"},
        },
    });
    stack.apply(&theirs).await?;
    stack.condition(&theirs, "Ready", "True", "").await?;
    let (taken, their_id) = (stack.get(&theirs).await?, pool.team.only_runner()?.id);

    stack.annotate(&before.composite, PAUSED, None).await?;
    eventually("the pool has a runner of another name", async || {
        let status = stack.get(&pool.claim).await?["status"].take();
        let fresh = status["runnerName"].as_str().is_some_and(|it| it != name(&theirs));
        ensure!(fresh && status["runnerId"].as_u64() > Some(their_id), "its status is {status}");
        Ok(())
    })
    .await?;
    stack.delete(&pool.claim).await?;
    eventually("only theirs is left", async || that(pool.team.only_runner()?.id == their_id)).await?;
    let left = stack.get(&theirs).await?;
    for field in ["uid", "generation", "labels", "ownerReferences", "deletionTimestamp"] {
        assert_eq!(left["metadata"][field], taken["metadata"][field], "{field}");
    }
    stack.delete(&theirs).await?;
    pool.finish().await
}

#[tokio::test]
async fn a_composite_with_no_claim_composes_nothing_and_says_so() -> Result<()> {
    let (stack, metadata) = (Stack::shared().await?, json!({"name": "unclaimed"}));
    let spec = json!({"projectId": PROJECT_ID});
    let composite = json!({"apiVersion": POOLS, "kind": "XRunnerPool", "metadata": metadata, "spec": spec});
    stack.apply(&composite).await?;
    stack.condition(&composite, "Synced", "False", "no claim is bound").await?;
    let spec = stack.get(&composite).await?["spec"].take();
    ensure!(items(&spec["resourceRefs"]).is_empty(), "its spec is {spec}");
    let runners = stack.cluster.list(PROJECT_RUNNERS, "Runner", None).await?;
    ensure!(runners.iter().all(|it| it["metadata"]["ownerReferences"][0]["name"] != "unclaimed"), "it has a child");
    stack.delete(&composite).await
}

#[tokio::test]
async fn a_paused_composite_leaves_its_child_alone() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID, "tagList": ["old"]})).await?;
    let (stack, before) = (pool.stack, pool.ready().await?);
    stack.annotate(&before.composite, PAUSED, Some("true")).await?;
    stack.condition(&before.composite, "Synced", "False", "ReconcilePaused").await?;

    pool.apply(json!({"projectId": PROJECT_ID, "tagList": ["new"]})).await?;
    let is_edited = async || that(stack.get(&before.composite).await?["spec"]["tagList"] == json!(["new"]));
    eventually("the edit reaches the composite", is_edited).await?;
    let is_unchanged = async || that(stack.get(&before.runner).await?["spec"] == before.runner["spec"]);
    consistently(Duration::from_secs(1), "the Runner is unchanged", is_unchanged).await?;

    stack.annotate(&before.composite, PAUSED, None).await?;
    pool.ready_and("GitLab has the edit", |it| it.in_gitlab.tags == ["new"]).await?;
    pool.finish().await
}
