//! When a token is replaced.

use std::time::Duration;

use longeron_core::{
    ConnectionDetails,
    plan::{RotationReason, Secret},
    wire::{Action, keys},
};

use crate::fixture::{Fixture, LAG, Next, WINDOW, at, check};

fn secret(fixture: &mut Fixture) -> &mut Secret {
    fixture.secret.as_mut().expect("there is a Secret")
}

#[test]
#[rustfmt::skip]
fn a_token_is_replaced_when_it_is_due_or_the_user_asks() {
    use {Next::*, RotationReason::*};
    let created = Fixture::created;
    let window = |seconds| created().with(|it| it.spec_info.renew_before = Some(Duration::from_secs(seconds)));
    let asked = |it: Fixture| it.annotated(keys::ROTATE_REQUESTED, "now");
    let answered = || created().with(|it| secret(it).token_info.as_mut().unwrap().rotation = Some("now".into()));
    check(199, [
        ("it is kept for two thirds of its life", created(), Idle),
        ("a window brings that forward", window(150), Rotate(Due)),
        ("a window as long as its life is ignored", window(300), Idle),
        ("a request replaces it", asked(created()), Rotate(Requested)),
        ("a request is answered once", asked(answered()), Idle),
        ("a new value is a new request", answered().annotated(keys::ROTATE_REQUESTED, "again"), Rotate(Requested)),
        ("a request replaces an import's token", asked(Fixture::importing()), Rotate(Requested)),
        ("an observer ignores a request", asked(Fixture::importing()).allowing(&[Action::Observe]), Idle),
    ]);
    check(200, [
        ("it is due after two thirds of its life", created(), Rotate(Due)),
        ("rotation comes before an update", created().drifted(), Rotate(Due)),
        ("it needs a Secret to go to", created().with(|it| it.object.spec.write_connection_secret_to_ref = None), Idle),
        ("that Secret must be ours", created().with(|it| secret(it).foreign = Some("theirs".into())), Refused("theirs")),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_token_is_replaced_when_the_secret_has_none_that_works() {
    use {Next::*, RotationReason::*};
    let created = Fixture::created;
    let holding = |token: &str| created().with(|it| secret(it).data = ConnectionDetails::new().with("token", token));
    let older = created().with(|it| secret(it).token_info.as_mut().unwrap().issued_at = at(-500));
    let unpublished = created().without_secret().annotated(keys::TOKEN_PUBLISHED, None)
        .with(|it| it.object.status.external.token_issued_at = None);
    let no_update = [Action::Observe, Action::Create];
    check(100, [
        ("the token was blanked", holding(" "), Rotate(Lost)),
        ("it was overwritten", holding("other"), Rotate(Lost)),
        ("the server accepts the new value", holding("other").showing(|it| it.token_is_current = Some(true)), Idle),
        ("an older Secret was restored", older, Rotate(Lost)),
        ("someone else reset it", created().showing(|it| it.token_is_current = Some(false)), Rotate(Revoked)),
        ("a renamed Secret gets the same token", created().with(|it| it.former_secrets.extend(it.secret.take())), Idle),
        ("replacing a lost token needs Update", created().without_secret().allowing(&no_update), Idle),
        ("the first token needs only Create", unpublished.allowing(&no_update), Rotate(NeverPublished)),
    ]);
}

#[test]
fn an_expiry_that_is_learned_late_is_kept_to() {
    let mut fixture = Fixture::created();
    fixture
        .secret
        .iter_mut()
        .flat_map(|secret| &mut secret.token_info)
        .for_each(|token_info| token_info.expires_at = None);
    assert_eq!(fixture.next(500), Next::Idle);
    fixture.resources[0].1.token_expires_at = Some(at(600));
    assert_eq!(fixture.next(500), Next::Rotate(RotationReason::Due));
}

#[test]
fn an_unanswered_reset_is_repeated_after_the_window_only_if_the_token_cannot_be_checked() {
    let mut uncheckable = Fixture::created();
    uncheckable.object.status.external.reset_unanswered_at = Some(at(0));
    assert_eq!(uncheckable.next(WINDOW - 1), Next::Idle);

    let mut checkable = uncheckable.clone();
    checkable.resources[0].1.token_is_current = Some(true);
    assert_eq!(checkable.next(WINDOW), Next::Idle);
    assert_eq!(checkable.object.status.external.reset_unanswered_at, None);
    assert_eq!(uncheckable.next(WINDOW), Next::Rotate(RotationReason::UnconfirmedReset));
}

#[test]
fn a_read_soon_after_our_own_write_says_nothing_about_the_token() {
    let mut fixture = Fixture::created();
    fixture
        .secret
        .iter_mut()
        .flat_map(|secret| &mut secret.token_info)
        .for_each(|token_info| token_info.expires_at = None);
    fixture.resources[0].1.token_expires_at = Some(at(3));
    assert_eq!(fixture.next(LAG - 1), Next::Idle, "that expiry may be the last token's");
    fixture.resources[0].1.token_is_current = Some(false);
    assert_eq!(fixture.next(LAG - 1), Next::Idle);
    assert_eq!(fixture.next(LAG), Next::Rotate(RotationReason::Revoked));
}

#[test]
#[rustfmt::skip]
fn a_token_that_cannot_be_edited_gets_a_successor_only_if_this_object_published_it() {
    let immutable = |it: Fixture| it.with(|it| it.spec_info.token = it.spec_info.token.map(|token| token.immutable()));
    let inherit = |it: &mut Fixture| it.secret.iter_mut().for_each(|secret| secret.token_info = None);
    check(100, [
        ("a published token is replaced", immutable(Fixture::created()).drifted(), Next::CreateSuccessor(longeron_core::plan::RotationReason::Changed)),
        ("one from another provider is reported", immutable(Fixture::created()).with(inherit).drifted(), Next::Refused("cannot be edited")),
        ("an imported one is reported", immutable(Fixture::importing()).drifted(), Next::Refused("cannot be edited")),
        ("one that matches is left alone", immutable(Fixture::created()), Next::Idle),
    ]);
}
