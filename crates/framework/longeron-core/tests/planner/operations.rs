//! Operations that the server has yet to finish.

use longeron_core::{
    ConnectionDetails, Operation, OperationKind,
    plan::{self, Facts, Outcome, Secret},
    wire::keys,
};

use crate::fixture::{Fixture, LAG, Next, UID, WINDOW, apply, at, check};

fn running(kind: OperationKind, fixture: Fixture) -> Fixture {
    let patch = fixture.connected(0).operation_patch(&Operation::new(kind, "op", at(0)));
    fixture.with(|it| apply(&mut it.object, &patch))
}

fn ended(fixture: Fixture) -> Fixture {
    Fixture { has_operation_ended: true, ..fixture }
}

#[test]
fn nothing_else_is_sent_while_an_operation_runs() {
    let creating = || running(OperationKind::Create, Fixture::interrupted());
    let updating = || running(OperationKind::Update, Fixture::created().drifted());
    let deleting = || running(OperationKind::Delete, Fixture::created().deleted());
    let copied = updating().with(|it| it.object.meta.name = "another".into()).object;
    let copied = Fixture::created().drifted().annotated(keys::OPERATION, copied.meta.annotation(keys::OPERATION));
    let forged = copied.object.meta.annotation(keys::OPERATION).map(|it| it.replace("\"op\"", "\"theirs\""));
    check(
        WINDOW - 1,
        [
            ("a create is not repeated", creating().after(1), Next::Waiting("the create operation op")),
            ("a deletion waits for it", creating().deleted(), Next::Waiting("the create operation op")),
            ("what it made is found", ended(creating()).with_resource("1", Some((UID, 0))), Next::Adopt("1", at(0))),
            ("an update is not repeated", updating(), Next::Waiting("the update operation op")),
            ("a deletion waits for that too", updating().deleted(), Next::Waiting("the update operation op")),
            ("until it has ended", ended(updating()), Next::Update("1")),
            ("a delete is not repeated", deleting(), Next::Waiting("the delete operation op")),
            ("unless it has failed", ended(deleting()), Next::Delete("1")),
            (
                "an unsigned operation is dropped",
                copied.annotated(keys::OPERATION, forged.as_deref()),
                Next::Update("1"),
            ),
        ],
    );
    check(WINDOW, [("an operation that never ends is given up", updating(), Next::Update("1"))]);
}

#[test]
fn a_create_that_ended_with_nothing_is_searched_for_only_while_reads_may_lag() {
    let failed = || ended(running(OperationKind::Create, Fixture::interrupted())).after(1);
    check(LAG, [("a read may lag", failed(), Next::Waiting("interrupted create"))]);
    check(LAG + 1, [("no longer", failed().deleted(), Next::Finalize { keep_secret: false })]);
}

#[test]
fn a_token_that_came_with_the_operation_is_kept_when_it_ends() {
    let (mut facts, details) = (Fixture::created().observed(), ConnectionDetails::new);
    let mut secret =
        Secret { data: details().with("token", "early"), token_info: None, foreign: None, claimed: true, owned: false };
    facts.secret = Some(secret.clone());
    assert_eq!(facts.with_early_token(details()).get("token"), Some(&b"early"[..]));
    assert_eq!(facts.with_early_token(details().with("token", "late")).get("token"), Some(&b"late"[..]));
    // A described token is an earlier resource's.
    secret.token_info = facts.secret_write("1", secret.data.clone(), None, at(0)).token_info;
    facts.secret = Some(secret);
    assert_eq!(facts.with_early_token(details()).get("token"), None);
}

#[test]
fn a_list_of_replaced_tokens_that_cannot_be_verified_is_reported_as_it_is_dropped() {
    let list =
        r#"other-signature [{"name":"7","replacedAt":"2027-01-15T08:00:00Z","revokeAt":"2027-01-15T09:00:00Z"}]"#;
    let mut facts = Fixture::created().with(|it| it.object.status.external.replaced = Some(list.into())).connected(2);
    let reports = |facts: &Facts| {
        format!("{:?}", plan::report(facts, &Outcome::Idle, at(2)).1).contains("Revoke the replaced token 7")
    };
    assert!(!reports(&facts));
    facts.record.replaced = None;
    assert!(reports(&facts));
}
