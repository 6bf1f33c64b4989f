use std::time::Duration;

use longeron_core::{Time, wire::keys::OBJECT_UID};
use longeron_kube::internal::cluster::{Key, Live, resource};

use super::*;
use crate::{
    composite::evidence::{ClaimState, Stage},
    reference::ObjectRef,
    testing::{gone, object},
};

const WINDOW: RestoreWindow = RestoreWindow { now: Time::UNIX_EPOCH, length: Duration::from_secs(300) };

fn jar(namespace: &str) -> Child {
    Child::new(&resource("e.org", "v1", "Jar", "jars"), json!({})).in_namespace(namespace)
}

fn reference(role: &str, namespace: &str, name: &str) -> ChildRef {
    ChildRef { object: ObjectRef::new(&jar(namespace).kind, &Key::new(Some(namespace), name)), role: role.into() }
}

/// Calls `test` with an XR whose UID is `new`.
fn with_owner<T>(original_uid: &str, test: impl FnOnce(Owner) -> T) -> T {
    let (labels, annotations) = (json!({keys::CLAIM_NAMESPACE: "ns"}), json!({keys::ORIGINAL_UID: original_uid}));
    let xr = object(json!({"metadata": {"name": "x", "uid": "new", "labels": labels, "annotations": annotations}}));
    test(Owner { kind: &resource("e.org", "v1", "XShelf", "xshelves"), meta: &xr.meta })
}

fn owner(name: &str, uid: &str) -> Value {
    json!({"apiVersion": "e.org/v1", "kind": "XShelf", "name": name, "uid": uid, "controller": true})
}

fn present(role: &str, namespace: &str, name: &str) -> Candidate {
    let child = object(json!({"metadata": {"ownerReferences": [owner("x", "new")]}})).into();
    let state = State::Present(with_owner("new", |xr| Owned::by_uid(xr, &child)).unwrap());
    Candidate { reference: reference(role, namespace, name), state, observed: Some(Observed::default()) }
}

async fn missing(role: &str, name: &str) -> Candidate {
    Candidate { reference: reference(role, "ns", name), state: State::Missing(gone(name).await), observed: None }
}

