use chrono::TimeDelta;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{Stage::*, *};

const SCALE_DOWN_DELAY: TimeDelta = TimeDelta::seconds(60);
const PROGRESS_DEADLINE: TimeDelta = TimeDelta::seconds(5);

fn at(seconds: i64) -> Time {
    Time::from_timestamp(seconds, 0).unwrap()
}

fn replica(stage: Stage, created_at: i64) -> ReplicaState {
    ReplicaState {
        stage,
        created_at: at(created_at),
        busy: false,
        stable_at: None,
        outdated: false,
        token_revoked: false,
        terminating: false,
        revision_index: 0,
        can_be_copied: false,
    }
}

fn desired(size: Size, jobs: Option<usize>) -> Desired {
    Desired {
        size,
        jobs,
        jobs_are_stale: false,
        can_start: true,
        scale_down_delay: SCALE_DOWN_DELAY,
        progress_deadline: PROGRESS_DEADLINE,
    }
}

fn drained(plan: &Plan) -> Vec<usize> {
    plan.drain.iter().map(|(index, _)| *index).collect()
}

#[test]
fn the_unstarted_go_first_then_the_oldest_idle_and_the_busy_last() {
    let busy = ReplicaState { busy: true, ..replica(Available, 0) };
    let replicas = [busy, replica(Available, 2), replica(Available, 1), replica(Starting, 3), replica(NoPod, 4)];
    assert_eq!(drained(&plan(&desired(Size::Fixed(0), None), &replicas, at(5))), [4, 3, 2, 1, 0]);
}

#[test]
fn an_old_pod_that_must_go_on_serving_gets_the_new_token() {
    let old = ReplicaState { outdated: true, token_revoked: true, ..replica(Available, 0) };
    let plan = plan(
        &desired(Size::Fixed(1), None),
        &[old, ReplicaState { token_revoked: true, ..replica(Starting, 1) }],
        at(2),
    );
    assert_eq!((plan.update_token, plan.drain, plan.start), (vec![0], vec![(1, DrainReason::TokenRevoked)], 1));
}

/// A one-job replica of an earlier revision.
fn old(stage: Stage, created_at: i64) -> ReplicaState {
    ReplicaState { outdated: true, revision_index: 1, can_be_copied: true, ..replica(stage, created_at) }
}

#[test]
fn an_old_pod_is_replaced_after_its_one_job_only_while_the_new_are_overdue() {
    let outline = |replicas: &[ReplicaState], now| {
        let plan = plan(&desired(Size::Fixed(1), None), replicas, at(now));
        (plan.copy, drained(&plan), plan.requeue_at)
    };
    let (done, stuck) = (old(Finished, 0), replica(Starting, 10));
    assert_eq!(outline(&[done, stuck], 14), (0, vec![], Some(at(15))));
    assert_eq!(outline(&[done, stuck], 15), (1, vec![], None));
    assert_eq!(outline(&[done, replica(Failed { retry_at: None }, 10)], 11), (1, vec![], None));
    assert_eq!(outline(&[done, stuck, old(NoPod, 15)], 16), (0, vec![], None));
    assert_eq!(outline(&[done, stuck, old(Failed { retry_at: Some(at(20)) }, 15)], 16), (0, vec![], Some(at(20))));
    assert_eq!(outline(&[done, stuck, old(Available, 15)], 16), (0, vec![], None));
    assert_eq!(outline(&[done, stuck, ReplicaState { revision_index: 2, ..old(Starting, 5) }], 16), (1, vec![2], None));
    assert_eq!(outline(&[done, replica(Available, 10)], 16), (0, vec![0], None));
}

