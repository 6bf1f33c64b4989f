//! Operations that the server has yet to finish.

use longeron_core::{Operation, OperationKind, wire::keys};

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
