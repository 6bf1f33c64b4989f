//! Conditions and Events.

use longeron_core::wire::{Action::Observe, keys};

use crate::fixture::{Fixture, at};

#[test]
#[rustfmt::skip]
fn conditions_say_what_the_reconcile_found() {
    let (created, import) = (Fixture::created, Fixture::importing);
    let observer = || created().allowing(&[Observe]);
    let revoked = observer().showing(|it| it.token_is_current = Some(false));
    let starting = created().showing(|it| it.unavailable = Some("starting".into()));
    let expired = import().showing(|it| it.token_expires_at = Some(at(50)));
    let paused = || created().annotated(keys::PAUSED, "true");
    let hidden = || created().vanished().with(|it| it.hides = true);
    let stubborn = created().drifted().with(|it| it.after_update = Some(it.resources[0].1.clone()));
    for (rule, fixture, seconds, type_, expected) in [
        ("a resource that exists is ready", created(), 100, "Ready", "True Available"),
        ("the connector can say otherwise", starting, 100, "Ready", "False Unavailable"),
        ("a create is being recovered", Fixture::interrupted(), 1, "Ready", "False Creating"),
        ("a deletion is waiting", Fixture::interrupted().deleted(), 1, "Ready", "False Deleting"),
        ("a refused import is not ready", import().misplaced(), 100, "Ready", "False Unavailable"),
        ("an expired token is not ready", observer(), 300, "Ready", "False TokenExpired"),
        ("nor is an import's expired token", expired, 100, "Ready", "False TokenExpired"),
        ("a refusal is an error", hidden(), 100, "Synced", "False ReconcileError"),
        ("waiting is no error", Fixture::interrupted(), 1, "Synced", "True ReconcileSuccess"),
        ("a pause is shown", paused(), 100, "Synced", "False ReconcilePaused"),
        ("a pause leaves readiness alone", paused(), 100, "Ready", "True Available"),
        ("nothing differs", created(), 100, "UpToDate", "True ObserveMatched"),
        ("drift may not be corrected", observer().drifted(), 100, "UpToDate", "False UpdateRestricted"),
        ("an update has not shown yet", stubborn, 100, "UpToDate", "False UpdateRequested"),
        ("no update can move a resource", created().misplaced(), 100, "UpToDate", "False UpdateFailed"),
        ("the token is current", created(), 100, "TokenPublished", "True Current"),
        ("an import has no token", import(), 100, "TokenPublished", "False NotPublished"),
        ("a due token may not be replaced", observer(), 200, "TokenPublished", "True RenewalRestricted"),
        ("a lost token may not be replaced", observer().without_secret(), 100, "TokenPublished", "False TokenLost"),
        ("a revoked token may not be replaced", revoked, 100, "TokenPublished", "False TokenRevoked"),
    ] {
        let conditions = fixture.after(seconds).object.status.conditions;
        let found = conditions.get(type_).map(|it| format!("{} {}", it.status, it.reason));
        assert_eq!(found.as_deref(), Some(expected), "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn an_event_is_recorded_once() {
    let created = Fixture::created;
    let switched = created().with_resource("2", None).annotated(keys::EXTERNAL_NAME, "2");
    for (rule, fixture, expected) in [
        ("an idle object has none", created(), &[][..]),
        ("a refusal names its stage", Fixture::importing().misplaced(), &["CannotObserveExternalResource"]),
        ("a wait is explained", Fixture::interrupted(), &["PendingExternalResource"]),
        ("a pause is announced", created().annotated(keys::PAUSED, "true"), &["ReconciliationPaused"]),
        ("a request is acknowledged", created().annotated(keys::RECONCILE_REQUESTED, "now"), &["ReconcileRequestHandled"]),
        ("leaving a resource behind is a warning", switched, &["SwitchedExternalResource"]),
        ("so is a lost token that stays lost", created().allowing(&[Observe]).without_secret(), &["TokenLost"]),
    ] {
        let first = fixture.after(100);
        assert_eq!(first.events.iter().map(|it| it.reason).collect::<Vec<_>>(), expected, "{rule}");
        let second = first.clone().after(101);
        assert_eq!((second.events, second.object.status), (Vec::new(), first.object.status), "{rule}, again");
    }
}
