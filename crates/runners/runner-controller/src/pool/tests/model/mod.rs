//! A model test: the real claim and composite controllers, against a cluster that exists only in memory.
//!
//! There is no process, socket or real clock. A history decides when each request is answered, and mixes in crashes,
//! lost and late replies, lagging watches, 404s for whole kinds, restores, name conflicts and edits. A failure is shrunk to its
//! shortest history. `LONGERON_HISTORIES` sets how many are tried, and `LONGERON_SEED` which.

mod cluster;
mod history;
mod invariants;
mod network;
mod other_controllers;
mod world;

use std::env;

use anyhow::{Context, Result, anyhow};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use self::{
    history::{Edit, Loss, Step, Tool},
    world::World,
};

const HISTORIES: u32 = 60;

fn setting(name: &str, default: u32) -> Result<u32> {
    env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("{name} must be a number")))
}

fn play(history: &[Step]) -> Result<()> {
    fastrand::seed(0);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?.block_on(async {
        let mut world = World::new()?;
        let played = async {
            for step in history {
                world.take(*step).await.with_context(|| format!("at {step:?}"))?;
            }
            world.finish().await.context("at the end")
        };
        played.await.map_err(|error| anyhow!("{error:#}\nwrites:{}", world.trace()))
    })
}

#[test]
fn no_history_destroys_leaks_or_strands_anything() -> Result<()> {
    let (cases, seed) = (setting("LONGERON_HISTORIES", HISTORIES)?, setting("LONGERON_SEED", 1)?);
    let rng_seed = RngSeed::Fixed(seed.into());
    let config = Config { cases, rng_seed, max_shrink_iters: 2000, failure_persistence: None, ..Config::default() };
    let test = |history: Vec<Step>| play(&history).map_err(|error| TestCaseError::fail(format!("{error:#}")));
    TestRunner::new(config).run(&history::any(), test).map_err(|error| match error {
        TestError::Fail(why, history) => anyhow!("{why}\nshortest history: {history:?}"),
        TestError::Abort(why) => anyhow!("{why}"),
    })
}

#[test]
fn a_pool_that_is_deleted_just_after_its_namespace_was_restored_leaves_nothing() -> Result<()> {
    let lose = Step::Lose(Loss::Namespace, Tool::Apply, 0);
    play(&[Step::Settle, lose, Step::Edit(Edit::Claim)])?;
    play(&[Step::Settle, Step::ToggleProvider, lose, Step::Edit(Edit::Claim), Step::Wait(8)])
}
