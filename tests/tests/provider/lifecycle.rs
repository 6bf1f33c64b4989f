//! A runner's ordinary life.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{Kind, World};
use serde_json::json;
use sim_gitlab::Fault;

/// Runs `test` on each kind of GitLab.
async fn on_each_gitlab(test: impl AsyncFn(&World) -> Result<()>) -> Result<()> {
    let worlds = World::of_each_profile().await?;
    let run = async |world: &World| test(world).await.with_context(|| format!("on GitLab {}", world.gitlab.profile()));
    try_join_all(worlds.iter().map(run)).await.map(drop)
}

#[tokio::test]
async fn every_kind_is_created_corrected_rotated_and_deleted_on_each_gitlab() -> Result<()> {
    on_each_gitlab(run_lifecycle_of_every_kind).await
}

async fn run_lifecycle_of_every_kind(world: &World) -> Result<()> {
    try_join_all(Kind::all().enumerate().map(async |(index, kind)| {
        let parameters = json!({"description": "build", "tagList": ["b", "a"], "maintenanceNote": "ours"});
        let runner = world.runner_of(kind, &format!("r{index}")).with_parameters(parameters).create().await?;
        let (token, details) = (runner.working_token().await?, runner.details().await?);
        assert_eq!(
            json!(details),
            json!({
                "token": token, "runner-token": token, "runner-registration-token": "", "url": world.gitlab.url(),
            })
        );
        let unmarked = async || that(runner.in_gitlab().await?.maintenance_note.as_deref() == Some("ours"));
        eventually("the marker is removed", unmarked).await?;
        runner.event("CreatedExternalResource", "").await?;

        world.gitlab.edit_runner(runner.id().await?, |it| it.description = Some("drifted".into()));
        runner.event("UpdatedExternalResource", "description").await?;
        let corrected = async || that(runner.in_gitlab().await?.description.as_deref() == Some("build"));
        eventually("the drift is corrected", corrected).await?;

        runner.annotate("longeron.dev/rotate-requested-at", Some("now")).await?;
        eventually("it has a new token", async || that(runner.working_token().await? != token)).await?;
        assert_eq!(runner.resets().await?, 1);

        runner.delete().await?;
        ensure!(runner.secret().await?.is_none(), "{kind:?} left its Secret");
        Ok(())
    }))
    .await?;
    assert_eq!(world.gitlab.runner_count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_create_costs_six_writes_and_a_settled_runner_none() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&[])?;
    world.runner("first").create().await?;
    let writes = || {
        let writes =
            world.provider.requests()?.into_iter().filter(|it| it.is_write() && !it.resource.ends_with("configs"));
        anyhow::Ok(writes.map(|it| format!("{} {}", it.verb, it.resource)).collect::<Vec<_>>())
    };
    world.runner("first").event("CreatedExternalResource", "").await?;
    let before = consistently(Duration::from_millis(500), "the log is written", async || writes()).await?.len();

    world.runner("second").create().await?.event("CreatedExternalResource", "").await?;
    let polls = || world.gitlab.requests().iter().filter(|it| it.path.contains("graphql")).count();
    let (settled_at, gitlab_writes) = (polls(), world.gitlab_writes());
    eventually("several polls have passed", async || that(polls() > settled_at + 8)).await?;

    let expected = [
        "create providerconfigusages",
        "patch runners",
        "create secrets",
        "patch runners",
        "patch runners",
        "create events",
    ];
    assert_eq!(writes()?[before..], expected);
    assert_eq!(world.gitlab_writes(), gitlab_writes);
    Ok(())
}

#[tokio::test]
async fn a_runner_deleted_in_gitlab_is_made_again_on_each_gitlab() -> Result<()> {
    on_each_gitlab(async |world| {
        let runner = world.runner("build").create().await?;
        let first = runner.id().await?;
        world.gitlab.delete_runner(first);
        if world.gitlab.profile().fine_grained {
            runner.condition("Synced", "False", "does not tell a fine-grained token").await?;
            runner.reconcile().await?;
            assert_eq!(world.gitlab.runner_count(), 0);
            runner.annotate("longeron.dev/confirm-gone", Some(&first.to_string())).await?;
        }
        eventually("it has another ID", async || that(runner.id().await? != first)).await?;
        runner.working_token().await?;
        runner.ready().await?;
        assert_eq!(world.gitlab.runner_count(), 1);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_interrupted_create_ends_in_one_runner_on_each_gitlab() -> Result<()> {
    on_each_gitlab(async |world| {
        world.gitlab.inject(Fault::on("POST", "*/user/runners").times(1).commit_then_drop());
        let runner = world.runner("build").create().await?;
        assert_eq!((runner.resets().await?, world.requests_to("/user/runners").len()), (1, 1));
        runner.delete().await?;
        that(world.gitlab.runner_count() == 0)
    })
    .await
}

#[tokio::test]
async fn a_former_manager_does_not_take_back_what_another_has_imported() -> Result<()> {
    let world = World::new().await?;
    let policies = |policy| json!({"spec": {"managementPolicies": [policy]}});
    let first = world.runner("first").create().await?.with(policies("Observe")).create().await?;
    let second = world.runner("second").importing(first.id().await?).create().await?;

    let first = first.with(policies("*")).apply().await?;
    first.condition("Synced", "False", "already managed by").await?;
    first.delete().await?;
    second.in_gitlab().await.map(drop)
}
