//! Kinds whose spec alone says which resource is meant.

use longeron_core::wire::{Action, keys};

use crate::fixture::{Fixture, Next::*, at, check};

/// A new object with no token, whose spec describes `1`.
fn implicit() -> Fixture {
    Fixture::new().with(|it| {
        (it.spec_info.token, it.spec_info.chosen_name, it.spec_info.has_implicit_name) = (None, Some("1".into()), true);
    })
}

#[test]
#[rustfmt::skip]
fn an_object_gets_the_name_only_if_it_managed_the_resource_or_only_observes() {
    let from_go = || {
        let fixture = implicit().annotated(keys::CREATE_SUCCEEDED, "2020-01-01T00:00:00Z").with_resource("1", None);
        fixture.with(|it| it.object.meta.finalizers = vec![keys::FINALIZER.into()])
    };
    let edited = || from_go().after(0).with(|it| it.spec_info.chosen_name = Some("2".into()));
    check(100, [
        ("a new object does not adopt what exists", implicit().with_resource("1", None), Refused("already exists")),
        ("another provider's object carries on", from_go().drifted(), Update("1")),
        ("it deletes its resource even if it was never reconciled", from_go().deleted(), Delete("1")),
        ("an object that only observes needs no import", implicit().allowing(&[Action::Observe]).with_resource("1", None), Idle),
        ("an edit of the spec does not abandon the resource", edited().deleted(), Delete("1")),
        ("once that is gone, the new name is created", edited().vanished(), Create(at(100))),
        ("and it is not adopted if it is taken", edited().vanished().with_resource("2", None), Refused("2 already exists")),
    ]);
}
