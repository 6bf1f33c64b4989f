//! Writing the connection Secret of a kind that has no token.

use longeron_core::{
    ConnectionDetails, Operation, OperationKind,
    plan::{Present, Secret},
    wire::keys,
};

use crate::{
    fixture::{Fixture, Next, apply, at},
    restore::restored,
};

fn size(value: &str) -> ConnectionDetails {
    ConnectionDetails::new().with("size", value)
}

#[test]
#[rustfmt::skip]
fn the_secret_has_the_latest_details_when_the_reconcile_ends() {
    let new = || Fixture::importing().with(|it| it.spec_info.token = None).showing(|it| it.details = size("1"));
    let published = || new().after(0).with(|it| it.secret_writes = 0);
    let updated_to = |value, fixture: Fixture| {
        fixture.drifted().with(|it| it.after_update = Some(Present { details: size(value), ..Present::default() }))
    };
    for (rule, mut fixture, expected, writes) in [
        ("details are published", new(), "1", 1),
        ("the same details are not written again", published(), "1", 0),
        ("details that an update changes are published", updated_to("2", published()), "2", 1),
        ("even after an earlier write in that reconcile", updated_to("2", new()), "2", 2),
        ("an update that changes no detail adds no write", updated_to("1", new()), "1", 1),
    ] {
        assert_eq!(fixture.next(100), Next::Idle, "{rule}");
        let published = fixture.secret.as_ref().and_then(|secret| str::from_utf8(secret.data.get("size")?).ok());
        assert_eq!((published, fixture.secret_writes), (Some(expected), writes), "{rule}");
    }
}

/// Its create has published the key `token`, which is an ordinary detail for this kind.
fn unobserved() -> Fixture {
    Fixture::new().with(|it| it.spec_info.token = None).create_unobserved()
}

#[test]
#[rustfmt::skip]
fn a_secret_gets_an_owner_only_once_all_of_it_can_be_read_again() {
    let shown = || unobserved().showing(|it| it.details = ConnectionDetails::new().with("token", "second"));
    let renamed = || unobserved().with(|it| it.former_secrets = it.secret.take().into_iter().collect());
    let blocked = |fixture: Fixture| fixture.showing(|it| it.obstacle = Some("no right".into()));
    for (rule, mut fixture, annotation, is_owned) in [
        ("every detail is shown again", shown(), None, true),
        ("one is not", unobserved(), Some("true"), false),
        ("the connector says that it will not be", shown().showing(|it| it.has_irreplaceable_details = true), Some("true"), false),
        ("one is only in a former Secret", renamed(), Some("true"), false),
        ("an obstacle decides nothing", blocked(unobserved()), Some("unknown"), false),
        ("and undoes nothing", blocked(shown().after(1)), None, true),
        ("what was irreplaceable stays so", unobserved().after(1).showing(|it| it.details = size("1").with("token", "")), Some("true"), false),
    ] {
        _ = fixture.next(100);
        let found = (fixture.object.meta.annotation(keys::IRREPLACEABLE), fixture.secret.as_ref().map(|it| it.owned));
        assert_eq!(found, (annotation, Some(is_owned)), "{rule}");
    }
}

#[test]
fn an_object_that_was_backed_up_before_its_first_observation_waits_for_its_secret() {
    let unmarked = unobserved().annotated(keys::IRREPLACEABLE, None).showing(|it| it.has_irreplaceable_details = true);
    for (rule, fixture) in [("its create marked it", unobserved()), ("the connector says so", unmarked)] {
        let mut fixture = restored(fixture).without_secret();
        _ = fixture.next(100);
        assert!(fixture.secret.is_none(), "{rule}: a new Secret would keep the real one from being restored");
        _ = fixture.next(360);
        assert!(fixture.secret.is_some(), "{rule}: the wait never ends");
    }
}

#[test]
fn new_details_are_marked_when_an_operation_begins() {
    for (is_owned, expected) in [(false, Some("unknown")), (true, None)] {
        let secret = Secret { data: size("1"), owned: is_owned, claimed: true, ..Secret::default() };
        let mut fixture = Fixture::interrupted().with(|it| (it.spec_info.token, it.secret) = (None, Some(secret)));
        let patch = fixture.connected(0).operation_patch(&Operation::new(OperationKind::Create, "op", at(0)));
        apply(&mut fixture.object, &patch);
        assert_eq!(fixture.object.meta.annotation(keys::IRREPLACEABLE), expected);
    }
}
