use proptest::{prelude::*, test_runner::RngSeed};

use super::{Stage::*, *};

const COOLDOWN: TimeDelta = TimeDelta::seconds(60);
const PATIENCE: TimeDelta = TimeDelta::seconds(5);

fn at(seconds: i64) -> Time {
    Time::from_timestamp(seconds, 0).unwrap()
}

fn member(stage: Stage, born: i64) -> Standing {
    Standing {
        stage,
        born: at(born),
        busy: false,
        steady_at: None,
        outdated: false,
        locked_out: false,
        leaving: false,
        kin: 0,
        can_be_copied: false,
    }
}

fn goal(size: Size, jobs: Option<usize>) -> Goal {
    Goal { size, jobs, can_start: true, cooldown: COOLDOWN, patience: PATIENCE }
}

fn retired(plan: &Plan) -> Vec<usize> {
    plan.retire.iter().map(|(place, _)| *place).collect()
}

#[test]
fn the_unstarted_go_first_then_the_oldest_idle_and_the_busy_last() {
    let busy = Standing { busy: true, ..member(Available, 0) };
    let members = [busy, member(Available, 2), member(Available, 1), member(Starting, 3), member(Unborn, 4)];
    assert_eq!(retired(&plan(&goal(Size::Fixed(0), None), &members, at(5))), [4, 3, 2, 1, 0]);
}

#[test]
fn an_old_pod_that_must_go_on_serving_gets_the_new_token() {
    let old = Standing { outdated: true, locked_out: true, ..member(Available, 0) };
    let plan = plan(&goal(Size::Fixed(1), None), &[old, Standing { locked_out: true, ..member(Starting, 1) }], at(2));
    assert_eq!((plan.rekey, plan.retire, plan.start), (vec![0], vec![(1, Why::LockedOut)], 1));
}

/// A one-job member of an earlier revision.
fn old(stage: Stage, born: i64) -> Standing {
    Standing { outdated: true, kin: 1, can_be_copied: true, ..member(stage, born) }
}

#[test]
fn an_old_pod_is_replaced_after_its_one_job_only_while_the_new_are_overdue() {
    let outline = |members: &[Standing], now| {
        let plan = plan(&goal(Size::Fixed(1), None), members, at(now));
        (plan.copy, retired(&plan), plan.again_at)
    };
    let (done, stuck) = (old(Finished, 0), member(Starting, 10));
    assert_eq!(outline(&[done, stuck], 14), (0, vec![], Some(at(15))));
    assert_eq!(outline(&[done, stuck], 15), (1, vec![], None));
    assert_eq!(outline(&[done, member(Failed { retry_at: None }, 10)], 11), (1, vec![], None));
    assert_eq!(outline(&[done, stuck, old(Unborn, 15)], 16), (0, vec![], None));
    assert_eq!(outline(&[done, stuck, old(Failed { retry_at: Some(at(20)) }, 15)], 16), (0, vec![], Some(at(20))));
    assert_eq!(outline(&[done, stuck, old(Available, 15)], 16), (0, vec![], None));
    assert_eq!(outline(&[done, stuck, Standing { kin: 2, ..old(Starting, 5) }], 16), (1, vec![2], None));
    assert_eq!(outline(&[done, member(Available, 10)], 16), (0, vec![0], None));
}

#[test]
fn the_last_old_member_is_shelved_however_its_pod_ends_and_even_if_nothing_can_start() {
    let (failed, evicted) =
        (old(Failed { retry_at: Some(at(20)) }, 0), Standing { leaving: true, ..old(Available, 0) });
    let outline = |last, can_start, now| {
        let plan = plan(&Goal { can_start, ..goal(Size::Fixed(1), None) }, &[last, member(Starting, 10)], at(now));
        (plan.shelve, plan.copy, retired(&plan))
    };
    for last in [old(Finished, 0), failed, evicted] {
        assert_eq!(outline(last, true, 20), (Some(0), 1, vec![]));
        assert_eq!(outline(last, false, 20), (Some(0), 0, vec![]));
    }
    assert_eq!(outline(failed, true, 19), (None, 0, vec![]));
}