#[test]
fn the_last_old_replica_is_retained_however_its_pod_ends_and_even_if_nothing_can_start() {
    let (failed, evicted) =
        (old(Failed { retry_at: Some(at(20)) }, 0), ReplicaState { terminating: true, ..old(Available, 0) });
    let outline = |last, can_start, now| {
        let plan =
            plan(&Desired { can_start, ..desired(Size::Fixed(1), None) }, &[last, replica(Starting, 10)], at(now));
        (plan.retain, plan.copy, drained(&plan))
    };
    for last in [old(Finished, 0), failed, evicted] {
        assert_eq!(outline(last, true, 20), (Some(0), 1, vec![]));
        assert_eq!(outline(last, false, 20), (Some(0), 0, vec![]));
    }
    assert_eq!(outline(failed, true, 19), (None, 0, vec![]));
}

#[test]
fn a_new_pod_takes_over_only_once_it_is_stable_or_has_a_job() {
    let fresh = ReplicaState { stable_at: Some(at(12)), ..replica(Available, 10) };
    for last in [old(Finished, 0), old(Available, 0)] {
        let plan = |new, now| plan(&desired(Size::Fixed(1), None), &[last, new], at(now));
        assert_eq!((drained(&plan(fresh, 11)), plan(fresh, 11).requeue_at), (vec![], Some(at(12))));
        assert_eq!(drained(&plan(fresh, 12)), [0]);
        assert_eq!(drained(&plan(ReplicaState { busy: true, ..fresh }, 11)), [0]);
    }
}

#[test]
fn a_failed_pod_keeps_its_place_until_its_backoff_ends() {
    let replicas = [replica(Failed { retry_at: Some(at(5)) }, 0)];
    let [before, after] = [4, 5].map(|now| plan(&desired(Size::Fixed(1), None), &replicas, at(now)));
    assert_eq!((before.start, drained(&before), before.requeue_at), (0, vec![], Some(at(5))));
    assert_eq!((after.start, drained(&after)), (1, vec![0]));
}

#[test]
fn a_fatal_exit_stops_its_own_revision_only() {
    let (halted, desired) =
        (replica(Failed { retry_at: None }, 0), desired(Size::Autoscaled { min: 0, max: 5 }, Some(3)));
    assert_eq!(plan(&desired, &[halted], at(999)).start, 0);
    assert_eq!(plan(&desired, &[ReplicaState { outdated: true, ..halted }], at(999)).start, 3);
}

#[test]
fn a_new_pod_outlasts_a_lull_but_not_a_lower_maximum() {
    let replicas = [replica(Available, 0), replica(Available, 10)];
    let lull = plan(&desired(Size::Autoscaled { min: 0, max: 2 }, Some(0)), &replicas, at(60));
    assert_eq!((drained(&lull), lull.requeue_at), (vec![0], Some(at(70))));
    assert_eq!(drained(&plan(&desired(Size::Autoscaled { min: 0, max: 1 }, Some(0)), &replicas, at(20))), [0]);
}

#[test]
fn each_rule_starts_and_drains_what_it_says() {
    use DrainReason::*;
    let idle = replica(Available, 0);
    let [busy, outdated] = [ReplicaState { busy: true, ..idle }, ReplicaState { outdated: true, ..idle }];
    let [revoked, terminating] =
        [ReplicaState { token_revoked: true, ..idle }, ReplicaState { terminating: true, ..idle }];
    let fixed = |size| desired(Size::Fixed(size), None);
    let auto = |min, max, jobs| desired(Size::Autoscaled { min, max }, jobs);
    let stale = Desired { jobs_are_stale: true, ..auto(0, 5, Some(0)) };
    let no_template = Desired { can_start: false, ..fixed(2) };
    for (rule, desired, replicas, start, drain) in [
        ("missing replicas start", fixed(3), vec![idle], 2, vec![]),
        ("nothing starts without a template", no_template, vec![], 0, vec![]),
        ("a rollout surges before it drains", fixed(1), vec![outdated], 1, vec![]),
        ("a rollout waits for every new replica", fixed(2), vec![outdated, idle], 1, vec![]),
        ("a rollout ends once the new are stable", fixed(1), vec![outdated, idle], 0, vec![(0, Superseded)]),
        ("a revoked token is replaced at once", fixed(1), vec![revoked], 1, vec![(0, TokenRevoked)]),
        ("an unused registration lapses", fixed(1), vec![replica(NoPod, 0)], 1, vec![(0, Unusable)]),
        ("the minimum is spare, on top of the jobs", auto(1, 5, Some(2)), vec![], 3, vec![]),
        ("a terminating pod counts against the maximum", auto(0, 2, Some(2)), vec![terminating], 1, vec![]),
        ("only idle replicas scale down", auto(0, 5, Some(0)), vec![busy, idle], 0, vec![(1, Surplus)]),
        ("stale demand scales nothing down", stale, vec![idle], 0, vec![]),
        ("an idle old replica is replaced", auto(0, 5, Some(1)), vec![outdated], 1, vec![(0, Superseded)]),
        ("an old replica stays while demand is unknown", auto(0, 5, None), vec![outdated], 0, vec![]),
        ("the minimum starts while demand is unknown", auto(2, 5, None), vec![], 2, vec![]),
    ] {
        let plan = plan(&desired, &replicas, at(1000));
        assert_eq!((plan.start, plan.drain), (start, drain), "{rule}");
    }
}

