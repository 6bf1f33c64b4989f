//! Decides which XR a claim gets.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use longeron_kube::cluster::{Key, Object, is_name};
use serde::Deserialize;

use super::Shape;
use crate::{
    keys,
    reference::{Claimant, ObjectRef},
};

/// What to do about a claim's XR.
#[derive(Debug, PartialEq)]
pub(super) enum Step<X = Arc<Object>> {
    /// It is bound to the XR that it names.
    Keep(X),
    /// Name the XR that is already bound to it.
    PointAt(X),
    /// Choose a name, save it, and create the XR.
    Generate,
    /// Create the XR that it names.
    Create(Key),
    /// Bind the unbound XR that it names.
    Adopt(X),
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

/// Whether the back-reference of `xr` names `claim`.
pub(super) fn is_bound(shape: &Shape, xr: &Object, claim: &Key) -> bool {
    Claimant::of(xr, &shape.claim).key().as_ref() == Some(claim)
}

/// `target` is the name in `resourceRef` and what has that name. `bound` is every XR that names the claim.
pub(super) fn next(
    shape: &Shape,
    claim: &Object,
    target: Option<(Key, Option<Arc<Object>>)>,
    bound: &[Arc<Object>],
) -> Step {
    let live = || bound.iter().filter(|xr| !xr.meta.is_deleting());
    // After `kubectl replace`, the back-reference is all that is left of a binding.
    let recover = || live().min_by_key(|xr| (is_unconfirmed(xr), xr.meta.creation_timestamp, &xr.meta.name)).cloned();
    let Some((key, xr)) = target else { return recover().map_or(Step::Generate, Step::PointAt) };
    let is_generated = claim.meta.annotation(keys::GENERATED_NAME) == Some(&key.name);
    let kind = &shape.composite.kind;
    match (xr, live().find(|xr| !is_unconfirmed(xr))) {
        (Some(xr), _) if is_bound(shape, &xr, &claim.key()) => Step::Keep(xr),
        (_, Some(own)) if is_generated => Step::PointAt(own.clone()),
        (_, Some(own)) => Step::Refuse(format!(
            "spec.resourceRef names {key}, but this claim is bound to the {kind} {}: name that again, or remove the field",
            own.meta.name
        )),
        (None, None) => Step::Create(key),
        (Some(_), None) if is_generated => Step::Generate,
        (Some(xr), None) => match objection(shape, claim, &xr) {
            Some(why) => Step::Refuse(format!("spec.resourceRef names the {kind} {key}, which {why}")),
            None => Step::Adopt(xr),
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

/// Why `claim` may not bind `xr`. It does not say whose the XR is, which is not for another tenant to know.
fn objection(shape: &Shape, claim: &Object, xr: &Object) -> Option<String> {
    let namespace = claim.meta.namespace.as_deref().unwrap_or_default();
    let mut allowed = xr.meta.annotation(keys::CLAIMABLE_BY).into_iter().flat_map(|list| list.split(','));
    if Claimant::of(xr, &shape.claim) != Claimant::Nobody {
        Some("is bound to another claim: remove the field to get a new one".into())
    } else if !allowed.any(|it| [namespace, "*"].contains(&it.trim())) {
        Some(format!("may not be claimed from here: its annotation {} must give {namespace} or *", keys::CLAIMABLE_BY))
    } else {
        xr.meta.is_deleting().then(|| "is being deleted".into())
    }
}

pub(super) fn is_unconfirmed(xr: &Object) -> bool {
    xr.meta.annotation(keys::UNCONFIRMED).is_some()
}

/// Whether `xr`, which names `claim`, is a create that landed after the claim had gone or moved on.
///
/// A confirmed XR is never a stray. Its claim may have been let go on purpose, or be about to be restored.
pub(super) fn is_stray(shape: &Shape, claim: Option<&Object>, xr: &Object) -> bool {
    let names_another = |claim| named(shape, claim).is_ok_and(|key| key.is_some_and(|key| key != xr.key()));
    is_unconfirmed(xr) && !xr.meta.is_deleting() && claim.is_none_or(names_another)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::claim::tests::{object, shape};

    fn xr(name: &str, claimant: Option<&str>, annotations: Value) -> Arc<Object> {
        let reference =
            claimant.map(|name| json!({"apiVersion": "e.org/v2", "kind": "Db", "namespace": "a", "name": name}));
        object(json!({"metadata": {"name": name, "annotations": annotations}, "spec": {"claimRef": reference}})).into()
    }

    /// `target` is `None` for no `resourceRef`, and `Some(None)` for one that names the missing `x`.
    fn step(generated: bool, target: Option<Option<Arc<Object>>>, bound: &[Arc<Object>]) -> Step<String> {
        let annotations = if generated { json!({keys::GENERATED_NAME: "x"}) } else { json!({}) };
        let claim = object(json!({"metadata": {"namespace": "a", "name": "db", "annotations": annotations}}));
        match next(&shape(json!({})), &claim, target.map(|xr| (Key::new(None, "x"), xr)), bound) {
            Step::Keep(xr) => Step::Keep(xr.meta.name.clone()),
            Step::PointAt(xr) => Step::PointAt(xr.meta.name.clone()),
            Step::Adopt(xr) => Step::Adopt(xr.meta.name.clone()),
            Step::Generate => Step::Generate,
            Step::Create(key) => Step::Create(key),
            Step::Refuse(_) => Step::Refuse(String::new()),
        }
    }

    #[test]
    fn a_deleted_xr_comes_back_to_the_claim_that_had_it() {
        let (had, refused) = (object(json!({"metadata": {"finalizers": [keys::CLAIM_FINALIZER]}})), Object::default());
        assert!(has_precedence(&had, &refused) && !has_precedence(&refused, &had));
        assert!(!has_precedence(&had, &had) && !has_precedence(&refused, &refused));
    }

    #[test]
    fn a_claim_gets_its_own_xr_a_new_one_or_one_that_it_was_allowed() {
        let open = |to: &str| json!({keys::CLAIMABLE_BY: to});
        let (own, late) = (xr("y", Some("db"), json!({})), xr("z", Some("db"), json!({keys::UNCONFIRMED: "true"})));
        let (refuse, create) = (|| Step::Refuse(String::new()), || Step::Create(Key::new(None, "x")));
        for (rule, generated, target, bound, expected) in [
            ("new", false, None, vec![], Step::Generate),
            ("replaced", false, None, vec![late.clone(), own.clone()], Step::PointAt("y".into())),
            ("missing", false, Some(None), vec![], create()),
            ("missing, beside a late create", true, Some(None), vec![late], create()),
            ("pointed elsewhere", false, Some(None), vec![own], refuse()),
            ("bound", false, Some(Some(xr("x", Some("db"), json!({})))), vec![], Step::Keep("x".into())),
            ("another's", false, Some(Some(xr("x", Some("other"), open("*")))), vec![], refuse()),
            ("not offered", false, Some(Some(xr("x", None, json!({})))), vec![], refuse()),
            ("offered elsewhere", false, Some(Some(xr("x", None, open("ab")))), vec![], refuse()),
            ("offered", false, Some(Some(xr("x", None, open("b, a")))), vec![], Step::Adopt("x".into())),
            ("name taken", true, Some(Some(xr("x", None, open("*")))), vec![], Step::Generate),
            (
                "garbled",
                false,
                Some(Some(xr("x", None, json!({keys::CLAIM_REF: "?", keys::CLAIMABLE_BY: "*"})))),
                vec![],
                refuse(),
            ),
        ] {
            assert_eq!(step(generated, target, &bound), expected, "{rule}");
        }
    }
}
