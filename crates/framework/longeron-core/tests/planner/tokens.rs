use longeron_core::plan::{Outcome, RotationReason};

use crate::scene::{LAG, Next, Scene, WINDOW, at};

#[test]
fn an_expiry_that_is_learned_late_is_kept_to() {
    let mut scene = Scene::created();
    scene
        .secret
        .iter_mut()
        .flat_map(|secret| &mut secret.token_info)
        .for_each(|token_info| token_info.expires_at = None);
    assert_eq!(scene.next(500), Next::Finish(Outcome::Idle));
    scene.things[0].1.token_expires_at = Some(at(600));
    assert_eq!(scene.next(500), Next::RotationReason(RotationReason::Due));
}

#[test]
fn an_unanswered_reset_is_repeated_after_the_window_only_if_the_token_cannot_be_checked() {
    let mut blind = Scene::created();
    blind.object.status.external.reset_unanswered_at = Some(at(0));
    assert_eq!(blind.next(WINDOW - 1), Next::Finish(Outcome::Idle));

    let mut sighted = blind.clone();
    sighted.things[0].1.token_is_current = Some(true);
    assert_eq!(sighted.next(WINDOW), Next::Finish(Outcome::Idle));
    assert_eq!(sighted.object.status.external.reset_unanswered_at, None);
    assert_eq!(blind.next(WINDOW), Next::RotationReason(RotationReason::UnconfirmedReset));
}

#[test]
fn a_read_soon_after_our_own_write_says_nothing_about_the_token() {
    let mut scene = Scene::created();
    scene
        .secret
        .iter_mut()
        .flat_map(|secret| &mut secret.token_info)
        .for_each(|token_info| token_info.expires_at = None);
    scene.things[0].1.token_expires_at = Some(at(3));
    assert_eq!(scene.next(LAG - 1), Next::Finish(Outcome::Idle), "that expiry may be the last token's");
    scene.things[0].1.token_is_current = Some(false);
    assert_eq!(scene.next(LAG - 1), Next::Finish(Outcome::Idle));
    assert_eq!(scene.next(LAG), Next::RotationReason(RotationReason::Revoked));
}