fn any_replicas() -> impl Strategy<Value = Vec<ReplicaState>> {
    let failed = (0..200_i64).prop_map(|seconds| Failed { retry_at: Some(at(seconds)) });
    let stage = prop_oneof![Just(Finished), Just(NoPod), failed, Just(Starting), Just(Available), Just(Available)];
    let one =
        (stage, 0..100_i64, 0..4_usize, any::<[bool; 4]>()).prop_map(|(stage, created_at, revision_index, flags)| {
            let ([busy, token_revoked, terminating, one_job], revision_index) =
                (flags, revision_index.saturating_sub(1));
            let (busy, can_be_copied) = (busy && stage >= Starting, one_job && revision_index > 0);
            ReplicaState {
                stage,
                created_at: at(created_at),
                busy,
                stable_at: None,
                outdated: revision_index > 0,
                token_revoked,
                terminating,
                revision_index,
                can_be_copied,
            }
        });
    prop::collection::vec(one, 0..12)
}

fn any_autoscaled() -> impl Strategy<Value = Size> {
    (0..4_usize, 0..8_usize).prop_map(|(min, more)| Size::Autoscaled { min, max: min + more })
}

/// The replicas once the plan has been applied, and before any has left or started.
fn applied(plan: &Plan, replicas: &[ReplicaState], now: Time) -> Vec<ReplicaState> {
    let mut replicas = replicas.to_vec();
    plan.drain.iter().for_each(|(index, _)| replicas[*index].terminating = true);
    plan.update_token.iter().for_each(|index| replicas[*index].token_revoked = false);
    if let Some(index) = plan.retain {
        replicas[index] = ReplicaState { stage: Finished, busy: false, terminating: false, ..replicas[index] };
    }
    replicas.extend(vec![replica(Starting, now.timestamp()); plan.start]);
    if let Some(fallback) = plan.fallback {
        replicas.extend(vec![
            ReplicaState {
                revision_index: replicas[fallback].revision_index,
                ..old(Starting, now.timestamp())
            };
            plan.copy
        ]);
    }
    replicas
}

