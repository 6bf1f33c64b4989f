//! Every assumption holds on every kind of GitLab that the simulator knows.

use std::time::Duration;

use futures::future::join_all;
use gitlab_contract::{Report, assumptions};
use sim_gitlab::{ADMIN_TOKEN, Config, Fault, Profile, Scope};

use crate::support::{World, only, printed};

const SHORT_LAG: Duration = Duration::from_millis(40);

async fn passes(world: &World) -> Report {
    let report = world.run(&assumptions()).await;
    assert_eq!(report.exit_code(), 0, "{}", printed(&report));
    assert_eq!(report.outcomes.len(), assumptions().len());
    assert!(!printed(&report).contains("glrt-") && !printed(&report).contains(&world.token));
    world.assert_clean();
    report
}

#[tokio::test]
async fn every_profile_passes_and_is_left_as_it_was() {
    let runs = Profile::each().into_iter().map(|mut profile| async move {
        profile.replica_lag = profile.replica_lag.map(|_| SHORT_LAG);
        let name = profile.to_string();
        let world = World::with(Config { profile, ..Config::default() }).await;
        world.sim.set_token_lifetime(Some(Duration::from_secs(86_400)));
        let report = passes(&world).await;
        let lacking: &[&str] =
            if name.contains("17.1") { &["list-created-at", "query-the-jobs-that-a-runner-could-take"] } else { &[] };
        assert_eq!(report.not_checked(), lacking, "{name}: {}", printed(&report));
    });
    join_all(runs).await;
}

#[tokio::test]
async fn an_administrator_is_held_to_a_user_s_complexity_limit() {
    for profile in ["17.1", "18.3"] {
        let mut world = World::new(profile).await;
        world.token = ADMIN_TOKEN.into();
        let text = printed(&passes(&world).await);
        assert!(text.contains("a user's limit is 250"), "{text}");
    }
}

#[tokio::test]
async fn a_licensed_gitlab_passes() {
    for profile in ["17.1", "18.3"] {
        let world = World::new(profile).await;
        world.sim.set_licensed(true);
        assert!(!printed(&passes(&world).await).contains("no push rules"));
    }
}

#[tokio::test]
async fn an_oauth_token_passes() {
    let mut world = World::new("18.3").await;
    world.token = world.sim.add_oauth_token(world.user, &[Scope::Api]);
    assert_eq!(passes(&world).await.not_checked(), ["token-expiry"]);
}

#[tokio::test]
async fn without_graphql_its_assumptions_are_not_checked() {
    let world = World::new("18.3").await;
    world.sim.set_graphql(false);
    let report = passes(&world).await;
    let names = report.outcomes.iter().map(|outcome| outcome.name.as_str());
    let of_graphql = names.filter(|name| ["graphql-", "query-", "short-sha"].iter().any(|it| name.starts_with(it)));
    assert_eq!(report.not_checked(), of_graphql.collect::<Vec<_>>());
}

#[tokio::test]
async fn what_graphql_withholds_is_broken_unless_the_token_is_fine_grained() {
    for (profile, broken, not_checked) in [("newest", 1, 0), ("fine-grained", 0, 1)] {
        let world = World::new(profile).await;
        world.sim.inject(Fault::on("POST", "/api/graphql").reply(200, r#"{"data":{"runner":null}}"#));
        let report = world.run(&only(&["short-sha"])).await;
        assert_eq!((report.broken().len(), report.not_checked().len()), (broken, not_checked), "{profile}");
    }
}

#[tokio::test]
async fn the_server_s_clock_may_differ_from_ours() {
    let world = World::new("18.3").await;
    world.sim.set_clock_offset(chrono::TimeDelta::hours(-3));
    assert_eq!(passes(&world).await.not_checked(), [""; 0]);
}

#[tokio::test]
async fn a_stale_read_and_a_rate_limit_break_nothing() {
    let world = World::new("18.3").await;
    world.sim.inject(Fault::on("POST", "/api/v4/user/runners").times(1).reply(429, "later").header("retry-after", 0));
    for method in ["GET", "PUT"] {
        world.sim.inject(Fault::on(method, "/api/v4/runners/*").times(1).reply(404, r#"{"message":"404 Not found"}"#));
    }
    let report = world.run(&only(&["partial-update"])).await;
    assert_eq!((report.exit_code(), report.not_checked()), (0, vec![]), "{}", printed(&report));
}
