//! What a pool's user sees. Every test ends by deleting its pool, which must leave nothing and show no token.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use longeron_testkit::{consistently, eventually, that};
use serde_json::json;
use sim_gitlab::{AccessLevel, GROUP_ID, Owner, PROJECT_ID};

use crate::{
    pool::{Pool, detail},
    stack::Stack,
    team::{Team, ready_pool},
};

#[tokio::test]
async fn project_and_group_pools_get_a_working_token() -> Result<()> {
    for (spec, owner) in [
        (json!({"projectId": PROJECT_ID}), Owner::Project(PROJECT_ID)),
        (json!({"projectPath": "acme/app"}), Owner::Project(PROJECT_ID)),
        (json!({"groupId": GROUP_ID}), Owner::Group(GROUP_ID)),
        (json!({"groupPath": "acme"}), Owner::Group(GROUP_ID)),
    ] {
        let pool = ready_pool(spec).await?;
        let ready = pool.ready().await?;
        assert_eq!(ready.in_gitlab.owner, Some(owner));
        assert_eq!(detail(&ready.secret, "url")?.trim_end_matches('/'), pool.team.gitlab.url());
        assert_eq!(detail(&ready.secret, "runner-registration-token")?, "");
        assert_eq!(ready.secret["metadata"]["ownerReferences"][0]["uid"], ready.claim["metadata"]["uid"]);
        pool.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_pool_must_name_exactly_one_owner() -> Result<()> {
    let stack = Stack::shared().await?;
    let pool = Pool::new(stack, &Team::new(stack).await?, "build");
    for spec in [json!({}), json!({"projectId": PROJECT_ID, "groupId": GROUP_ID})] {
        let refusal = pool.apply(spec).await.err().context("it was accepted")?;
        ensure!(refusal.to_string().contains("xactly one"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_secret_follows_a_requested_rotation() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let id = pool.team.only_runner()?.id;
    for (request, resets) in [("first", 1), ("second", 2)] {
        pool.stack.annotate(&pool.claim, "longeron.dev/rotate-requested-at", Some(request)).await?;
        pool.ready_and("its token is reset", |it| (it.in_gitlab.id, it.in_gitlab.resets) == (id, resets)).await?;
    }
    pool.finish().await
}

#[tokio::test]
async fn the_secret_and_the_status_follow_a_rotation_that_comes_due() -> Result<()> {
    let stack = Stack::shared().await?;
    let pool = Pool::new(stack, &Team::new(stack).await?, "build");
    pool.team.gitlab.set_token_lifetime(Some(Duration::from_secs(4)));
    pool.apply(json!({"projectId": PROJECT_ID})).await?;
    let first = pool.ready().await?.in_gitlab;

    pool.team.gitlab.set_token_lifetime(Some(Duration::from_secs(86_400)));
    pool.ready_and("the status has the expiry of a later token", |it| {
        let expiry = it.in_gitlab.token_expires_at.map(|at| at.format("%FT%TZ").to_string());
        let lasts = it.in_gitlab.token_expires_at > Some(first.created_at + Duration::from_secs(3600));
        it.in_gitlab.id == first.id && lasts && it.claim["status"]["tokenExpiresAt"] == json!(expiry)
    })
    .await?;
    pool.finish().await
}

#[tokio::test]
async fn edits_and_removals_reach_gitlab() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID, "description": "old", "tagList": ["a", "b"]})).await?;
    let before = pool.team.only_runner()?;
    assert_eq!((before.description.as_deref(), before.tags), (Some("old"), vec!["a".into(), "b".into()]));

    let settings = json!({
        "projectId": PROJECT_ID, "description": "new", "maintenanceNote": "ours", "tagList": ["b"], "paused": true,
        "locked": true, "runUntagged": false, "accessLevel": "ref_protected", "maximumTimeout": 900,
    });
    pool.apply(settings).await?;
    let edited = pool.ready_and("GitLab has the edit", |it| it.in_gitlab.paused).await?.in_gitlab;
    assert_eq!((edited.description.as_deref(), edited.maintenance_note.as_deref()), (Some("new"), Some("ours")));
    assert_eq!((edited.locked, edited.run_untagged, edited.maximum_timeout), (true, false, Some(900)));
    assert_eq!((edited.tags, edited.access_level), (vec!["b".into()], AccessLevel::RefProtected));

    pool.apply(json!({"projectId": PROJECT_ID, "tagList": [], "runUntagged": true})).await?;
    let ready = pool.ready_and("GitLab has no tag", |it| it.in_gitlab.tags.is_empty()).await?;
    let parameters = &ready.runner["spec"]["forProvider"];
    ensure!(ready.composite["spec"]["description"].is_null(), "the composite's spec is {}", ready.composite["spec"]);
    ensure!(parameters["description"].is_null() && parameters["paused"].is_null(), "the Runner has {parameters}");
    assert_eq!((ready.in_gitlab.id, ready.in_gitlab.resets), (before.id, 0));
    pool.finish().await
}

#[tokio::test]
async fn another_project_or_scope_replaces_the_runner() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let (other, composite) = (pool.team.gitlab.add_project("acme/other"), pool.ready().await?.composite);
    for (spec, owner) in
        [(json!({"projectId": other}), Owner::Project(other)), (json!({"groupId": GROUP_ID}), Owner::Group(GROUP_ID))]
    {
        pool.apply(spec).await?;
        let ready = pool.ready_and("its only runner has the new owner", |it| it.in_gitlab.owner == Some(owner)).await?;
        assert_eq!(ready.composite["metadata"]["uid"], composite["metadata"]["uid"]);
    }
    pool.finish().await
}

