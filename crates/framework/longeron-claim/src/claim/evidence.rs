//! What must be known before an XR is bound, created again or deleted.
//!
//! Each such action takes one of these types, and only the checks here make one.

use std::sync::Arc;

use chrono::TimeDelta;
use longeron_kube::internal::cluster::{Gone, Key, Live, Object};

use super::Config;
use crate::{
    keys,
    reference::ClaimRef,
    restore::{RestoreWindow, Wait},
    status::is_paused,
};

/// The longest that a create can take to have effect: twice the API server's time limit on a request.
const MAX_CREATE_DELAY: TimeDelta = TimeDelta::minutes(2);

/// An XR whose back-reference names the claim. Tenants cannot write that, and a restore keeps it.
#[derive(Clone)]
pub(super) struct Bound(Arc<Object>);

impl Bound {
    pub(super) fn prove(config: &Config, xr: &Arc<Object>, claim: &Key) -> Option<Self> {
        (ClaimRef::of(xr, &config.claim).key().as_ref() == Some(claim)).then(|| Self(xr.clone()))
    }

    pub(super) fn xr(&self) -> &Arc<Object> {
        &self.0
    }
}

/// Whether no claim has yet been seen to want `xr`.
pub(super) fn is_unconfirmed(xr: &Object) -> bool {
    xr.meta.annotation(keys::UNCONFIRMED).is_some()
}

/// An unbound XR that its annotation offers to the claim's namespace.
pub(super) struct Claimable(Arc<Object>);

impl Claimable {
    /// The error does not say whose the XR is, which is not for another tenant to know.
    pub(super) fn prove(config: &Config, claim: &Object, xr: Arc<Object>) -> Result<Self, String> {
        let namespace = claim.meta.namespace.as_deref().unwrap_or_default();
        let mut allowed = xr.meta.annotation(keys::CLAIMABLE_BY).into_iter().flat_map(|list| list.split(','));
        if ClaimRef::of(&xr, &config.claim) != ClaimRef::Unset {
            Err("is bound to another claim: remove the field to get a new one".into())
        } else if !allowed.any(|it| [namespace, "*"].contains(&it.trim())) {
            Err(format!(
                "may not be claimed from here: its annotation {} must give {namespace} or *",
                keys::CLAIMABLE_BY
            ))
        } else if xr.meta.is_deleting() {
            Err("is being deleted".into())
        } else {
            Ok(Self(xr))
        }
    }

    pub(super) fn xr(&self) -> &Arc<Object> {
        &self.0
    }
}

/// The name in a claim's `resourceRef`, if no XR has it and no restore is about to bring one back.
pub(super) struct Creatable(Gone);

impl Creatable {
    pub(super) fn prove(config: &Config, claim: &Object, xr: Gone, window: RestoreWindow) -> Result<Self, Wait> {
        window.check(&config.claim.kind, &claim.meta, keys::CLAIM_FINALIZER).map(|()| Self(xr))
    }

    pub(super) fn key(&self) -> &Key {
        self.0.key()
    }
}

/// An XR whose create took effect only after its claim was deleted, or had named another XR.
///
/// A confirmed XR does not count, since its claim's finalizer may have been removed on purpose. Nor does an XR that was
/// created long after we sent the create: it was restored from a backup, and its claim may follow.
pub(super) struct LateCreate(Arc<Object>);

impl LateCreate {
    /// Whether it is worth reading the claim. `cached` is the cached claim.
    pub(super) fn is_suspected(config: &Config, xr: &Bound, cached: Option<&Object>) -> bool {
        let meta = &xr.0.meta;
        let is_our_create =
            meta.time(keys::UNCONFIRMED).is_some_and(|sent| meta.creation_timestamp - sent < MAX_CREATE_DELAY);
        let names_another = |claim: &Object| {
            !is_paused(&claim.meta)
                && config.resource_ref(claim).is_ok_and(|key| key.is_some_and(|key| key != xr.0.key()))
        };
        is_our_create && !meta.is_deleting() && cached.is_none_or(names_another)
    }

    pub(super) fn prove(config: &Config, xr: Bound, claim: Live) -> Option<Self> {
        Self::is_suspected(config, &xr, claim.found().as_deref()).then_some(Self(xr.0))
    }

    pub(super) fn xr(&self) -> &Object {
        &self.0
    }
}
