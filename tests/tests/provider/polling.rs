//! What polls cost, and what goes ahead of them.

use anyhow::Result;
use chrono::TimeDelta;
use futures::future::try_join_all;
use longeron_testkit::{eventually, that};
use longeron_tests::{Runner, World};
use serde_json::json;

const RUNNERS: usize = 12;

async fn fleet(world: &World) -> Result<Vec<Runner<'_>>> {
    world.gitlab.set_online(true);
    let runner = |n| world.runner(&format!("r{n}")).with_parameters(json!({"description": "wanted"})).create();
    let runners = try_join_all((0..RUNNERS).map(runner)).await?;
    try_join_all(runners.iter().map(|runner| runner.event("CreatedExternalResource", ""))).await?;
    let config =
        async || that(world.find(&world.config(true)).await?.is_some_and(|it| it["status"]["users"] == RUNNERS));
    eventually("the config has counted its users", config).await?;
    Ok(runners)
}

/// One request reads all the runners in each interval.
async fn await_polls(world: &World, polls: usize) -> Result<()> {
    let before = world.requests_to("/graphql").len();
    eventually("polls have passed", async || that(world.requests_to("/graphql").len() >= before + polls)).await
}

fn reads_of_single_runners(world: &World) -> usize {
    world.gitlab.requests().iter().filter(|it| it.method == "GET" && it.path.contains("/runners/")).count()
}

#[tokio::test]
async fn idle_polls_share_requests_and_leave_kubernetes_alone_with_graphql_or_without() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&[])?;
    let runners = fleet(&world).await?;
    await_polls(&world, 2).await?;
    let about_runners = || {
        let requests = world.provider.requests()?.into_iter();
        // The provider checks now and then for the CRDs that this installation lacks.
        anyhow::Ok(requests.filter(|it| it.is_write() || (it.verb == "get" && it.resource != "/livez")).count())
    };
    let before = about_runners()?;

    world.gitlab.clear_requests();
    await_polls(&world, 4).await?;
    assert_eq!(reads_of_single_runners(&world), 0);
    // Load can only lengthen the three intervals of a second that lie between four rounds.
    let batches = world.requests_to("/graphql");
    assert!(batches[3].at - batches[0].at >= TimeDelta::seconds(1), "{batches:?}");

    world.gitlab.set_graphql(false);
    eventually("each runner is read over REST", async || that(reads_of_single_runners(&world) > 2 * RUNNERS)).await?;
    assert_eq!(about_runners()?, before);
    world.gitlab.edit_runner(runners[0].id().await?, |it| it.description = None);
    runners[0].event("UpdatedExternalResource", "description").await.map(drop)
}

#[tokio::test]
async fn only_the_runner_that_has_drifted_is_read_by_itself() -> Result<()> {
    let world = World::new().await?;
    let runners = fleet(&world).await?;
    await_polls(&world, 2).await?;
    world.gitlab.clear_requests();
    let id = runners[5].id().await?;
    world.gitlab.edit_runner(id, |it| it.description = Some("drifted".into()));
    runners[5].event("UpdatedExternalResource", "description").await?;
    let own = world.requests_to(&format!("/runners/{id}")).iter().filter(|it| it.method == "GET").count();
    assert_eq!(reads_of_single_runners(&world), own);
    Ok(())
}

#[tokio::test]
async fn a_restart_costs_one_batch_and_no_write() -> Result<()> {
    let world = World::private().await?;
    let first = world.provider.start(&["--poll=1h"])?;
    fleet(&world).await?;
    first.terminate().await?;
    let writes = || anyhow::Ok(world.provider.requests()?.iter().filter(|it| it.is_write()).count());
    let before = writes()?;
    world.gitlab.clear_requests();

    world.provider.start(&[])?;
    await_polls(&world, 3).await?;
    assert_eq!((reads_of_single_runners(&world), writes()?), (0, before));
    Ok(())
}

#[tokio::test]
async fn a_new_runner_does_not_wait_for_the_caches_but_an_import_does() -> Result<()> {
    let world = World::private().await?;
    let first = world.provider.start(&[])?;
    let taken = world.runner("taken").create().await?.id().await?;
    first.kill()?;
    // The caches never sync while a kind is installed that the provider may not list.
    let mut excluded = world.provider.crds.iter().filter(|crd| crd.spec.group.starts_with("groups.gitlab.m."));
    let excluded = excluded.next().cloned().into_iter().collect::<Vec<_>>();
    world.cluster.install_crds(&excluded).await?;
    world.provider.grant_all_but(&excluded).await?;

    let other_owner = world.runner("other-owner").importing(taken).apply().await?;
    world.provider.start(&[])?;
    world.runner("new").create().await?;
    assert_eq!(other_owner.get().await?["status"]["conditions"], json!(null));

    world.provider.grant_all_but(&[]).await?;
    other_owner.condition("Synced", "False", "already managed by").await
}
