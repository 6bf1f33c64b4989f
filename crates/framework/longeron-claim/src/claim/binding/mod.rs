//! Decides which XR a claim gets.

use anyhow::{Context, Result};
use longeron_kube::internal::cluster::{Key, Live, Object};
use serde::Deserialize;

use super::{
    Config,
    evidence::{Bound, Claimable, Creatable, is_unconfirmed},
};
use crate::{
    keys,
    restore::{RestoreWindow, Wait},
};

/// What to do about a claim's XR.
pub(super) enum Step {
    /// The claim is bound to the XR that it names.
    Keep(Bound),
    /// Set `resourceRef` to the XR that is already bound to the claim.
    SetReference(Bound),
    /// Choose a name, save it, and create the XR.
    Generate,
    /// Create the XR that the claim names.
    Create(Creatable),
    /// Bind the unbound XR that the claim names.
    Adopt(Claimable),
    /// The XR that the claim names may be about to be restored.
    Wait(Key, Wait),
    Refuse(String),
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
pub(super) fn next(
    config: &Config,
    claim: &Object,
    target: Option<Live>,
    bound: &[Bound],
    window: RestoreWindow,
) -> Step {
    let live = || bound.iter().filter(|it| !it.xr().meta.is_deleting());
    let Some(target) = target else {
        // After `kubectl replace`, the back-reference is all that is left of a binding.
        let oldest =
            live().min_by_key(|it| (is_unconfirmed(it.xr()), it.xr().meta.creation_timestamp, &it.xr().meta.name));
        return oldest.cloned().map_or(Step::Generate, Step::SetReference);
    };
    let key = match &target {
        Live::Found(xr) => match Bound::prove(config, xr, &claim.key()) {
            Some(xr) => return Step::Keep(xr),
            None => xr.key(),
        },
        Live::Gone(xr) => xr.key().clone(),
    };
    let is_generated = claim.meta.annotation(keys::GENERATED_NAME) == Some(&key.name);
    let kind = &config.composite.kind;
    match (target, live().find(|it| !is_unconfirmed(it.xr()))) {
        (_, Some(own)) if is_generated => Step::SetReference(own.clone()),
        (_, Some(own)) => Step::Refuse(format!(
            "spec.resourceRef names {key}, but this claim is bound to the {kind} {}: name that again, or remove the field",
            own.xr().meta.name
        )),
        (Live::Gone(xr), None) => {
            Creatable::prove(config, claim, xr, window).map_or_else(|wait| Step::Wait(key, wait), Step::Create)
        }
        (Live::Found(_), None) if is_generated => Step::Generate,
        (Live::Found(xr), None) => match Claimable::prove(config, claim, xr) {
            Ok(xr) => Step::Adopt(xr),
            Err(why) => Step::Refuse(format!("spec.resourceRef names the {kind} {key}, which {why}")),
        },
    }
}

/// Whether `other`, which names the same missing XR as `claim`, is the claim that creates it again.
///
/// A claim that was refused has no finalizer, and must not take the name in the moment that the XR is gone.
pub(super) fn has_precedence(other: &Object, claim: &Object) -> bool {
    let has_finalizer = |it: &Object| it.meta.has_finalizer(keys::CLAIM_FINALIZER);
    has_finalizer(other) && !other.meta.is_deleting() && !has_finalizer(claim)
}

#[cfg(test)]
mod tests;