/// What is done for the roles `a` and `b`.
fn decide(candidates: &[Candidate], unproven: &[ChildRef], original_uid: &str, claim: ClaimState) -> String {
    let desired = Desired::new(()).with_child("a", jar("ns")).with_child("b", jar("ns")).keeping("kept");
    let not_restoring = with_owner(original_uid, |owner| NotRestoring::prove(owner, &claim, WINDOW));
    let plan = match Assignment::new(candidates, &desired).decide(unproven, &not_restoring, WINDOW) {
        Ok(Decision::Act(plan)) => plan,
        Ok(Decision::Wait(child, _)) => return format!("wait for {}", child.object.name),
        Err(_) => return "refuse".into(),
    };
    let steps = plan.steps.iter().map(|(.., step)| match step {
        Step::Generate => "generate".into(),
        Step::Create(it, _) => format!("create {}", it.object.name),
        Step::Update(it, _) => format!("update {}", it.object.name),
    });
    let deletions = plan.deletions.iter().map(|(it, _)| format!("delete {}", it.object.name));
    let retained = format!("retain {}", plan.retained.len());
    steps.chain(deletions).chain([retained]).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn each_role_is_filled_once_and_the_rest_go() {
    let candidates = [
        present("a", "ns", "duplicate"),
        missing("a", "saved").await,
        present("b", "elsewhere", "moved"),
        present("c", "ns", "dropped"),
        missing("d", "never-made").await,
    ];
    let expected = "create saved, generate, delete duplicate, delete moved, delete dropped, retain 3";
    assert_eq!(decide(&candidates, &[], "new", ClaimState::Unknown), expected);
}

#[tokio::test]
async fn nothing_is_created_again_forgotten_or_deleted_while_a_restore_may_be_under_way() {
    let (kind, lost) = (resource("e.org", "v1", "Shelf", "shelves"), gone("claim").await);
    let restored = || object(json!({"metadata": {"annotations": {keys::ORIGINAL_UID: "old"}}})).into();
    for (candidates, expected) in [
        (vec![missing("a", "late").await], "wait for late"),
        (vec![missing("kept", "late").await], "wait for late"),
        (
            vec![present("a", "ns", "a"), present("c", "ns", "c"), missing("d", "d").await],
            "update a, generate, retain 2",
        ),
    ] {
        for (original_uid, claim) in [
            ("old", ClaimState::Unknown),
            ("new", ClaimState::Read(kind.clone(), Live::Found(restored()))),
            ("new", ClaimState::Read(kind.clone(), Live::Gone(lost.clone()))),
        ] {
            assert_eq!(decide(&candidates, &[], original_uid, claim), expected);
        }
    }
}

#[test]
fn an_object_that_only_names_the_composite_stops_a_second_one_beside_it() {
    for (namespace, expected) in [("ns", "refuse"), ("elsewhere", "generate, generate, retain 0")] {
        assert_eq!(decide(&[], &[reference("a", namespace, "unsaved")], "new", ClaimState::Unknown), expected);
    }
}

#[test]
fn a_saved_name_is_our_child_only_if_the_object_names_us_too() {
    let labels = json!({keys::COMPOSED_BY: "XShelf", keys::COMPOSITE: "x", keys::CLAIM_NAMESPACE: "ns"});
    let restored = json!({"name": "a", "namespace": "ns", "labels": labels, "annotations": {keys::ROLE: "a"}});
    for (rule, difference, owners) in [
        ("a child with no owner is adopted at once", json!({}), Some("new controls")),
        (
            "a stale controller stays at first",
            json!({"ownerReferences": [owner("x", "old")]}),
            Some("old controls, new owns"),
        ),
        ("another controller keeps its child", json!({"ownerReferences": [owner("y", "old")]}), None),
        ("the child must name this XR", json!({"labels": {keys::COMPOSITE: "y"}}), None),
        ("the child must name this kind", json!({"labels": {keys::COMPOSED_BY: "XCrate"}}), None),
        ("the child must name the same claim", json!({"labels": {keys::CLAIM_NAMESPACE: "theirs"}}), None),
        ("the child must have the saved role", json!({"annotations": {keys::ROLE: "b"}}), None),
        ("the child must have the saved name", json!({"name": "b"}), None),
    ] {
        let mut metadata = restored.clone();
        merge::extend(&mut metadata, difference);
        let child = object(json!({"metadata": metadata})).into();
        let next = with_owner("old", |it| Owned::by_reference(it, &reference("a", "ns", "a"), &child)?.next_owners(it));
        let next = next.map(|all| {
            let part = |controller| if controller == Some(true) { "controls" } else { "owns" };
            all.iter().map(|it| format!("{} {}", it.uid, part(it.controller))).collect::<Vec<_>>().join(", ")
        });
        assert_eq!(next.as_deref(), owners, "{rule}");
    }
}

#[test]
fn a_request_never_replaces_an_external_name_that_the_provider_gave() {
    for (annotations, requested, changes) in [
        (json!({}), Some("7"), true),
        (json!({keys::REQUESTED_NAME: "8", EXTERNAL_NAME: "8"}), Some("7"), true),
        (json!({keys::REQUESTED_NAME: "8", EXTERNAL_NAME: "8"}), None, true),
        (json!({keys::REQUESTED_NAME: "7", EXTERNAL_NAME: "9"}), Some("7"), false),
        (json!({keys::REQUESTED_NAME: "7", EXTERNAL_NAME: "9"}), None, false),
        (json!({EXTERNAL_NAME: "9"}), Some("7"), false),
        (json!({CREATE_PENDING: "2025-01-01T00:00:00Z"}), Some("7"), false),
    ] {
        let child = object(json!({"metadata": {"annotations": annotations}}));
        assert_eq!(changes_external_name(&child.meta, requested), changes, "{annotations} {requested:?}");
    }
}

#[test]
fn nothing_is_taken_from_a_child_in_the_wrong_namespace() {
    let candidates = [present("a", "elsewhere", "forged")];
    let desired = compose(&candidates, |seen| Ok(Desired::new(seen.len()).with_child("a", jar("ns"))));
    assert_eq!(desired.unwrap().status, 0);
}

#[test]
fn a_restored_child_is_told_that_its_owner_is_not_stale() {
    for (key, uids, stage, expected) in [
        (OBJECT_UID, "former new", Stage::Recovering, json!({})),
        (OBJECT_UID, "former new", Stage::Recovered, json!({OBJECT_UID: "child new"})),
        (OBJECT_UID, "former new", Stage::Deleting, json!({OBJECT_UID: "former"})),
        (OBJECT_UID, "former old", Stage::Deleting, json!({})),
        (OBJECT_UID, "child new", Stage::Deleting, json!({})),
        (keys::CONTROLLED_AS, "former new", Stage::Recovering, json!({keys::CONTROLLED_AS: null})),
        (keys::CONTROLLED_AS, "child new", Stage::Deleting, json!({})),
    ] {
        let metadata = json!({"uid": "child", "ownerReferences": [owner("x", "new")], "annotations": {key: uids}});
        let child = object(json!({"metadata": metadata})).into();
        let changes = with_owner("new", |it| Owned::by_uid(it, &child).unwrap().owner_confirmation(it, stage));
        assert_eq!(json!(changes), expected, "{key}: {uids}, {stage:?}");
    }
}

#[test]
fn children_are_deleted_with_their_xr_unless_they_are_to_be_orphaned() {
    let (child, kind, now) = (present("a", "ns", "a"), jar("ns").kind, Time::UNIX_EPOCH);
    for (rule, metadata, is_deleted) in [
        ("a live XR keeps its children", json!({}), false),
        ("a deleted XR deletes them", json!({"deletionTimestamp": now}), true),
        ("--cascade=orphan keeps them", json!({"deletionTimestamp": now, "finalizers": ["orphan"]}), false),
    ] {
        let xr = object(json!({"metadata": metadata}));
        let deletable = Deletable::with_owner(child.owned().unwrap(), Owner { kind: &kind, meta: &xr.meta });
        assert_eq!(deletable.is_some(), is_deleted, "{rule}");
    }
}
