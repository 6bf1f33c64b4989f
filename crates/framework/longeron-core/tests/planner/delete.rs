//! Deleting and orphaning.

use longeron_core::{
    plan::Deletion,
    wire::{Action, DeletionPolicy, keys},
};

use crate::fixture::{Fixture, Next::*, check};

#[test]
#[rustfmt::skip]
fn the_finalizer_stays_until_the_resource_is_gone_or_orphaned() {
    let deleted = || Fixture::created().deleted();
    let orphaned = || deleted().with(|it| it.object.spec.deletion_policy = DeletionPolicy::Orphan);
    let undecodable = |it: &mut Fixture| it.spec_info.undecodable = Some("bad spec".into());
    let empty = Fixture::new().deleted().with(|it| it.object.meta.finalizers = vec![keys::FINALIZER.into()]);
    check(100, [
        ("a created resource is deleted", deleted(), Delete("1")),
        ("an imported resource is deleted", Fixture::importing().after(0).deleted(), Delete("1")),
        ("the Secret goes once the resource is gone", deleted().vanished(), Finalize { keep_secret: false }),
        ("an orphan keeps its Secret", orphaned(), Finalize { keep_secret: true }),
        ("orphaning needs no valid spec", orphaned().with(undecodable), Finalize { keep_secret: true }),
        ("nor does an object that created nothing", empty.with(undecodable), Finalize { keep_secret: false }),
        ("deleting needs a valid spec", deleted().with(undecodable), Refused("bad spec")),
        ("invalid policies orphan nothing", deleted().allowing(&[Action::Delete]), Refused("add Observe")),
        ("a pause stops a deletion", deleted().annotated(keys::PAUSED, "true"), Paused),
        ("other finalizers go first", deleted().with(|it| it.object.meta.finalizers.push("x".into())), Waiting("finalizer x")),
        ("the connector can hold a deletion back", deleted().showing(|it| it.deletion = Deletion::Wait("full".into())), Waiting("full")),
        ("or have the resource left", deleted().showing(|it| it.deletion = Deletion::Leave("theirs".into())), Finalize { keep_secret: false }),
        ("with no finalizer nothing is deleted", deleted().with(|it| it.object.meta.finalizers.clear()), Gone),
    ]);
}
