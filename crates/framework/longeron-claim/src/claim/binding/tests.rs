use std::{sync::Arc, time::Duration};

use longeron_kube::internal::cluster::resource;
use serde_json::{Value, json};

use super::*;
use crate::{
    claim::{Mode, evidence::LateCreate},
    testing::{gone, object},
};

fn config() -> Config {
    let (claim, composite) = (resource("e.org", "v1", "Db", "dbs"), resource("e.org", "v1", "XDb", "xdbs"));
    Config { claim, composite, mode: Mode::Bind, schema: json!({}), enforced: false, secret_namespace: None }
}

fn xr(name: &str, claimant: Option<&str>, annotations: Value) -> Arc<Object> {
    let reference =
        claimant.map(|name| json!({"apiVersion": "e.org/v2", "kind": "Db", "namespace": "a", "name": name}));
    object(json!({"metadata": {"name": name, "annotations": annotations}, "spec": {"claimRef": reference}})).into()
}

fn bound(name: &str, annotations: Value) -> Bound {
    Bound::prove(&config(), &xr(name, Some("db"), annotations), &Key::new(Some("a"), "db")).unwrap()
}

fn step(annotations: &Value, target: Option<Live>, bound: &[Bound]) -> String {
    let claim = object(json!({"metadata": {"namespace": "a", "name": "db", "annotations": annotations}}));
    let window = RestoreWindow { now: claim.meta.creation_timestamp, length: Duration::from_secs(300) };
    match next(&config(), &claim, target, bound, window) {
        Step::Keep(it) => format!("keep {}", it.xr().key()),
        Step::SetReference(it) => format!("point at {}", it.xr().key()),
        Step::Adopt(it) => format!("adopt {}", it.xr().key()),
        Step::Create(it) => format!("create {}", it.key()),
        Step::Wait(key, _) => format!("wait for {key}"),
        Step::Generate => "generate".into(),
        Step::Refuse(_) => "refuse".into(),
    }
}

#[test]
fn a_deleted_xr_comes_back_to_the_claim_that_had_it() {
    let (had, refused) = (object(json!({"metadata": {"finalizers": [keys::CLAIM_FINALIZER]}})), Object::default());
    assert!(has_precedence(&had, &refused) && !has_precedence(&refused, &had));
    assert!(!has_precedence(&had, &had) && !has_precedence(&refused, &refused));
}

#[tokio::test]
async fn a_claim_gets_its_own_xr_a_new_one_or_one_that_it_was_allowed() {
    let open = |to: &str| json!({keys::CLAIMABLE_BY: to});
    let (own, late) = (bound("y", json!({})), bound("z", json!({keys::UNCONFIRMED: "true"})));
    let (plain, generated, restored) =
        (&json!({}), &json!({keys::GENERATED_NAME: "x"}), &json!({keys::ORIGINAL_UID: "earlier"}));
    let missing = Some(Live::Gone(gone("x").await));
    let found = |claimant, annotations| Some(Live::Found(xr("x", claimant, annotations)));
    let garbled = json!({keys::CLAIM_REF: "?", keys::CLAIMABLE_BY: "*"});
    for (rule, claim, target, bound, expected) in [
        ("a new claim gets a new XR", plain, None, vec![], "generate"),
        ("a replaced claim finds its confirmed XR", plain, None, vec![late.clone(), own.clone()], "point at y"),
        ("a missing XR is created", plain, missing.clone(), vec![], "create x"),
        ("a late create does not count as bound", generated, missing.clone(), vec![late], "create x"),
        ("a restored claim waits for its XR", restored, missing.clone(), vec![], "wait for x"),
        ("a generated name gives way to a bound XR", generated, missing.clone(), vec![own.clone()], "point at y"),
        ("a bound claim cannot name another XR", plain, missing, vec![own], "refuse"),
        ("a bound claim keeps its XR", plain, found(Some("db"), json!({})), vec![], "keep x"),
        ("a restored claim keeps its XR", restored, found(Some("db"), json!({})), vec![], "keep x"),
        ("another claim's XR is never taken", plain, found(Some("other"), open("*")), vec![], "refuse"),
        ("an XR must be claimable", plain, found(None, json!({})), vec![], "refuse"),
        ("the whole namespace must match", plain, found(None, open("ab")), vec![], "refuse"),
        ("a claimable XR is adopted", plain, found(None, open("b, a")), vec![], "adopt x"),
        ("a generated name that is taken is replaced", generated, found(None, open("*")), vec![], "generate"),
        ("an unreadable back-reference protects the XR", plain, found(None, garbled), vec![], "refuse"),
    ] {
        assert_eq!(step(claim, target, &bound), expected, "{rule}");
    }
}

#[tokio::test]
async fn only_a_create_that_we_have_just_sent_is_a_late_create() {
    // The XR was created at the start of 1970.
    for (unconfirmed, is_late) in
        [("1969-12-31T23:59:00Z", true), ("1969-12-31T23:00:00Z", false), ("true", false), ("", false)]
    {
        let (xr, claim) = (bound("x", json!({keys::UNCONFIRMED: unconfirmed})), Live::Gone(gone("db").await));
        assert_eq!(LateCreate::prove(&config(), xr, claim).is_some(), is_late, "{unconfirmed}");
    }
}

#[test]
fn an_unconfirmed_xr_is_deleted_only_if_its_claim_is_seen_to_name_another() {
    let naming = |kind, name| json!({"resourceRef": {"apiVersion": "e.org/v1", "kind": kind, "name": name}});
    for (rule, paused, spec, is_late) in [
        ("the claim has moved to another XR", "false", naming("XDb", "y"), true),
        ("the claim names this XR", "false", naming("XDb", "x"), false),
        ("a claim with no reference takes this XR back", "false", json!({}), false),
        ("an invalid reference proves nothing", "false", naming("Other", "y"), false),
        ("nothing is deleted for a paused claim", "true", naming("XDb", "y"), false),
    ] {
        let claim = object(json!({"metadata": {"annotations": {"crossplane.io/paused": paused}}, "spec": spec}));
        let xr = bound("x", json!({keys::UNCONFIRMED: "1969-12-31T23:59:00Z"}));
        assert_eq!(LateCreate::prove(&config(), xr, Live::Found(claim.into())).is_some(), is_late, "{rule}");
    }
}
