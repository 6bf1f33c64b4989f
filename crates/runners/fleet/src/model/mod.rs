//! Runs the real reconciler through random histories, against a cluster and a CI server in memory.
//!
//! There is no process, network or clock. The seed is fixed, and a failure is shrunk to a short history.
//! `LONGERON_HISTORIES` sets how many are run, and `LONGERON_SEED` chooses others.

mod api_server;
mod ci_server;
mod controller;
mod history;
mod invariants;
mod world;

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

use self::{ci_server::Flavor, history::Run};
use crate::kind::Kind;

/// For all four tests together.
const HISTORIES: u32 = 200;

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn check(flavor: Flavor, kind: Kind) {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: setting("LONGERON_HISTORIES", HISTORIES).div_ceil(4),
        rng_seed: RngSeed::Fixed(setting("LONGERON_SEED", 1)),
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Default::default()
    });
    let result = runner.run(&prop::collection::vec(history::any_step(), 0..30), |steps| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let outcome = runtime.block_on(async { Run::new(flavor, kind).play(&steps).await });
        outcome.map_err(|why| TestCaseError::fail(format!("{why:#}")))
    });
    if let Err(error) = result {
        panic!("{flavor:?}, {kind:?}: {}", error.to_string().split_whitespace().collect::<Vec<_>>().join(" "));
    }
}

#[test]
fn a_deployment_on_github_survives_any_history() {
    check(Flavor::GitHub, Kind::Deployment);
}

#[test]
fn an_autoscaler_on_github_survives_any_history() {
    check(Flavor::GitHub, Kind::Autoscaling);
}

#[test]
fn a_deployment_on_gitlab_survives_any_history() {
    check(Flavor::GitLab, Kind::Deployment);
}

#[test]
fn an_autoscaler_on_gitlab_survives_any_history() {
    check(Flavor::GitLab, Kind::Autoscaling);
}
