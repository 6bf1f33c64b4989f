//! Only one object manages an external resource, whichever shares serve the objects.

use longeron_core::{
    plan::Step,
    wire::{Action::Observe, keys},
};

use crate::fixture::{Fixture, Next::*, UID, at, check};

fn share(fixture: Fixture, others: &[&Fixture]) -> Fixture {
    fixture.with(|it| it.listed = Some(others.iter().map(|other| other.object.clone()).collect()))
}

/// Makes it another object, whose share has another seal key.
fn second(fixture: Fixture) -> Fixture {
    fixture.with(|it| (it.object.meta.name, it.object.meta.uid, it.key) = ("b".into(), "uid-b".into(), 2))
}

fn chosen() -> Fixture {
    Fixture::new().with(|it| it.spec_info.chosen_name = Some("1".into()))
}

#[test]
#[rustfmt::skip]
fn a_claim_in_another_share_blocks_an_import_and_takes_nothing() {
    let importing = |other: Fixture| share(second(Fixture::importing().drifted()), &[&other]);
    let (first, refused) = (Fixture::created, Refused("already managed by another object"));
    let restored = |later: Fixture| share(first().drifted(), &[&later]);
    check(100, [
        ("an import first stores its intent", importing(Fixture::new()), Waiting("checking")),
        ("and goes on after the next list", importing(Fixture::new()).after(99), Update("1")),
        ("an observer needs no list", importing(first()).allowing(&[Observe]), Idle),
        ("a seal of the same key blocks", importing(first()).with(|it| it.key = 0).after(99), refused),
        ("so does a seal of another key", importing(first()).after(99), refused),
        ("but not one for another server", importing(Fixture::new().with(|it| it.server = "other").create()).after(99), Update("1")),
        ("nor one for an earlier resource", importing(first().dated(0).after(2)).dated(50).after(99), Update("1")),
        ("an intent blocks", importing(share(Fixture::importing(), &[]).after(1)).after(99), Refused("about to be managed")),
        ("a seal of another key takes nothing", restored(second(Fixture::importing()).after(50)), Update("1")),
        ("an intent takes nothing", restored(share(second(Fixture::importing()), &[]).after(50)), Update("1")),
        ("a later seal of the same key wins", restored(second(Fixture::importing()).with(|it| it.key = 0).after(50)), refused),
        ("a chosen name needs an intent", share(chosen(), &[]), Waiting("checking")),
        ("and is then created", share(chosen(), &[]).after(99), Create(at(100))),
        ("unless another share manages it", share(second(chosen()), &[&first()]).after(99), Refused("only that object")),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_create_that_another_share_may_still_be_making_is_left_to_finish() {
    let moved = || share(Fixture::interrupted().with_resource("1", Some((UID, 0))), &[]);
    check(59, [("it waits", moved(), Waiting("another share"))]);
    check(60, [("then it recovers the create", moved(), Adopt("1", at(0)))]);
}

/// Two shares reconcile in every order. Each reconcile gets a new list, or reuses its last one where that is allowed.
#[test]
fn two_shares_that_import_at_once_end_with_exactly_one_manager() {
    const TURNS: u32 = 6;
    let intent = |it: &Fixture| it.object.intent();
    for schedule in 0..4_u32.pow(TURNS) {
        let importing = || share(Fixture::importing().drifted(), &[]);
        let (mut shares, mut has_acted) = ([importing(), second(importing())], [false; 2]);
        // Whether each share's last list began after its intent was stored.
        let mut follows_intent = [false; 2];
        let turns = (0..TURNS).map(|turn| schedule >> (2 * turn)).map(|it| (it as usize & 1, it & 2 == 0));
        for (own, wants_new_list) in turns.chain([(0, true), (1, true)].repeat(4)) {
            if wants_new_list || (intent(&shares[own]).is_some() && !follows_intent[own]) {
                shares[own].listed = Some(vec![shares[1 - own].object.clone()]);
                follows_intent[own] = intent(&shares[own]).is_some();
            }
            has_acted[own] |= matches!(shares[own].next(100), Step::Update(_));
            follows_intent[own] &= intent(&shares[own]).is_some();
        }
        let is_sealed = shares.each_ref().map(|it| it.object.meta.annotation(keys::SEAL).is_some());
        assert!(has_acted[0] != has_acted[1] && is_sealed == has_acted, "schedule {schedule}: {has_acted:?}");
        assert!(shares.iter().all(|it| intent(it).is_none()), "schedule {schedule}");
    }
}
