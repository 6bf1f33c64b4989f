//! Creating an external resource, and recovering from a create that was interrupted.

use longeron_core::{
    plan::{RotationReason, Secret},
    wire::{Action, UnconfirmedCreate, keys},
};

use crate::fixture::{Fixture, LAG, Next, PLACE, SERVER_CLOCK, UID, WINDOW, at, check, is_waiting, refusal};

#[test]
fn nothing_is_created_without_a_secret_of_our_own() {
    assert_eq!(Fixture::new().next(0), Next::Create(at(0)));

    let mut fixture = Fixture::new();
    fixture.secret = Some(Secret { foreign: Some("theirs".into()), ..Secret::default() });
    assert_eq!(refusal(fixture.next(0)), "theirs");

    fixture.object.spec.write_connection_secret_to_ref = None;
    assert!(refusal(fixture.next(0)).contains("writeConnectionSecretToRef"));
}

#[test]
fn an_interrupted_create_adopts_what_bears_its_own_marker_and_no_other() {
    let mut fixture = Fixture::interrupted().with_resource("1", Some(("other", 0))).with_resource("2", Some((UID, 0)));
    assert_eq!(fixture.next(1), Next::Adopt("2", at(0)));
}

#[test]
fn an_interrupted_create_that_made_nothing_is_repeated_after_a_pause() {
    let mut fixture = Fixture::interrupted();
    assert!(is_waiting(&fixture.next(1)) && is_waiting(&fixture.next(LAG)), "the search may lag");
    assert_eq!(fixture.next(LAG + 1), Next::Create(at(LAG + 2)));
    assert_eq!(fixture.object.status.external.unsettled[0].server_time, Some(at(SERVER_CLOCK)));
    assert_eq!(fixture.object.status.external.unsettled.len(), 1, "it may yet land");
}

#[test]
fn a_connector_that_cannot_search_stops() {
    let mut fixture = Fixture { can_search: false, ..Fixture::interrupted() };
    assert!(refusal(fixture.next(1000)).starts_with("cannot determine creation result"));
    fixture.object.meta.annotations.set(keys::CREATE_PENDING, None);
    assert_eq!(fixture.next(1001), Next::Create(at(1001)));
}

#[test]
fn deletion_waits_out_the_window_and_removes_a_late_arrival() {
    let mut fixture = Fixture::interrupted().deleted();
    assert!(is_waiting(&fixture.next(1)) && is_waiting(&fixture.next(WINDOW + LAG)));
    assert_eq!(fixture.clone().with_resource("1", Some((UID, 0))).next(WINDOW + LAG), Next::DeleteDuplicate("1"));
    assert_eq!(fixture.next(WINDOW + LAG + 1), Next::Finalize { keep_secret: false });
}

#[test]
fn a_token_that_never_reached_the_secret_is_issued_again() {
    let mut fixture = Fixture { secret: None, ..Fixture::created() };
    assert_eq!(fixture.clone().next(2), Next::Rotate(RotationReason::Lost));
    fixture.object.meta.annotations.set(keys::TOKEN_PUBLISHED, None);
    fixture.object.status.external.token_issued_at = None;
    assert_eq!(fixture.next(2), Next::Rotate(RotationReason::NeverPublished));
}

#[test]
fn annotations_and_status_each_restore_the_other() {
    let settled = Fixture::created();
    let (mut replaced, mut wiped) = (settled.clone(), settled.clone());
    (replaced.object.meta.annotations, replaced.object.meta.finalizers) = Default::default();
    wiped.object.status = Default::default();
    for mut fixture in [replaced, wiped] {
        assert_eq!(fixture.next(2), Next::Idle);
        assert!(fixture.object.has_finalizer() && fixture.object.external_name() == Some("1"));
        assert_eq!(fixture.object.status.external, settled.object.status.external);
    }
}

#[test]
fn a_copy_of_a_manifest_does_not_reset_the_originals_token() {
    let mut copy = Fixture { secret: None, ..Fixture::created() };
    (copy.object.status, copy.object.meta.creation_timestamp) = (Default::default(), at(3600));
    for second in 0..2 {
        assert_eq!(copy.next(3600 + second), Next::Idle);
    }
    assert!(!copy.object.status.conditions.is_true("TokenPublished"));
}

#[test]
#[rustfmt::skip]
fn a_spec_that_cannot_work_creates_nothing() {
    let (new, why) = (Fixture::new, || Some("the reason".to_owned()));
    check(0, [
        ("the parameters are invalid", new().with(|it| it.spec_info.invalid = why()), Next::Refused("the reason")),
        ("they do not decode", new().with(|it| it.spec_info.undecodable = why()), Next::Refused("the reason")),
        ("status does not decode", new().with(|it| it.spec_info.unreadable = why()), Next::Refused("the reason")),
        ("the policies are unsupported", new().allowing(&[Action::Create]), Next::Refused("add Observe")),
        ("the policies are empty", new().allowing(&[]), Next::Paused),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_an_unrecorded_create_made_is_adopted_or_deleted() {
    use Next::*;
    let marker = Some((UID, 0));
    let landed = || Fixture::interrupted().with_resource("1", marker);
    let with_token = landed().with(|it| (it.secret, it.can_search) = (Fixture::created().secret, false));
    let replaced = || Fixture::new().with(|it| it.had_usage = true);
    let earlier = UnconfirmedCreate { attempt: at(-9), since: at(0), server_time: None, placement: Some(PLACE.into()), presumed: false, ended: false };
    let twice = Fixture::created().with(|it| it.object.status.external.unsettled = vec![earlier]).with_resource("2", Some((UID, -9)));
    let wiped = Fixture::created().with(|it| (it.object.meta.annotations, it.object.meta.finalizers, it.object.status) = Default::default());
    check(100, [
        ("a search finds it", landed(), Adopt("1", at(0))),
        ("the user names it", landed().annotated(keys::EXTERNAL_NAME, "1").with(|it| it.can_search = false), Adopt("1", at(0))),
        ("the Secret names it", with_token, RemoveMarker),
        ("the spec now asks for another place", landed().with(|it| it.spec_info.placement = "there".into()), DeleteDuplicate("1")),
        ("the object was deleted meanwhile", landed().deleted(), DeleteDuplicate("1")),
        ("an earlier create took effect too", twice.clone(), DeleteDuplicate("2")),
        ("an observer deletes no duplicate", twice.allowing(&[Action::Observe]), Idle),
        ("kubectl replace erased the attempt", replaced().with_resource("1", marker), Adopt("1", at(0))),
        ("an erased attempt made nothing", replaced(), Create(at(100))),
        ("the search for it came late", replaced().with(|it| it.search_delay = chrono::TimeDelta::hours(1)), Create(at(100))),
        ("only the Secret is left", wiped.drifted(), Update("1")),
    ]);
}
