//! Groups, projects, members, variables and tokens.

mod access;
mod conformance;
mod members;
mod namespaces;
mod tokens;
mod variables;

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use longeron_testkit::{consistently, eventually, that};
use longeron_tests::{MASKED_VALUE, Managed, World};
use serde_json::{Value, json};

/// Waits until several polls in a row write nothing to GitLab or to `objects`.
async fn await_quiet(world: &World, objects: &[&Managed<'_>]) -> Result<()> {
    let state = async || {
        let stored = try_join_all(objects.iter().map(|object| object.get())).await?;
        anyhow::Ok((stored, world.gitlab_writes()))
    };
    eventually("nothing is written", async || {
        let before = state().await?;
        consistently(Duration::from_millis(2500), "it stays quiet", async || that(state().await? == before)).await
    })
    .await
}

fn spec(parameters: Value) -> Value {
    json!({"spec": {"forProvider": parameters}})
}

async fn lives_and_goes(profile: &str, is_namespaced: bool) -> Result<()> {
    let (world, _) = World::for_teams(profile).await?;
    world.set_credential(sim_gitlab::ADMIN_TOKEN).await?;
    let team = world.apply_team(is_namespaced, "payments").await?;
    for object in &team {
        let shown = json!([object.ready().await?, object.events().await?]).to_string();
        assert!(!shown.contains(MASKED_VALUE) && !shown.contains("simulated-registration"), "{shown}");
    }
    assert_eq!(world.gitlab.projects(), ["acme/app", "acme/payments/api"]);
    assert_eq!(team[1].details().await?["runnersToken"], "simulated-registration-token-p2");
    let mut published = Vec::new();
    for token in &team[7..] {
        published.push(token.details().await?["token"].clone());
    }
    let live: Vec<_> = world.gitlab.live_tokens().into_iter().map(|token| token.secret).collect();
    assert!(live.len() == 4 && published.iter().all(|token| live.contains(token)));
    await_quiet(&world, &team.iter().collect::<Vec<_>>()).await?;

    // The group is deleted first, so it has to wait for what it holds.
    for object in &team {
        object.remove().await?;
    }
    try_join_all(team.iter().map(Managed::gone)).await?;
    assert_eq!((world.gitlab.groups(), world.gitlab.live_tokens()), (vec!["acme".to_owned()], vec![]));
    assert_eq!(world.gitlab.variable(None, "payments", "*"), None);
    assert!(!world.provider.log().contains(MASKED_VALUE));
    Ok(())
}

#[tokio::test]
async fn a_namespaced_team_is_made_left_alone_and_deleted_on_the_oldest_gitlab() -> Result<()> {
    lives_and_goes("17.1,sub-path", true).await
}

#[tokio::test]
async fn a_cluster_scoped_team_is_made_left_alone_and_deleted_on_the_newest_gitlab() -> Result<()> {
    lives_and_goes("fine-grained,replicas=1s", false).await
}

#[tokio::test]
async fn a_poll_lists_each_owner_s_items_and_still_finds_drift() -> Result<()> {
    let (world, _) = World::for_teams("18.3").await?;
    let variable = |n| {
        world.managed("Variable.groups", &format!("v{n}"), json!({"groupId": 1, "key": format!("V{n}"), "value": "a"}))
    };
    let project = |n| world.managed("Project.projects", &format!("p{n}"), json!({"namespaceId": 1}));
    let objects = try_join_all((0..3).flat_map(|n| [variable(n).create(), project(n).create()])).await?;
    eventually("two polls in a row are lists alone", async || {
        world.gitlab.clear_requests();
        eventually("it polls twice", async || that(world.requests_to("/groups/1/variables").len() > 2)).await?;
        let paths: Vec<_> = world.gitlab.requests().into_iter().map(|request| request.path).collect();
        // The world's unused config asks for the user.
        ensure!(
            paths.iter().all(|path| ["/variables", "/projects", "/user"].iter().any(|it| path.ends_with(it))),
            "{paths:?}"
        );
        Ok(())
    })
    .await?;
    world.gitlab.call("PUT", "/groups/1/variables/V1", json!({"value": "b"}))?;
    let value = || world.gitlab.variable(Some(sim_gitlab::Owner::Group(1)), "V1", "*");
    eventually("the value is put back", async || that(value().as_deref() == Some("a"))).await?;
    await_quiet(&world, &objects.iter().collect::<Vec<_>>()).await
}
