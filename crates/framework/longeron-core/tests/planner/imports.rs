//! Which external resource an object works on: imports, changed servers, reused IDs and chosen names.

use longeron_core::{
    Creator, Identity,
    plan::RotationReason::Due,
    wire::{Action::Observe, keys, seconds},
};

use crate::fixture::{Fixture, LAG, Next::*, at, check};

#[test]
#[rustfmt::skip]
fn an_import_must_pass_its_checks() {
    let import = Fixture::importing;
    check(100, [
        ("an import keeps its token", import(), Idle),
        ("an import is corrected", import().drifted(), Update("1")),
        ("someone else's resource can be imported", import().showing(|it| it.creator = Creator::SomeoneElse), Idle),
        ("a mistyped name creates nothing", import().vanished(), Refused("1 does not exist")),
        ("a hidden resource is not imported", import().vanished().with(|it| it.hides = true), Refused("404")),
        ("a resource elsewhere is refused", import().misplaced(), Refused("cannot import")),
        ("an annotation skips no check", import().misplaced().annotated(keys::CREATED, "1"), Refused("cannot import")),
        ("an observer corrects nothing", import().drifted().allowing(&[Observe]), Idle),
        ("an observer needs a name", Fixture::new().allowing(&[Observe]), Refused("does not allow Create")),
        ("an import that vanishes is replaced", import().after(0).vanished(), Create(at(100))),
        ("a fresh import may be missed by a read", import().after(99).vanished(), Waiting("to become visible")),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_object_keeps_its_resource_until_a_new_name_passes_the_checks() {
    let mistyped = || Fixture::created().annotated(keys::EXTERNAL_NAME, "2");
    let switched = || mistyped().with_resource("2", None);
    check(100, [
        ("a name that does not exist is refused", mistyped(), Refused("still manages 1")),
        ("a resource elsewhere is refused", switched().misplaced(), Refused("still manages 1")),
        ("the recorded resource is still corrected", mistyped().drifted(), Update("1")),
        ("a valid name is followed", switched().drifted(), Update("2")),
        ("a deletion does not follow a new name", switched().deleted(), Delete("1")),
    ]);
    check(200, [("the recorded resource's token is still rotated", mistyped(), Rotate(Due))]);
}

#[test]
#[rustfmt::skip]
fn another_server_is_used_only_once_the_user_confirms_it() {
    let moved = || Fixture::created().drifted().with(|it| it.server = "new");
    let confirmed = || moved().annotated(keys::CONFIRM_SERVER, "new/");
    check(100, [
        ("nothing is updated there", moved(), Refused("now points at new")),
        ("nothing is deleted there", moved().deleted(), Refused("now points at new")),
        ("a confirmation names one server", moved().annotated(keys::CONFIRM_SERVER, "x"), Refused("now points at")),
        ("a confirmed server is used", confirmed(), Update("1")),
        ("the import checks are repeated", confirmed().misplaced(), Refused("cannot import")),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_resource_with_our_id_and_another_creation_time_is_not_ours() {
    let ours = || Fixture::created().dated(0).after(2);
    let undated = || ours().showing(|it| it.identity = None);
    let transferred = ours().showing(|it| it.identity = Some(Identity::new(Some("other".into()), Some(at(0)))));
    check(100, [
        ("ours is created again", ours().dated(50), Create(at(100))),
        ("theirs is not deleted", ours().dated(50).deleted(), Finalize { keep_secret: false }),
        ("our token outweighs the time", ours().dated(50).showing(|it| it.token_is_current = Some(true)), Idle),
        ("a new owner alone changes nothing", transferred.drifted(), Update("1")),
        ("with no time recorded, a much later one counts", Fixture::created().dated(1000), Create(at(100))),
        ("an update needs the time", undated().drifted(), Refused("did not say when")),
        ("a delete needs the time", undated().deleted(), Refused("did not say when")),
    ]);
    check(200, [("a rotation needs the time", undated(), Refused("did not say when"))]);
}

#[test]
#[rustfmt::skip]
fn a_chosen_name_is_ours_only_if_it_was_free_before_our_create() {
    let new = || Fixture::new().with(|it| it.spec_info.chosen_name = Some("1".into()));
    let taken = || new().with_resource("1", None);
    let landed = || new().interrupt().with_resource("1", None);
    let retaken = || new().create().dated(0).after(LAG).dated(50);
    let forged = taken().annotated(keys::EXTERNAL_NAME, "1").annotated(keys::CREATE_PENDING, &*seconds(at(0)));
    let late = new().interrupt().after(1).after(LAG + 1).with_resource("1", None);
    check(100, [
        ("a free name is created", new(), Create(at(100))),
        ("a taken name is refused", taken(), Refused("already exists")),
        ("the user can import it", taken().annotated(keys::EXTERNAL_NAME, "1").drifted(), Update("1")),
        ("an observer must name it too", taken().allowing(&[Observe]), Refused("to observe it")),
        ("the connector can say it is ours", taken().drifted().showing(|it| it.creator = Creator::ThisObject), Update("1")),
        ("an interrupted create is adopted", landed(), Adopt("1", at(0))),
        ("so is one that takes effect late", late, Adopt("1", at(0))),
        ("the connector can object", landed().showing(|it| it.creator = Creator::SomeoneElse), Refused("took the name")),
        ("a forged attempt is only an import", forged, Idle),
        ("ours is created again if it vanishes", new().create().vanished(), Create(at(100))),
        ("a later resource of that name is refused", retaken(), Refused("took the name")),
        ("a later resource is not deleted", retaken().deleted(), Finalize { keep_secret: true }),
    ]);
}