fn count(replicas: &[ReplicaState], test: impl Fn(&ReplicaState) -> bool) -> usize {
    replicas.iter().filter(|it| test(it)).count()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn a_deployment_never_gives_up_capacity_that_it_needs(wanted in 0..6_usize, replicas in any_replicas()) {
        let plan = plan(&desired(Size::Fixed(wanted), None), &replicas, at(100));
        let after = applied(&plan, &replicas, at(100));
        let can_serve = |it: &ReplicaState| it.stage == Available && !it.terminating && (it.outdated || !it.token_revoked);
        let busy_starters = count(&replicas, |it| it.busy && it.stage == Starting);
        prop_assert!(count(&after, can_serve) + busy_starters >= count(&replicas, can_serve).min(wanted));
        prop_assert_eq!(count(&after, |it| !it.terminating && it.is_current()), wanted);
        prop_assert!(count(&after, |it| !it.terminating && it.stage != Finished) <= 2 * wanted);
        prop_assert!(count(&after, |it| !it.terminating && it.stage == Finished) <= 1);
    }

    #[test]
    fn one_job_pods_outlast_a_revision_that_never_starts(wanted in 1..6_usize, jobs in any::<[u16; 8]>()) {
        let (desired, mut replicas) = (desired(Size::Fixed(wanted), None), vec![old(Available, 0); wanted]);
        for (round, jobs) in (1..).zip(jobs) {
            replicas = applied(&plan(&desired, &replicas, at(round * 10)), &replicas, at(round * 10));
            replicas.retain(|it| !it.terminating);
            if round > 1 {
                prop_assert_eq!(count(&replicas, |it| it.outdated && it.stage != Finished), wanted);
            }
            // Then old pods start, and some of them do a job.
            for (index, it) in replicas.iter_mut().enumerate().filter(|(_, it)| it.outdated && it.stage != Finished) {
                *it = old(if jobs >> index & 1 == 1 { Finished } else { Available }, it.created_at.timestamp());
            }
        }
    }

    #[test]
    fn no_rollout_ends_while_the_spec_cannot_be_used(wanted in 1..6_usize, replicas in any_replicas()) {
        let plan = plan(&Desired { can_start: false, ..desired(Size::Fixed(wanted), None) }, &replicas, at(100));
        prop_assert!(plan.start == 0 && plan.drain.iter().all(|(_, why)| *why != DrainReason::Superseded));
    }

    #[test]
    fn an_autoscaler_spares_the_busy_and_keeps_to_its_maximum(
        size in any_autoscaled(), jobs in prop::option::of(0..12_usize), replicas in any_replicas(),
    ) {
        let Size::Autoscaled { min, max } = size else { unreachable!() };
        let plan = plan(&desired(size, jobs), &replicas, at(100));
        let after = applied(&plan, &replicas, at(100));
        prop_assert!(drained(&plan).iter().all(|index| !replicas[*index].busy));
        if plan.start > 0 {
            prop_assert!(count(&replicas, ReplicaState::takes_room) + plan.start <= max);
            let limit = jobs.map_or(max, |jobs| min + jobs);
            prop_assert!(count(&after, |it| !it.terminating || it.busy) <= limit);
        }
    }

    #[test]
    fn unknown_demand_takes_no_working_pod_away(size in any_autoscaled(), replicas in any_replicas()) {
        let Size::Autoscaled { max, .. } = size else { unreachable!() };
        let replicas = &replicas[..replicas.len().min(max)];
        let plan = plan(&desired(size, None), replicas, at(100));
        prop_assert!(plan.drain.iter().all(|(_, why)| matches!(why, DrainReason::Unusable | DrainReason::TokenRevoked)));
    }

    #[test]
    fn any_fleet_converges_at_its_size(
        size in prop_oneof![(0..6_usize).prop_map(Size::Fixed), any_autoscaled()],
        jobs in 0..12_usize,
        mut replicas in any_replicas(),
    ) {
        let desired = desired(size, Some(jobs));
        for now in (1..6).map(|round| at(round * 100)) {
            replicas = applied(&plan(&desired, &replicas, now), &replicas, now);
            // Then pods start or go, and jobs end.
            replicas.retain(|it| !it.terminating);
            for it in &mut replicas {
                (it.busy, it.stage) = (false, if matches!(it.stage, NoPod | Starting) { Available } else { it.stage });
            }
        }
        let wanted = match size {
            Size::Fixed(wanted) => wanted,
            Size::Autoscaled { min, max } => (min + jobs).min(max),
        };
        prop_assert_eq!(plan(&desired, &replicas, at(600)), Plan { wanted, ..Plan::default() });
        prop_assert_eq!(count(&replicas, |it| it.is_current() && it.stage == Available), wanted);
        prop_assert_eq!(replicas.len(), wanted);
    }
}
