//! Runs the planner through seeded histories in a world that is all in memory, with no process, network or clock.
//!
//! `LONGERON_HISTORIES` sets how many, and `LONGERON_SEED` which. A failure is shrunk to a shortest history.
//! From 20,000 histories up, the harm that withheld evidence does is searched for. Below that, known histories show it.

mod cluster;
mod history;
mod oracle;
mod reconciler;
mod server;
mod world;

use std::{env, thread};

use history::{Event, Fault, Faults, History, histories};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use world::{Evidence, World};

/// The default number of histories, which takes a debug build about three seconds of CPU time.
const QUICK: u64 = 1_000;
/// How many histories it may take to find the harm that withheld evidence does.
const THOROUGH: u64 = 20_000;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// The shortest form of the first history that breaks a promise.
fn search(seed: u64, cases: u64, has_successors: bool, withheld: Option<Evidence>) -> Option<(String, History)> {
    let config = Config {
        cases: cases.try_into().expect("too many histories"),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 100_000,
        ..Config::default()
    };
    let play = |history: History| World::play(&history, withheld).map_err(TestCaseError::fail);
    match TestRunner::new(config).run(&histories(has_successors), play) {
        Ok(()) => None,
        Err(TestError::Fail(why, history)) => Some(shorten(why.to_string(), history, withheld)),
        Err(TestError::Abort(why)) => panic!("{why}"),
    }
}

/// Proptest removes events before it simplifies the rest, which can make more of them needless.
fn shorten(why: String, history: History, withheld: Option<Evidence>) -> (String, History) {
    let shorter = (0..history.events.len()).find_map(|index| {
        let mut shorter = history.clone();
        shorter.events.remove(index);
        World::play(&shorter, withheld).err().map(|why| (why, shorter))
    });
    shorter.map_or((why, history), |(why, shorter)| shorten(why, shorter, withheld))
}

#[test]
fn no_history_breaks_a_promise() {
    check_histories(false);
}

#[test]
fn no_history_with_successors_breaks_a_promise() {
    check_histories(true);
}

fn check_histories(has_successors: bool) {
    const THREADS: u64 = 2;
    let (count, seed) = (setting("LONGERON_HISTORIES", QUICK), setting("LONGERON_SEED", 1));
    let failures: Vec<_> = thread::scope(|scope| {
        let share =
            |index| scope.spawn(move || search(seed * THREADS + index, count.div_ceil(THREADS), has_successors, None));
        let shares: Vec<_> = (0..THREADS).map(share).collect();
        shares.into_iter().filter_map(|share| share.join().expect("the model panicked")).collect()
    });
    let failures: Vec<_> = failures.iter().map(|(why, history)| format!("{why}\n{history}")).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The shortest history that the search found for each kind of withheld evidence.
fn known_history(withheld: Evidence) -> History {
    use Event::*;
    let reconcile = |tenant| Reconcile(tenant, Faults::default());
    let killed = |write| Faults { fault: Some((write, Fault::KilledBefore)), ..Faults::default() };
    let impersonate = Impersonate { tenant: 2, resource: 0 };
    let events = match withheld {
        Evidence::Identities => vec![Apply(0), Apply(2), reconcile(2), RestoreServer],
        Evidence::Seals => vec![Apply(1), Reconcile(1, killed(5)), impersonate],
        Evidence::OtherOwners => {
            vec![
                Apply(0),
                reconcile(0),
                Forge { tenant: 1, victim: 0, annotations: false, status: true, attempt: false },
            ]
        }
        Evidence::Routes => vec![Apply(1), reconcile(1), impersonate],
        Evidence::Creators => {
            vec![
                StrangerCreates { in_our_project: true },
                Apply(0),
                Reconcile(0, Faults { stale_reads: 43, ..killed(1) }),
            ]
        }
        Evidence::Restores => {
            let restore = RestoreNamespace { tenant: 1, secret_comes_later: false, stale_owner: true };
            vec![Apply(1), reconcile(1), BackUpNamespace(1), restore]
        }
    };
    History { chooses_names: withheld == Evidence::Creators, has_successors: false, events }
}

#[test]
fn the_model_finds_the_harm_when_any_kind_of_evidence_is_withheld() {
    let searches = setting("LONGERON_HISTORIES", QUICK) >= THOROUGH;
    for withheld in Evidence::ALL {
        let harm = if searches {
            search(0, THOROUGH, false, Some(withheld))
        } else {
            let history = known_history(withheld);
            World::play(&history, Some(withheld)).err().map(|why| (why, history))
        };
        let Some((why, history)) = harm else { panic!("withholding {withheld:?} does no harm") };
        assert_eq!(World::play(&history, None), Ok(()), "with the evidence, {history}");
        println!("Without {withheld:?}: {why}\n{history}");
    }
}
