//! The cached claims and XRs of one offer, and which of them name each other.

use std::sync::Arc;

use anyhow::{Context, Result};
use longeron_kube::internal::{
    cluster::{Api, Filter, Index, Key, Object, Store},
    controller::enqueue,
    queue::{Due, Queue},
    share::Share,
};

use super::{Config, evidence::Bound};
use crate::{keys, reference::ClaimRef};

pub(super) struct Caches {
    pub(super) config: Arc<Config>,
    pub(super) claims: Arc<Store>,
    pub(super) composites: Arc<Store>,
    xrs_by_claim: Arc<Index>,
    claims_by_xr: Arc<Index>,
}

impl Caches {
    /// A change to a claim, or to an XR that names it or that it names, puts the claim in `queue`.
    ///
    /// A share caches the XRs that have its claims' labels. Binding gives an XR those labels.
    pub(super) fn new(client: &kube::Client, share: &Share, config: Arc<Config>, queue: &Arc<Queue<Key>>) -> Self {
        let (xrs_by_claim, claims_by_xr) = (Arc::<Index>::default(), Arc::<Index>::default());
        let claims = Store::new(Api::new(client, config.claim.clone()), share.objects(), {
            let (config, queue, by_xr) = (config.clone(), queue.clone(), claims_by_xr.clone());
            move |change| {
                let [old, new] = [change.old, change.new].map(|claim| config.resource_ref(claim?).ok()?);
                by_xr.update(change.key, &old, &new);
                enqueue(&queue, &change);
            }
        });
        let filter = share.labelled(Filter::All, keys::CLAIM_NAMESPACE);
        let composites = Store::new(Api::new(client, config.composite.clone()), filter, {
            let (config, queue) = (config.clone(), queue.clone());
            let (by_claim, by_xr) = (xrs_by_claim.clone(), claims_by_xr.clone());
            move |change| {
                let [old, new] = [change.old, change.new].map(|xr| ClaimRef::of(xr?, &config.claim).key());
                by_claim.update(change.key, &old, &new);
                for claim in by_xr.referrers(change.key).into_iter().chain(old).chain(new) {
                    queue.push(&claim, Due::now(change.old.is_some()));
                }
            }
        });
        Self { config, claims, composites, xrs_by_claim, claims_by_xr }
    }

    /// The cached claims whose `resourceRef` names `xr`.
    pub(super) fn claims_naming(&self, xr: &Key) -> impl Iterator<Item = Arc<Object>> {
        self.claims_by_xr.referrers(xr).into_iter().filter_map(|key| self.claims.get(&key))
    }

    /// The claims of every share whose `resourceRef` names `xr`, from the API server.
    pub(super) async fn list_claims_naming(&self, xr: &Key) -> Result<Vec<Arc<Object>>> {
        let mut naming = Vec::new();
        let keep = |claim: Object| {
            if self.config.resource_ref(&claim).is_ok_and(|named| named.as_ref() == Some(xr)) {
                naming.push(Arc::new(claim));
            }
        };
        let listed = self.claims.api.for_each(None, "", keep).await;
        listed.with_context(|| format!("cannot tell whether a claim of another share names {xr}"))?;
        Ok(naming)
    }

    /// The cached XRs that name `claim`.
    pub(super) fn bound_to(&self, claim: &Key) -> Vec<Bound> {
        let cached = self.xrs_by_claim.referrers(claim).into_iter().filter_map(|key| self.composites.get(&key));
        cached.filter_map(|xr| Bound::prove(&self.config, &xr, claim)).collect()
    }

    /// Every XR that names `claim`, from the API server. A cache that lags would leak an XR, or lead to a second one.
    pub(super) async fn list_bound_to(&self, claim: &Key, named: Option<Key>) -> Result<Vec<Bound>> {
        let namespace = claim.namespace.as_deref().unwrap_or_default();
        let labels = format!("{}={},{}={namespace}", keys::CLAIM_NAME, claim.name, keys::CLAIM_NAMESPACE);
        let listed = match self.composites.api.list(None, &labels).await {
            Err(error) if self.composites.api.is_uninstalled(&error).await? => return Ok(Vec::new()),
            listed => listed.context(CANNOT_READ_XR)?,
        };
        let mut found: Vec<_> = listed.into_iter().map(|xr| self.composites.offer(xr)).collect();
        // These XRs may lack the labels.
        for key in self.xrs_by_claim.referrers(claim).into_iter().chain(named) {
            if !found.iter().any(|xr| xr.key() == key) {
                found.extend(self.composites.refresh(&key).await.context(CANNOT_READ_XR)?);
            }
        }
        Ok(found.iter().filter_map(|xr| Bound::prove(&self.config, xr, claim)).collect())
    }
}

pub(super) const CANNOT_READ_XR: &str = "cannot read the composite resource";
