//! Rate limits: GitLab's own, the cap that the user sets, and backoff when an error's text keeps changing.

use std::time::Duration;

use anyhow::Result;
use chrono::TimeDelta;
use longeron_testkit::{eventually, eventually_within, that};
use longeron_tests::World;
use serde_json::json;
use sim_gitlab::{ADMIN_ID, Fault, LoggedRequest, Owner, PROJECT_ID, Role, Scope};

async fn cap(world: &World, per_minute: Option<i64>) -> Result<()> {
    let mut config = world.config(true);
    if let Some(per_minute) = per_minute {
        config["spec"]["maxRequestsPerMinute"] = json!(per_minute);
    }
    world.apply(&config).await
}

#[tokio::test]
async fn a_429_pauses_that_credential_as_long_as_told_and_no_other() -> Result<()> {
    let paused = World::private().await?;
    let other = World::with(paused.provider.clone(), Default::default()).await?;
    let (gitlab, user) = (&paused.gitlab, paused.gitlab.add_user("other"));
    gitlab.grant(user, Owner::Project(PROJECT_ID), Role::Maintainer);
    other.set_credential(&gitlab.add_token(user, &[Scope::Api])).await?;
    let mut config = other.config(true);
    config["spec"]["baseURL"] = json!(gitlab.url());
    other.apply(&config).await?;
    let refusal = |user, seconds| {
        Fault::on("*", "*").for_user(user).times(1).reply(429, "Retry later").header("retry-after", seconds)
    };
    gitlab.inject(refusal(ADMIN_ID, 3600));
    gitlab.inject(refusal(user, 3));
    paused.provider.start(&[])?;
    let sent_by = |user| gitlab.requests().into_iter().filter(|it| it.user == Some(user)).collect::<Vec<_>>();
    let answered = |requests: Vec<LoggedRequest>| requests.first().is_some_and(|it| it.status == 429);
    eventually("both checks are refused", async || that([ADMIN_ID, user].map(sent_by).map(answered) == [true; 2]))
        .await?;

    let waiting = paused.runner("build").apply().await?;
    waiting.condition("Synced", "False", "waiting for GitLab's rate limit").await?;
    other.runner("build").create().await?;
    assert_eq!(sent_by(ADMIN_ID).len(), 1);
    let resumed = sent_by(user);
    assert!(resumed[1].at - resumed[0].at >= TimeDelta::seconds(3), "{resumed:?}");
    // Its create was never sent, so there is nothing to wait for.
    waiting.delete().await
}

#[tokio::test]
async fn gitlabs_headers_keep_the_provider_from_a_429() -> Result<()> {
    let world = World::private().await?;
    world.gitlab.set_rate_limit_per(5, Duration::from_secs(3600));
    world.provider.start(&[])?;
    eventually("the limit has been stated", async || that(world.gitlab.requests().len() > 1)).await?;
    for index in 0..8 {
        world.runner(&format!("r{index}")).apply().await?;
    }
    for index in 0..8 {
        world.runner(&format!("r{index}")).condition("Synced", "False", "waiting for GitLab's rate limit").await?;
    }
    let requests = world.gitlab.requests();
    assert!(requests.len() <= 5 && requests.iter().all(|it| it.status != 429), "{requests:?}");
    Ok(())
}

#[tokio::test]
async fn the_cap_holds_until_it_is_lifted_and_a_create_that_it_stops_is_not_searched_for() -> Result<()> {
    let world = World::private().await?;
    assert!(cap(&world, Some(0)).await.is_err());
    cap(&world, Some(8)).await?;
    let runners: Vec<_> = (0..10).map(|index| world.runner(&format!("r{index}"))).collect();
    for runner in &runners {
        world.apply(&runner.manifest).await?;
    }
    world.provider.start(&[])?;
    for runner in &runners {
        runner.condition("Synced", "False", "maxRequestsPerMinute").await?;
    }
    // Requests can arrive later than they were sent, so this checks less than the whole minute.
    let requests = world.gitlab.requests();
    assert!(requests.windows(9).all(|run| run[8].at - run[0].at > TimeDelta::seconds(45)), "{requests:?}");

    cap(&world, None).await?;
    for runner in &runners {
        runner.ready().await?;
    }
    assert_eq!((world.requests_to("/user/runners").len(), world.requests_to("/projects/1/runners").len()), (10, 0));
    Ok(())
}

#[tokio::test]
async fn polls_that_use_up_the_cap_do_not_stop_a_renewal() -> Result<()> {
    let world = World::private().await?;
    world.provider.start(&[])?;
    world.gitlab.set_token_lifetime(Some(Duration::from_secs(30)));
    let runner = world.runner("build").create().await?;
    cap(&world, Some(8)).await?;
    runner.condition("Synced", "False", "maxRequestsPerMinute").await?;
    let so_far = runner.in_gitlab().await?.resets;
    let renewed = async || that(runner.in_gitlab().await?.resets > so_far);
    eventually_within(Duration::from_secs(200), "the token is renewed", renewed).await
}

#[tokio::test]
async fn error_text_that_keeps_changing_causes_no_hot_loop() -> Result<()> {
    let world = World::new().await?;
    // Otherwise polls would never reach the read that fails.
    world.gitlab.set_graphql(false);
    let runner = world.runner("build").create().await?;
    let path = format!("/api/v4/runners/{}", runner.id().await?);
    for request in 0..500 {
        let body = json!({"message": format!("500 Internal Server Error, request {request}")});
        world.gitlab.inject(Fault::on("GET", &path).times(1).reply(500, body));
    }
    let failures = || world.requests_to(&path).into_iter().filter(|it| it.status == 500).collect::<Vec<_>>();
    eventually("eight reads have failed", async || that(failures().len() >= 8)).await?;
    // The backoff adds up to six seconds by then. Load can only lengthen it.
    let failures = failures();
    assert!(failures[7].at - failures[0].at >= TimeDelta::seconds(3), "{failures:?}");
    Ok(())
}
