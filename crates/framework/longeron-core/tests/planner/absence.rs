//! When a thing that the server does not show counts as gone.

use longeron_core::{
    plan::Deleted,
    wire::{keys, seconds},
};

use crate::scene::{LAG, Next, Scene, at, is_waiting, refusal};

const RELEASE: Next = Next::Release { keep_secret: false };

fn vanished(hides: bool) -> Scene {
    Scene { things: Vec::new(), hides, ..Scene::created() }
}

#[test]
fn a_new_thing_is_not_gone_until_reads_can_no_longer_lag_even_if_one_has_seen_it() {
    let mut scene = vanished(false);
    let before = scene.object.status.clone();
    assert!(is_waiting(&scene.next(LAG - 1)));
    assert_eq!(scene.object.status, before, "a read that lags changes no status");
    assert!(is_waiting(&scene.clone().deleted().next(LAG - 1)));
    assert_eq!(scene.clone().deleted().next(LAG), RELEASE);
    assert_eq!(scene.next(LAG), Next::Create(at(LAG)));
}

#[test]
fn a_reply_that_also_means_hidden_needs_a_persons_word() {
    for (mut scene, confirmed) in [(vanished(true), Next::Create(at(1000))), (vanished(true).deleted(), RELEASE)] {
        assert!(is_waiting(&scene.next(LAG - 1)));
        assert!(refusal(scene.next(1000)).contains(keys::CONFIRM_GONE));
        scene.object.meta.annotations.set(keys::CONFIRM_GONE, Some("2"));
        assert!(refusal(scene.next(1000)).contains("cannot tell"), "the word is about another thing");
        scene.object.meta.annotations.set(keys::CONFIRM_GONE, Some("1"));
        assert_eq!(scene.next(1000), confirmed);
    }
}

#[test]
fn a_persons_word_does_not_outweigh_a_thing_that_is_seen() {
    let mut scene = Scene::created().deleted();
    scene.object.meta.annotations.set(keys::CONFIRM_GONE, Some("1"));
    assert_eq!(scene.next(1000), Next::Delete("1".into()));
}

#[test]
fn a_confirmed_delete_is_stored_before_the_object_is_released() {
    let mut scene = Scene { hides: true, answers_delete: Some(Deleted::Confirmed), ..Scene::created().deleted() };
    assert_eq!(scene.next(2), RELEASE);
    assert_eq!(scene.next(3), RELEASE, "after a crash, the stored proof stands in for a read");
}

#[test]
fn only_a_delete_that_the_server_accepted_makes_a_new_things_absence_believable() {
    let deleting = |answer| Scene { answers_delete: Some(answer), ..Scene::created().deleted() };
    assert_eq!(deleting(Deleted::Requested).next(2), RELEASE);
    assert!(is_waiting(&deleting(Deleted::NotFound).next(2)));
}

#[test]
fn a_read_that_still_shows_the_predecessor_does_not_undo_a_create() {
    // Killed after creating 2 in place of 1, and before status said so.
    let mut scene = Scene::created();
    for (key, value) in [(keys::EXTERNAL_NAME, "2"), (keys::CREATED, "2"), (keys::CREATE_SUCCEEDED, &seconds(at(100)))]
    {
        scene.object.meta.annotations.set(key, Some(value));
    }
    let before = scene.object.meta.clone();
    assert!(is_waiting(&scene.next(101)));
    assert_eq!(scene.object.meta, before);
}
