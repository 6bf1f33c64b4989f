//! When a resource that the server does not show counts as gone.

use longeron_core::{
    plan::Deleted,
    wire::{keys, seconds},
};

use crate::fixture::{Fixture, LAG, Next, at, is_waiting, refusal};

const FINALIZE: Next = Next::Finalize { keep_secret: false };

fn vanished(hides: bool) -> Fixture {
    Fixture { resources: Vec::new(), hides, ..Fixture::created() }
}

#[test]
fn a_new_resource_is_not_gone_until_reads_can_no_longer_lag_even_if_one_has_seen_it() {
    let mut fixture = vanished(false);
    let before = fixture.object.status.clone();
    assert!(is_waiting(&fixture.next(LAG - 1)));
    assert_eq!(fixture.object.status, before, "a read that lags changes no status");
    assert!(is_waiting(&fixture.clone().deleted().next(LAG - 1)));
    assert_eq!(fixture.clone().deleted().next(LAG), FINALIZE);
    assert_eq!(fixture.next(LAG), Next::Create(at(LAG)));
}

#[test]
fn a_reply_that_also_means_hidden_needs_a_confirmation() {
    for (mut fixture, confirmed) in [(vanished(true), Next::Create(at(1000))), (vanished(true).deleted(), FINALIZE)] {
        assert!(is_waiting(&fixture.next(LAG - 1)));
        assert!(refusal(fixture.next(1000)).contains(keys::CONFIRM_GONE));
        fixture.object.meta.annotations.set(keys::CONFIRM_GONE, Some("2"));
        assert!(refusal(fixture.next(1000)).contains("cannot tell"), "the confirmation is for another resource");
        fixture.object.meta.annotations.set(keys::CONFIRM_GONE, Some("1"));
        assert_eq!(fixture.next(1000), confirmed);
    }
}

#[test]
fn a_confirmation_does_not_outweigh_a_resource_that_is_seen() {
    let mut fixture = Fixture::created().deleted();
    fixture.object.meta.annotations.set(keys::CONFIRM_GONE, Some("1"));
    assert_eq!(fixture.next(1000), Next::Delete("1"));
}

#[test]
fn a_confirmed_delete_is_stored_before_the_object_is_finalized() {
    let mut fixture = Fixture { hides: true, answers_delete: Some(Deleted::Confirmed), ..Fixture::created().deleted() };
    assert_eq!(fixture.next(2), FINALIZE);
    assert_eq!(fixture.next(3), FINALIZE, "after a crash, the stored proof stands in for a read");
}

#[test]
fn only_a_delete_that_the_server_accepted_makes_a_new_resources_absence_believable() {
    let deleting = |answer| Fixture { answers_delete: Some(answer), ..Fixture::created().deleted() };
    assert_eq!(deleting(Deleted::Requested).next(2), FINALIZE);
    assert!(is_waiting(&deleting(Deleted::NotFound).next(2)));
}

#[test]
fn a_read_that_still_shows_the_predecessor_does_not_undo_a_create() {
    // Killed after creating 2 in place of 1, and before status said so.
    let mut fixture = Fixture::created();
    for (key, value) in [(keys::EXTERNAL_NAME, "2"), (keys::CREATED, "2"), (keys::CREATE_SUCCEEDED, &seconds(at(100)))]
    {
        fixture.object.meta.annotations.set(key, Some(value));
    }
    let before = fixture.object.meta.clone();
    assert!(is_waiting(&fixture.next(101)));
    assert_eq!(fixture.object.meta, before);
}
