//! Runs the planner through seeded histories in a world that is all in memory, with no process, network or clock.
//!
//! `LONGERON_HISTORIES` sets how many, and `LONGERON_SEED` which. A failure is shrunk to a shortest history.

mod cluster;
mod history;
mod judge;
mod server;
mod shell;
mod world;

use std::{env, thread};

use history::{History, histories};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use world::{Blindness, World};

/// Enough for a debug build to take a few seconds.
const QUICK: u64 = 2_000;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// The shortest form of the first history that breaks a promise.
fn search(seed: u64, cases: u64, blindness: Option<Blindness>) -> Option<(String, History)> {
    let config = Config {
        cases: cases.try_into().expect("too many histories"),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 100_000,
        ..Config::default()
    };
    let play = |history: History| World::play(&history, blindness).map_err(TestCaseError::fail);
    match TestRunner::new(config).run(&histories(), play) {
        Ok(()) => None,
        Err(TestError::Fail(why, history)) => Some(shorten(why.to_string(), history, blindness)),
        Err(TestError::Abort(why)) => panic!("{why}"),
    }
}

/// Proptest removes events before it simplifies the rest, which can make more of them needless.
fn shorten(why: String, history: History, blindness: Option<Blindness>) -> (String, History) {
    let shorter = (0..history.events.len()).find_map(|index| {
        let mut shorter = history.clone();
        shorter.events.remove(index);
        World::play(&shorter, blindness).err().map(|why| (why, shorter))
    });
    shorter.map_or((why, history), |(why, shorter)| shorten(why, shorter, blindness))
}

#[test]
fn no_history_breaks_a_promise() {
    const THREADS: u64 = 2;
    let (count, seed) = (setting("LONGERON_HISTORIES", QUICK), setting("LONGERON_SEED", 1));
    let failures: Vec<_> = thread::scope(|scope| {
        let share = |index| scope.spawn(move || search(seed * THREADS + index, count.div_ceil(THREADS), None));
        let shares: Vec<_> = (0..THREADS).map(share).collect();
        shares.into_iter().filter_map(|share| share.join().expect("the model panicked")).collect()
    });
    let failures: Vec<_> = failures.iter().map(|(why, history)| format!("{why}\n{history}")).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_model_finds_the_harm_when_any_kind_of_evidence_is_withheld() {
    for blindness in Blindness::ALL {
        let Some((why, history)) = search(0, 20_000, Some(blindness)) else { panic!("{blindness:?} does no harm") };
        assert_eq!(World::play(&history, None), Ok(()), "with the evidence, {history}");
        println!("Without {blindness:?}: {why}\n{history}");
    }
}
