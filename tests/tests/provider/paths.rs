//! Owners named by path.

use std::time::Duration;

use anyhow::Result;
use longeron_testkit::{eventually, that};
use longeron_tests::{Kind, Owner as Level, Runner, World};
use serde_json::json;
use sim_gitlab::{Fault, Owner, PROJECT_ID};

fn at<'a>(world: &'a World, name: &str, path: &str) -> Runner<'a> {
    world.runner(name).with_parameters(json!({"projectId": null, "projectPath": path}))
}

async fn goes_on_rotating(runner: &Runner<'_>) -> Result<()> {
    let so_far = runner.in_gitlab().await?.resets;
    eventually("it is rotated twice more", async || that(runner.in_gitlab().await?.resets > so_far + 1)).await
}

#[tokio::test]
async fn a_path_in_any_case_names_the_owner_and_the_spec_gains_no_id() -> Result<()> {
    let world = World::new().await?;
    let (project, group) = (world.gitlab.add_project("team/sub.x/c++_a-1.json"), world.gitlab.add_group("team/sub.x"));
    let of_group = world.runner_of(Kind { owner: Level::Group, namespaced: false }, "deploy");
    for (runner, owner) in [
        (at(&world, "build", "Team/Sub.x/C++_a-1.json"), Owner::Project(project)),
        (of_group.with_parameters(json!({"groupId": null, "groupPath": "TEAM/sub.x"})), Owner::Group(group)),
    ] {
        let runner = runner.create().await?;
        assert_eq!(runner.in_gitlab().await?.owner, Some(owner));
        runner.reconcile().await?;
        assert_eq!(runner.ready().await?["spec"]["forProvider"], runner.manifest["spec"]["forProvider"]);
    }
    assert_eq!(world.gitlab.requests().iter().filter(|it| it.path.contains("team%2F")).count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_path_that_names_nothing_creates_nothing() -> Result<()> {
    let world = World::new().await?;
    for (runner, why) in [
        (at(&world, "missing", "acme/missing"), "no such project"),
        (at(&world, "query", "acme/app?x=1#y"), "no such project"),
        (at(&world, "escaped", "acme%2Fapp"), "no such project"),
        (at(&world, "dots", "acme/../acme/app"), "projectPath is not a path"),
        (at(&world, "number", "1"), "use projectId"),
    ] {
        let runner = runner.apply().await?;
        runner.condition("Synced", "False", why).await?;
        runner.delete().await?;
    }
    assert_eq!(world.gitlab_writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_project_that_appears_later_gets_its_runner() -> Result<()> {
    let world = World::new().await?;
    let runner = at(&world, "build", "acme/later").apply().await?;
    runner.condition("Synced", "False", "read_api").await?;
    world.gitlab.add_project("acme/later");
    runner.ready().await.map(drop)
}

#[tokio::test]
async fn a_runner_moves_with_its_project_but_not_with_its_path() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.set_token_lifetime(Some(Duration::from_secs(3)));
    let runner = at(&world, "build", "acme/app").create().await?;
    let (id, other) = (runner.id().await?, world.gitlab.add_project("acme/other"));
    world.gitlab.move_project(PROJECT_ID, "elsewhere/renamed");
    goes_on_rotating(&runner).await?;
    runner.ready().await?;

    for (path, why) in [("acme/other", format!("not project {other}")), ("acme/typo", "elsewhere/renamed".into())] {
        at(&world, "build", path).apply().await?.condition("Synced", "False", &why).await?;
        goes_on_rotating(&runner).await?;
    }
    at(&world, "build", "elsewhere/renamed").create().await?;
    assert_eq!(world.runner_ids(), [id]);
    runner.delete().await?;
    that(world.gitlab.runner_count() == 0)
}

#[tokio::test]
async fn a_create_whose_reply_was_lost_is_found_by_a_former_path() -> Result<()> {
    let world = World::new().await?;
    world.gitlab.move_project(PROJECT_ID, "elsewhere/renamed");
    world.gitlab.inject(Fault::on("POST", "/api/v4/user/runners").times(1).commit_then_drop());
    let runner = at(&world, "build", "acme/app").create().await?;
    runner.working_token().await?;
    assert_eq!((world.runner_ids(), world.requests_to("/user/runners").len()), (vec![runner.id().await?], 1));
    Ok(())
}

#[tokio::test]
async fn an_import_needs_the_path_of_the_runners_owner() -> Result<()> {
    let world = World::new().await?;
    let id = world.gitlab.add_runner(Some(Owner::Project(world.gitlab.add_project("acme/other")))).id;
    for (path, why) in [("acme/app", "belongs to project"), ("acme/typo", "cannot be checked")] {
        at(&world, "build", path).importing(id).apply().await?.condition("Synced", "False", why).await?;
    }
    assert_eq!(world.gitlab_writes(), [""; 0]);
    at(&world, "build", "acme/other").importing(id).apply().await?.condition("Synced", "True", "").await
}
