//! What a shared provider config's access rules stop, and what they leave alone.

use longeron_core::{
    Replacement, TokenSpec,
    access::{Access, AccessRule, Grant},
    plan::RotationReason::Due,
    wire::{Action::Observe, Condition, keys},
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, KEY_CREATED, Next::*, at, check};

fn under(rules: Value) -> impl Fn(Fixture) -> Fixture {
    let rules: Vec<AccessRule> = serde_json::from_value(rules).expect("the rules are valid");
    let grant = Grant::new("shared".into(), rules.into(), "team", "widget.example.org");
    move |fixture| Fixture { access: Access::Shared(grant.clone()), ..fixture }
}

fn instance_wide(it: &mut Fixture) {
    it.spec_info.is_instance_wide = true;
}

#[test]
#[rustfmt::skip]
fn with_no_rules_nothing_is_imported_and_what_worked_carries_on() {
    let shared = under(json!([]));
    let own_import = || Fixture::importing().with(|it| it.access = Access::OwnConfig).after(0);
    let old = |it: &mut Fixture| it.object.meta.creation_timestamp = at(KEY_CREATED - 1);
    let ready = |it: &mut Fixture| it.object.status.conditions.set(Condition::new("Ready", true, "Available"), 1, at(0));
    let saw = |id: u64| move |it: &mut Fixture| it.object.status.at_provider = Some(json!({"id": id}));
    let successor = |sealed_for| shared(Fixture::created().drifted()).annotated(keys::SEALED_FOR, sealed_for).with(|it| {
        (it.object.meta.name, it.object.status) = ("b".into(), Default::default());
    });
    check(100, [
        ("a resource is created", shared(Fixture::new()), Create(at(100))),
        ("but not one for the whole instance", shared(Fixture::new()).with(instance_wide), Refused("allowInstance")),
        ("one that exists carries on", shared(Fixture::created().drifted()).with(instance_wide), Update("1")),
        ("and is created again", shared(Fixture::created().vanished()).with(instance_wide), Create(at(100))),
        ("an import is refused", shared(Fixture::importing()), Refused("allowImport")),
        ("in the same words if it does not exist", shared(Fixture::importing().vanished()), Refused("allowImport")),
        ("so is a look", shared(Fixture::importing().allowing(&[Observe])), Refused("allowImport")),
        ("so is a claim to have created it", shared(Fixture::importing().annotated(keys::CREATED, "1")), Refused("allowImport")),
        ("so is a switch", shared(Fixture::created().annotated(keys::EXTERNAL_NAME, "2").with_resource("2", None)), Refused("still manages 1")),
        ("a refused import is not deleted", shared(Fixture::importing()).deleted().with(|it| it.object.meta.finalizers = vec![keys::FINALIZER.into()]), Finalize { keep_secret: true }),
        ("an earlier import carries on", shared(Fixture::importing().after(0).drifted()), Update("1")),
        ("but not one through the namespace's own config", shared(own_import().drifted()), Refused("allowImport")),
        ("even if the object is older than the key", shared(own_import().drifted()).with(old), Refused("allowImport")),
        ("another provider's object carries on", shared(Fixture::importing().drifted()).with(old).with(ready), Update("1")),
        ("even while it is not Ready", shared(Fixture::importing().drifted()).with(old).with(saw(1)), Update("1")),
        ("but not with another resource", shared(Fixture::importing()).with(old).with(ready).with(saw(2)), Refused("allowImport")),
        ("if it worked", shared(Fixture::importing()).with(old), Refused("allowImport")),
        ("and is older than the key", shared(Fixture::importing()).with(ready), Refused("allowImport")),
        ("a restored object's successor carries on", successor("a"), Update("1")),
        ("if the seal was made for its predecessor", successor("c"), Refused("allowImport")),
    ]);
    check(15, [("an interrupted create is adopted", shared(Fixture::interrupted().with_resource("1", Some((crate::fixture::UID, 0)))), Adopt("1", at(0)))]);
}

#[test]
#[rustfmt::skip]
fn a_rule_stops_creates_and_updates_but_no_renewal_or_deletion() {
    let rules = under(json!([{"namespaces": ["team"], "paths": ["ours"], "allowImport": true}]));
    let within = |path, fixture| rules(Fixture { path: Some(path), ..fixture });
    check(100, [
        ("a create in an allowed path", within("ours/app", Fixture::new()), Create(at(100))),
        ("a create elsewhere", within("theirs/app", Fixture::new()), Refused("paths")),
        ("a create nowhere", rules(Fixture::new()), Refused("paths")),
        ("an import from an allowed path", within("ours/app", Fixture::importing().drifted()), Update("1")),
        ("an import from elsewhere", within("theirs/app", Fixture::importing()), Refused("paths")),
        ("a misplaced import says no more", within("ours/app", Fixture::importing().misplaced()), Refused("not in the place")),
        ("the observed path counts", within("ours/app", Fixture::created().showing(|it| it.path = Some("theirs".into()))), Refused("paths")),
        ("no update elsewhere", within("theirs/app", Fixture::created().drifted()), Refused("paths")),
        ("nor a second create", within("theirs/app", Fixture::created().vanished()), Refused("paths")),
        ("but a deletion", within("theirs/app", Fixture::created().deleted()), Delete("1")),
    ]);
    let succeeding = |fixture: Fixture| fixture.with(|it| it.spec_info.token = Some(TokenSpec::new("token").replaced_by(Replacement::Successor)));
    check(200, [
        ("and a renewal", within("theirs/app", Fixture::created()), Rotate(Due)),
        ("also by a successor", within("theirs/app", succeeding(Fixture::created())), CreateSuccessor(Due)),
        ("unless that would carry an edit", within("theirs/app", succeeding(Fixture::created().drifted())), Refused("paths")),
        ("that the rules refuse", within("ours/app", succeeding(Fixture::created().drifted())), CreateSuccessor(Due)),
        ("or would be in another place", within("ours/app", succeeding(Fixture::created().misplaced())), Refused("")),
    ]);
}
