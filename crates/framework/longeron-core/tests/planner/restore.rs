//! Objects that are restored from a backup, here at time 60.

use longeron_core::{
    plan::Predecessor,
    wire::{Handover, OwnerRef, keys},
};

use crate::fixture::{Fixture, Next::*, at, check};

/// A restore gives the object a new UID and creation time, and drops its status.
pub(crate) fn restored(fixture: Fixture) -> Fixture {
    fixture.with(|it| {
        (it.object.meta.uid, it.object.meta.creation_timestamp) = ("restored".into(), at(60));
        it.object.status = Default::default();
        it.secret.iter_mut().for_each(|secret| secret.claimed = false);
    })
}

fn owned_by(uid: &str) -> impl FnOnce(&mut Fixture) {
    move |it| it.object.meta.owner_references = vec![OwnerRef { uid: uid.into(), ..OwnerRef::default() }]
}

#[test]
#[rustfmt::skip]
fn a_restored_object_keeps_its_resource_and_its_token() {
    let object = || restored(Fixture::created());
    let refused = || restored(Fixture::importing().annotated(keys::REFUSED, "uid"));
    check(100, [
        ("it goes on managing the resource", object().drifted(), Update("1")),
        ("it waits for its Secret", object().without_secret(), Idle),
        ("it repeats no rotation meanwhile", object().without_secret().annotated(keys::ROTATE_REQUESTED, "old"), Idle),
        ("with no identity, the import checks apply", object().misplaced(), Refused("cannot import")),
        ("a refused object waits for the manager", refused(), Refused("may yet be restored")),
    ]);
    check(360, [
        ("a Secret that never comes causes no reset", object().without_secret(), Idle),
        ("a manager that never comes is not waited for", refused(), Idle),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_deletion_for_a_stale_owner_hands_the_resource_over() {
    let collected = || restored(Fixture::new().with(owned_by("old")).create()).deleted();
    check(100, [
        ("the resource is handed over", collected(), HandOver("1")),
        ("its Secret is waited for", collected().without_secret(), Waiting("Secret to be restored")),
        ("an object with a new owner is really deleted", collected().with(owned_by("new")), Delete("1")),
        ("so is one with no owner", restored(Fixture::created()).deleted(), Delete("1")),
    ]);
    let later = collected().with(|it| it.object.meta.deletion_timestamp = Some(at(360)));
    check(360, [("so is one that is deleted five minutes later", later, Delete("1"))]);
}

#[test]
#[rustfmt::skip]
fn a_replacement_object_takes_over_and_creates_nothing() {
    let after = |predecessor| Fixture { predecessor: Some(predecessor), ..Fixture::new() };
    let living = |is_deleting| after(Predecessor::Restored { at: at(60), is_deleting });
    let left = |name: &str| {
        Predecessor::Gone(Handover { annotations: [(keys::EXTERNAL_NAME.into(), name.into())].into(), connection_secret: None })
    };
    check(100, [
        ("it waits while the restored object exists", living(false), Waiting("garbage collector")),
        ("it takes what was left", after(left("1")), TakeOver("1")),
        ("it stops if that does not decode", after(Predecessor::Unreadable("garbled".into())), Refused("garbled")),
        ("an object with a resource takes nothing", Fixture { predecessor: Some(left("2")), ..Fixture::created() }, Idle),
    ]);
    check(360, [
        ("it stops waiting for an object that stays", living(false), Create(at(360))),
        ("it still waits for one that is being deleted", living(true), Waiting("garbage collector")),
    ]);
}