#[test]
fn a_new_pod_takes_over_only_once_it_is_steady_or_has_a_job() {
    let fresh = Standing { steady_at: Some(at(12)), ..member(Available, 10) };
    for last in [old(Finished, 0), old(Available, 0)] {
        let plan = |new, now| plan(&goal(Size::Fixed(1), None), &[last, new], at(now));
        assert_eq!((retired(&plan(fresh, 11)), plan(fresh, 11).again_at), (vec![], Some(at(12))));
        assert_eq!(retired(&plan(fresh, 12)), [0]);
        assert_eq!(retired(&plan(Standing { busy: true, ..fresh }, 11)), [0]);
    }
}

#[test]
fn a_failed_pod_keeps_its_place_until_its_backoff_ends() {
    let members = [member(Failed { retry_at: Some(at(5)) }, 0)];
    let [before, after] = [4, 5].map(|now| plan(&goal(Size::Fixed(1), None), &members, at(now)));
    assert_eq!((before.start, retired(&before), before.again_at), (0, vec![], Some(at(5))));
    assert_eq!((after.start, retired(&after)), (1, vec![0]));
}

#[test]
fn a_fatal_exit_stops_its_own_revision_only() {
    let (halted, goal) = (member(Failed { retry_at: None }, 0), goal(Size::Elastic { min: 0, max: 5 }, Some(3)));
    assert_eq!(plan(&goal, &[halted], at(999)).start, 0);
    assert_eq!(plan(&goal, &[Standing { outdated: true, ..halted }], at(999)).start, 3);
}

#[test]
fn a_new_pod_outlasts_a_lull_but_not_a_lower_maximum() {
    let members = [member(Available, 0), member(Available, 10)];
    let lull = plan(&goal(Size::Elastic { min: 0, max: 2 }, Some(0)), &members, at(60));
    assert_eq!((retired(&lull), lull.again_at), (vec![0], Some(at(70))));
    assert_eq!(retired(&plan(&goal(Size::Elastic { min: 0, max: 1 }, Some(0)), &members, at(20))), [0]);
}

fn any_members() -> impl Strategy<Value = Vec<Standing>> {
    let failed = (0..200_i64).prop_map(|seconds| Failed { retry_at: Some(at(seconds)) });
    let stage = prop_oneof![Just(Finished), Just(Unborn), failed, Just(Starting), Just(Available), Just(Available)];
    let one = (stage, 0..100_i64, 0..4_usize, any::<[bool; 4]>()).prop_map(|(stage, born, kin, flags)| {
        let ([busy, locked_out, leaving, one_job], kin) = (flags, kin.saturating_sub(1));
        let (busy, can_be_copied) = (busy && stage >= Starting, one_job && kin > 0);
        Standing {
            stage,
            born: at(born),
            busy,
            steady_at: None,
            outdated: kin > 0,
            locked_out,
            leaving,
            kin,
            can_be_copied,
        }
    });
    prop::collection::vec(one, 0..12)
}

fn any_elastic() -> impl Strategy<Value = Size> {
    (0..4_usize, 0..8_usize).prop_map(|(min, more)| Size::Elastic { min, max: min + more })
}

/// The members once the plan has been carried out, and before any has left or started.
fn carried_out(plan: &Plan, members: &[Standing], now: Time) -> Vec<Standing> {
    let mut members = members.to_vec();
    plan.retire.iter().for_each(|(place, _)| members[*place].leaving = true);
    plan.rekey.iter().for_each(|place| members[*place].locked_out = false);
    if let Some(place) = plan.shelve {
        members[place] = Standing { stage: Finished, busy: false, leaving: false, ..members[place] };
    }
    members.extend(vec![member(Starting, now.timestamp()); plan.start]);
    if let Some(model) = plan.model {
        members.extend(vec![Standing { kin: members[model].kin, ..old(Starting, now.timestamp()) }; plan.copy]);
    }
    members
}

