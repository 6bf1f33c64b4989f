use longeron_core::{
    plan::{Outcome, RotationReason, Secret},
    wire::keys,
};

use crate::scene::{LAG, Next, SERVER_CLOCK, Scene, UID, WINDOW, at, is_waiting, refusal};

#[test]
fn nothing_is_created_without_a_secret_of_our_own() {
    assert_eq!(Scene::new().next(0), Next::Create(at(0)));

    let mut scene = Scene::new();
    scene.secret = Some(Secret { foreign: Some("theirs".into()), ..Secret::default() });
    assert_eq!(refusal(scene.next(0)), "theirs");

    scene.object.spec.write_connection_secret_to_ref = None;
    assert!(refusal(scene.next(0)).contains("writeConnectionSecretToRef"));
}

#[test]
fn an_interrupted_create_adopts_what_bears_its_own_marker_and_no_other() {
    let mut scene = Scene::interrupted().with_thing("1", Some(("other", 0))).with_thing("2", Some((UID, 0)));
    assert_eq!(scene.next(1), Next::Adopt("2".into(), at(0)));
}

#[test]
fn an_interrupted_create_that_made_nothing_is_repeated_after_a_pause() {
    let mut scene = Scene::interrupted();
    assert!(is_waiting(&scene.next(1)) && is_waiting(&scene.next(LAG)), "the search may lag");
    assert_eq!(scene.next(LAG + 1), Next::Create(at(LAG + 2)));
    assert_eq!(scene.object.status.external.unsettled[0].server_time, Some(at(SERVER_CLOCK)));
    assert_eq!(scene.object.status.external.unsettled.len(), 1, "it may yet land");
}

#[test]
fn a_connector_that_cannot_search_stops() {
    let mut scene = Scene { can_search: false, ..Scene::interrupted() };
    assert!(refusal(scene.next(1000)).starts_with("cannot determine creation result"));
    scene.object.meta.annotations.set(keys::CREATE_PENDING, None);
    assert_eq!(scene.next(1001), Next::Create(at(1001)));
}

#[test]
fn deletion_waits_out_the_window_and_removes_a_late_arrival() {
    let mut scene = Scene::interrupted().deleted();
    assert!(is_waiting(&scene.next(1)) && is_waiting(&scene.next(WINDOW + LAG)));
    assert_eq!(scene.clone().with_thing("1", Some((UID, 0))).next(WINDOW + LAG), Next::Discard("1".into()));
    assert_eq!(scene.next(WINDOW + LAG + 1), Next::Release { keep_secret: false });
}

#[test]
fn a_token_that_never_reached_the_secret_is_issued_again() {
    let mut scene = Scene { secret: None, ..Scene::created() };
    assert_eq!(scene.clone().next(2), Next::RotationReason(RotationReason::Lost));
    scene.object.meta.annotations.set(keys::TOKEN_PUBLISHED, None);
    scene.object.status.external.token_issued_at = None;
    assert_eq!(scene.next(2), Next::RotationReason(RotationReason::NeverPublished));
}

#[test]
fn annotations_and_status_each_restore_the_other() {
    let settled = Scene::created();
    let (mut replaced, mut wiped) = (settled.clone(), settled.clone());
    (replaced.object.meta.annotations, replaced.object.meta.finalizers) = Default::default();
    wiped.object.status = Default::default();
    for mut scene in [replaced, wiped] {
        assert_eq!(scene.next(2), Next::Finish(Outcome::Idle));
        assert!(scene.object.has_finalizer() && scene.object.external_name() == Some("1"));
        assert_eq!(scene.object.status.external, settled.object.status.external);
    }
}

#[test]
fn a_copy_of_a_manifest_does_not_reset_the_originals_token() {
    let mut copy = Scene { secret: None, ..Scene::created() };
    (copy.object.status, copy.object.meta.creation_timestamp) = (Default::default(), at(3600));
    for pass in 0..2 {
        assert_eq!(copy.next(3600 + pass), Next::Finish(Outcome::Idle));
    }
    assert!(!copy.object.status.conditions.is_true("TokenPublished"));
}
