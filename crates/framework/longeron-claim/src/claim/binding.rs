//! Decides which XR a claim gets.

use anyhow::{Context, Result, bail, ensure};
use longeron_kube::internal::cluster::{Key, Live, Object, is_name};
use serde::Deserialize;

use super::{
    Shape,
    evidence::{Bound, Claimable, Vacant, is_unconfirmed},
};
use crate::{
    keys,
    reference::ObjectRef,
    restore::{Restoring, Window},
};

/// What to do about a claim's XR.
pub(super) enum Step {
    /// It is bound to the XR that it names.
    Keep(Bound),
    /// Name the XR that is already bound to it.
    PointAt(Bound),
    /// Choose a name, save it, and create the XR.
    Generate,
    /// Create the XR that it names.
    Create(Vacant),
    /// Bind the unbound XR that it names.
    Adopt(Claimable),
    /// The XR that it names may be about to be restored.
    Wait(Key, Restoring),
    Refuse(String),
}

/// The XR that a claim's `spec.resourceRef` names.
pub(super) fn named(shape: &Shape, claim: &Object) -> Result<Option<Key>> {
    #[derive(Deserialize)]
    struct Spec {
        #[serde(rename = "resourceRef")]
        reference: Option<ObjectRef>,
    }
    let Ok(Spec { reference }) = claim.spec() else { bail!("spec.resourceRef needs an apiVersion, a kind and a name") };
    let (Some(reference), kind) = (reference, &shape.composite) else { return Ok(None) };
    ensure!(reference.is_a(kind), "spec.resourceRef must have apiVersion {} and kind {}", kind.api_version, kind.kind);
    ensure!(
        is_name(&reference.name),
        "spec.resourceRef.name must be lower-case letters and digits, with '-' or '.' between"
    );
    Ok(Some(Key::new(None, &reference.name)))
}

/// Whether a deleted claim waits for its XR. It decodes one field, so that a claim with a bad spec can be deleted.
pub(super) fn deletes_in_foreground(claim: &Object) -> Result<bool> {
    #[derive(Deserialize)]
    struct Spec {
        #[serde(rename = "compositeDeletePolicy")]
        policy: Option<String>,
    }
    let Spec { policy } = claim.spec().context("spec.compositeDeletePolicy does not decode")?;
    Ok(policy.as_deref() == Some("Foreground"))
}

/// `target` is what has the name in `resourceRef`, if that is set. `bound` is every XR that names the claim.
pub(super) fn next(shape: &Shape, claim: &Object, target: Option<Live>, bound: &[Bound], window: Window) -> Step {
    let live = || bound.iter().filter(|it| !it.xr().meta.is_deleting());
    let Some(target) = target else {
        // After `kubectl replace`, the back-reference is all that is left of a binding.
        let oldest =
            live().min_by_key(|it| (is_unconfirmed(it.xr()), it.xr().meta.creation_timestamp, &it.xr().meta.name));
        return oldest.cloned().map_or(Step::Generate, Step::PointAt);
    };
    let key = match &target {
        Live::Found(xr) => match Bound::prove(shape, xr, &claim.key()) {
            Some(xr) => return Step::Keep(xr),
            None => xr.key(),
        },
        Live::Gone(xr) => xr.key().clone(),
    };
    let is_generated = claim.meta.annotation(keys::GENERATED_NAME) == Some(&key.name);
    let kind = &shape.composite.kind;
    match (target, live().find(|it| !is_unconfirmed(it.xr()))) {
        (_, Some(own)) if is_generated => Step::PointAt(own.clone()),
        (_, Some(own)) => Step::Refuse(format!(
            "spec.resourceRef names {key}, but this claim is bound to the {kind} {}: name that again, or remove the field",
            own.xr().meta.name
        )),
        (Live::Gone(xr), None) => {
            Vacant::prove(shape, claim, xr, window).map_or_else(|restoring| Step::Wait(key, restoring), Step::Create)
        }
        (Live::Found(_), None) if is_generated => Step::Generate,
        (Live::Found(xr), None) => match Claimable::prove(shape, claim, xr) {
            Ok(xr) => Step::Adopt(xr),
            Err(why) => Step::Refuse(format!("spec.resourceRef names the {kind} {key}, which {why}")),
        },
    }
}

/// Whether `other`, which names the same missing XR as `claim`, is the one to make it again.
///
/// A claim that was refused has no finalizer, and must not take the name in the moment that the XR is gone.
pub(super) fn has_precedence(other: &Object, claim: &Object) -> bool {
    let is_held = |it: &Object| it.meta.has_finalizer(keys::CLAIM_FINALIZER);
    is_held(other) && !other.meta.is_deleting() && !is_held(claim)
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        claim::{evidence::Stray, tests::shape},
        testing::{gone, object},
    };

    fn xr(name: &str, claimant: Option<&str>, annotations: Value) -> Arc<Object> {
        let reference =
            claimant.map(|name| json!({"apiVersion": "e.org/v2", "kind": "Db", "namespace": "a", "name": name}));
        object(json!({"metadata": {"name": name, "annotations": annotations}, "spec": {"claimRef": reference}})).into()
    }

    fn bound(name: &str, annotations: Value) -> Bound {
        Bound::prove(&shape(json!({})), &xr(name, Some("db"), annotations), &Key::new(Some("a"), "db")).unwrap()
    }

    fn step(annotations: &Value, target: Option<Live>, bound: &[Bound]) -> String {
        let claim = object(json!({"metadata": {"namespace": "a", "name": "db", "annotations": annotations}}));
        let window = Window { now: claim.meta.creation_timestamp, length: Duration::from_secs(300) };
        match next(&shape(json!({})), &claim, target, bound, window) {
            Step::Keep(it) => format!("keep {}", it.xr().key()),
            Step::PointAt(it) => format!("point at {}", it.xr().key()),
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
            ("new", plain, None, vec![], "generate"),
            ("replaced", plain, None, vec![late.clone(), own.clone()], "point at y"),
            ("missing", plain, missing.clone(), vec![], "create x"),
            ("missing, beside a late create", generated, missing.clone(), vec![late], "create x"),
            ("missing after a restore", restored, missing.clone(), vec![], "wait for x"),
            ("pointed elsewhere", plain, missing, vec![own], "refuse"),
            ("bound", plain, found(Some("db"), json!({})), vec![], "keep x"),
            ("bound before a restore", restored, found(Some("db"), json!({})), vec![], "keep x"),
            ("another's", plain, found(Some("other"), open("*")), vec![], "refuse"),
            ("not offered", plain, found(None, json!({})), vec![], "refuse"),
            ("offered elsewhere", plain, found(None, open("ab")), vec![], "refuse"),
            ("offered", plain, found(None, open("b, a")), vec![], "adopt x"),
            ("name taken", generated, found(None, open("*")), vec![], "generate"),
            ("garbled", plain, found(None, garbled), vec![], "refuse"),
        ] {
            assert_eq!(step(claim, target, &bound), expected, "{rule}");
        }
    }

    #[tokio::test]
    async fn only_a_create_that_we_have_just_sent_is_a_stray() {
        // The XR was created at the start of 1970.
        for (unconfirmed, is_stray) in
            [("1969-12-31T23:59:00Z", true), ("1969-12-31T23:00:00Z", false), ("true", false), ("", false)]
        {
            let (xr, claim) = (bound("x", json!({keys::UNCONFIRMED: unconfirmed})), Live::Gone(gone("db").await));
            assert_eq!(Stray::prove(&shape(json!({})), xr, claim).is_some(), is_stray, "{unconfirmed}");
        }
    }
}