fn count(members: &[Standing], test: impl Fn(&Standing) -> bool) -> usize {
    members.iter().filter(|it| test(it)).count()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn a_deployment_never_gives_up_capacity_that_it_needs(wanted in 0..6_usize, members in any_members()) {
        let plan = plan(&goal(Size::Fixed(wanted), None), &members, at(100));
        let after = carried_out(&plan, &members, at(100));
        let can_serve = |it: &Standing| it.stage == Available && !it.leaving && (it.outdated || !it.locked_out);
        let busy_starters = count(&members, |it| it.busy && it.stage == Starting);
        prop_assert!(count(&after, can_serve) + busy_starters >= count(&members, can_serve).min(wanted));
        prop_assert_eq!(count(&after, |it| !it.leaving && it.is_current()), wanted);
        prop_assert!(count(&after, |it| !it.leaving && it.stage != Finished) <= 2 * wanted);
        prop_assert!(count(&after, |it| !it.leaving && it.stage == Finished) <= 1);
    }

    #[test]
    fn one_job_pods_outlast_a_revision_that_never_starts(wanted in 1..6_usize, jobs in any::<[u16; 8]>()) {
        let (goal, mut members) = (goal(Size::Fixed(wanted), None), vec![old(Available, 0); wanted]);
        for (round, jobs) in (1..).zip(jobs) {
            members = carried_out(&plan(&goal, &members, at(round * 10)), &members, at(round * 10));
            members.retain(|it| !it.leaving);
            if round > 1 {
                prop_assert_eq!(count(&members, |it| it.outdated && it.stage != Finished), wanted);
            }
            // Then old pods start, and some of them do a job.
            for (place, it) in members.iter_mut().enumerate().filter(|(_, it)| it.outdated && it.stage != Finished) {
                *it = old(if jobs >> place & 1 == 1 { Finished } else { Available }, it.born.timestamp());
            }
        }
    }

    #[test]
    fn no_rollout_ends_while_the_spec_cannot_be_used(wanted in 1..6_usize, members in any_members()) {
        let plan = plan(&Goal { can_start: false, ..goal(Size::Fixed(wanted), None) }, &members, at(100));
        prop_assert!(plan.start == 0 && plan.retire.iter().all(|(_, why)| *why != Why::Superseded));
    }

    #[test]
    fn an_autoscaler_spares_the_busy_and_keeps_to_its_maximum(
        size in any_elastic(), jobs in prop::option::of(0..12_usize), members in any_members(),
    ) {
        let Size::Elastic { min, max } = size else { unreachable!() };
        let plan = plan(&goal(size, jobs), &members, at(100));
        let after = carried_out(&plan, &members, at(100));
        prop_assert!(retired(&plan).iter().all(|place| !members[*place].busy));
        if plan.start > 0 {
            prop_assert!(count(&members, Standing::takes_room) + plan.start <= max);
            let limit = jobs.map_or(max, |jobs| min + jobs);
            prop_assert!(count(&after, |it| !it.leaving || it.busy) <= limit);
        }
    }

    #[test]
    fn unknown_demand_takes_no_working_pod_away(size in any_elastic(), members in any_members()) {
        let Size::Elastic { max, .. } = size else { unreachable!() };
        let members = &members[..members.len().min(max)];
        let plan = plan(&goal(size, None), members, at(100));
        prop_assert!(plan.retire.iter().all(|(_, why)| matches!(why, Why::Spent | Why::LockedOut)));
    }

    #[test]
    fn any_fleet_comes_to_rest_at_its_size(
        size in prop_oneof![(0..6_usize).prop_map(Size::Fixed), any_elastic()],
        jobs in 0..12_usize,
        mut members in any_members(),
    ) {
        let goal = goal(size, Some(jobs));
        for now in (1..6).map(|round| at(round * 100)) {
            members = carried_out(&plan(&goal, &members, now), &members, now);
            // Then pods start or go, and jobs end.
            members.retain(|it| !it.leaving);
            for it in &mut members {
                (it.busy, it.stage) = (false, if matches!(it.stage, Unborn | Starting) { Available } else { it.stage });
            }
        }
        let wanted = match size {
            Size::Fixed(wanted) => wanted,
            Size::Elastic { min, max } => (min + jobs).min(max),
        };
        prop_assert_eq!(plan(&goal, &members, at(600)), Plan { wanted, ..Plan::default() });
        prop_assert_eq!(count(&members, |it| it.is_current() && it.stage == Available), wanted);
        prop_assert_eq!(members.len(), wanted);
    }
}
