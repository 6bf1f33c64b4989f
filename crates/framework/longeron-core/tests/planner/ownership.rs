//! Only one object manages an external resource.

use longeron_core::wire::{Action::Observe, keys};

use crate::fixture::{Fixture, KEY_CREATED, Next::*, at, check};

/// A second object that asks to import `1`, while `first` exists.
fn second(first: Fixture) -> Fixture {
    Fixture::importing().with(|it| {
        (it.object.meta.name, it.object.meta.uid) = ("b".into(), "uid-b".into());
        it.others = vec![first.object];
    })
}

/// A second object with a copy of the first one's annotations, finalizer and status.
fn forged() -> Fixture {
    let first = Fixture::created().object;
    second(Fixture::created()).with(|it| {
        (it.object.meta.annotations, it.object.meta.finalizers) = (first.meta.annotations, first.meta.finalizers);
        it.object.status = first.status;
    })
}

/// An object whose status records `1` with no seal.
fn unsealed(created_at: i64) -> Fixture {
    Fixture::created().annotated(keys::SEAL, None).with(|it| {
        (it.object.status.external.seal, it.object.meta.creation_timestamp) = (None, at(created_at));
    })
}

#[test]
#[rustfmt::skip]
fn a_second_object_cannot_take_a_managed_resource() {
    let (first, refused) = (Fixture::created, Refused("already managed by another object"));
    let marked = Fixture::importing().showing(|it| it.other_owner = Some("another object".into()));
    check(100, [
        ("an import is refused", second(first()), refused),
        ("so is one of a resource with another object's marker", marked, refused),
        ("a paused object keeps its resource", second(first().annotated(keys::PAUSED, "true").after(50)), refused),
        ("an object from before seals keeps its resource", second(unsealed(KEY_CREATED - 1)), refused),
        ("only the manager creates it again", second(first()).vanished(), Refused("only that object")),
        ("an observer is allowed", second(first()).allowing(&[Observe]), Idle),
        ("a copied seal is not valid", forged(), refused),
        ("a copied seal deletes nothing", forged().deleted(), Finalize { keep_secret: true }),
        ("a copy does not block the manager", first().drifted().with(|it| it.others = vec![forged().object]), Update("1")),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_claim_that_has_ended_or_is_for_another_resource_blocks_nothing() {
    let first = Fixture::created;
    let proxied = || Fixture::new().with(|it| it.proxy = Some("proxy")).create();
    let successor = second(Fixture::new()).after(50).object;
    check(100, [
        ("the manager became an observer", second(first().allowing(&[Observe]).after(50)), Idle),
        ("the manager was finalized", second(first().deleted().with(|it| it.object.meta.finalizers.clear())), Idle),
        ("the claim is on another server", second(Fixture::new().with(|it| it.server = "other").create()), Idle),
        ("the ID was reused", second(first().dated(0).after(2)).dated(50), Idle),
        ("a tenant's proxy made the claim up", second(proxied()).dated(0), Idle),
        ("a proxied claim with the true time counts", second(proxied().dated(0).after(2)).dated(0), Refused("already managed")),
        ("the later seal wins", first().with(|it| it.others = vec![successor]), Refused("already managed")),
    ]);
}

#[test]
#[rustfmt::skip]
fn status_is_trusted_only_with_a_seal_or_from_before_the_key() {
    check(100, [
        ("a sealed record skips the import checks", Fixture::created().misplaced().deleted(), Delete("1")),
        ("so does an older object's record", unsealed(KEY_CREATED - 1).misplaced().deleted(), Delete("1")),
        ("any other is checked", unsealed(0).misplaced().deleted(), Finalize { keep_secret: true }),
    ]);
}
