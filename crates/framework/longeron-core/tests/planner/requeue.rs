//! A token's deadlines are met however long the other waits are. Here it is due at 200 and expires at 300.

use std::time::Duration;

use longeron_core::{
    ErrorClass, Time,
    plan::{self, Facts, Intervals, Outcome, Problem, Stage},
    wire::Action::{Create, Observe},
};

use crate::fixture::{Fixture, at};

const HOUR: Duration = Duration::from_secs(3600);

fn requeue_at(facts: &Facts, now: Time) -> Time {
    plan::requeue(facts, &Outcome::Idle, Intervals { poll: HOUR, retry: HOUR, sync: HOUR }, now).at
}

#[test]
fn a_failing_reset_is_tried_several_times_before_expiry() {
    let mut facts = Fixture::created().observed();
    assert_eq!(requeue_at(&facts, at(1)), at(200));
    facts.problems.push(Problem::new(Stage::Rotate, ErrorClass::Unknown, "no answer"));
    let reconciles = std::iter::successors(Some(at(200)), |now| Some(requeue_at(&facts, *now)));
    let (tries, later): (Vec<_>, Vec<_>) = reconciles.take(50).partition(|time| *time < at(300));
    assert!((5..30).contains(&tries.len()), "{tries:?}");
    assert!(later[0] < at(301), "the expiry is reported");
    assert_eq!(later[1], later[0] + HOUR, "then the backoff rules");
}

#[test]
fn a_deadline_that_passes_during_a_reconcile_is_not_slept_through() {
    for now in [200, 301] {
        assert!(requeue_at(&Fixture::created().observed(), at(now)) < at(now + 1), "at {now}");
    }
    let mut restricted = Fixture::created().allowing(&[Observe, Create]);
    for (now, next) in [(200, at(300)), (301, at(301) + HOUR)] {
        assert!(requeue_at(&restricted.observed(), at(now)) < at(now + 1), "unreported at {now}");
        restricted.next(now);
        assert_eq!(requeue_at(&restricted.observed(), at(now)), next, "reported at {now}");
    }
}