#[tokio::test]
async fn a_mistyped_project_does_not_cost_the_runner_that_works() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID})).await?;
    let before = pool.ready().await?.in_gitlab.id;
    pool.apply(json!({"projectPath": "acme/typo"})).await?;
    pool.stack.condition(&pool.claim, "RunnerReady", "False", "acme/typo").await?;
    pool.apply(json!({"projectId": PROJECT_ID})).await?;
    assert_eq!(pool.ready().await?.in_gitlab.id, before);
    pool.finish().await
}

#[tokio::test]
async fn a_missing_provider_config_is_explained_on_the_claim_until_it_is_there() -> Result<()> {
    let stack = Stack::shared().await?;
    let pool = Pool::new(stack, &Team::without_config(stack).await?, "build");
    pool.apply(json!({"projectId": PROJECT_ID, "providerConfigName": "belated"})).await?;
    stack.condition(&pool.claim, "RunnerReady", "False", "belated").await?;
    stack.condition(&pool.claim, "Ready", "False", "Waiting").await?;

    stack.apply(&pool.team.config("belated")).await?;
    pool.ready().await?;
    pool.finish().await
}

#[tokio::test]
async fn a_settled_pool_causes_no_writes() -> Result<()> {
    let pool = ready_pool(json!({"projectId": PROJECT_ID, "tagList": ["a"]})).await?;
    let (stack, ready) = (pool.stack, pool.ready().await?);
    let writes = || {
        let [claims, composites] = [&stack.claims, &stack.composites].map(|it| pool.writes(it, &ready.composite));
        anyhow::Ok([claims?, composites?].concat())
    };
    let settled = eventually("the last writes are logged", async || {
        let before = writes()?;
        consistently(Duration::from_millis(500), "no more come", async || that(writes()? == before)).await?;
        Ok(before)
    })
    .await?;

    // Each of these queues a reconcile, and gives it nothing to do.
    for object in [&ready.claim, &ready.composite, &ready.runner, &ready.secret] {
        stack.annotate(object, "example.kubernetes.io/nudge", Some("1")).await?;
    }
    consistently(Duration::from_secs(2), "the controllers write nothing", async || {
        let now = writes()?;
        ensure!(now == settled, "there were {} writes, and now there are {now:#?}", settled.len());
        Ok(())
    })
    .await?;
    pool.finish().await
}
