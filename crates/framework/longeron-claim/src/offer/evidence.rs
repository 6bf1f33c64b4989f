//! What must be known before a claim's CRD is deleted, which would delete every claim with it.

use anyhow::{Context, Result};
use longeron_kube::internal::cluster::{Api, Object};

use super::plan::{self, Plan};
use crate::keys;

/// A live list showed no claim that the offer must wait for.
pub(super) struct Unused<'a>(Option<&'a Object>);

impl<'a> Unused<'a> {
    /// Lists the claims. The inner error says which are left.
    pub(super) async fn prove(claims: &Api, crd: &'a Object, plan: &Plan) -> Result<Result<Self, String>> {
        let claims = match claims.list(None, "").await {
            // A CRD whose names were refused was never served.
            Err(error) if error.is_not_served() && !plan::is_established(crd)? => Vec::new(),
            claims => claims.context("cannot list the claims")?,
        };
        let ours: Vec<_> =
            claims.iter().filter(|it| plan.owns_crd || it.meta.has_finalizer(keys::CLAIM_FINALIZER)).collect();
        Ok(match ours.first() {
            Some(first) => Err(format!("waiting for {} claim(s) to be deleted, such as {}", ours.len(), first.key())),
            None => Ok(Self(plan.owns_crd.then_some(crd))),
        })
    }

    /// The CRD, if it is the offer's to delete.
    pub(super) fn own_crd(&self) -> Option<&'a Object> {
        self.0
    }
}
