//! Binds the claims of one offer.

mod binding;
mod defaults;
mod evidence;
mod pass;
mod propagate;
mod report;
mod shape;

use std::sync::Arc;

use anyhow::Result;
use longeron_kube::internal::{
    Lifecycle,
    cluster::{Api, ApiError, Filter, Index, Key, Store},
    controller::{Context, Next, Reconciler, enqueue},
    queue::{Due, Queue},
};
pub(crate) use shape::{Duty, SELECTION, SPEC_MACHINERY, STATUS_MACHINERY, Shape};

use self::evidence::Bound;
use crate::{keys, reference::Claimant};

pub(crate) struct Binder {
    context: Arc<Context>,
    pub(crate) shape: Arc<Shape>,
    queue: Arc<Queue<Key>>,
    claims: Arc<Store>,
    composites: Arc<Store>,
    /// XRs, by the claim that their back-reference names.
    bound: Arc<Index>,
    /// Claims, by the XR that their `resourceRef` names.
    wanted: Arc<Index>,
    /// Has the offer check its rights again.
    tell_offer: Box<dyn Fn() + Send + Sync>,
}

impl Binder {
    pub(crate) fn new(
        context: &Arc<Context>,
        shape: Shape,
        tell_offer: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (shape, queue, tell_offer) = (Arc::new(shape), context.queue(), Box::new(tell_offer));
        let (bound, wanted) = (Arc::<Index>::default(), Arc::<Index>::default());
        let claims = Store::new(Api::new(&context.client, shape.claim.clone()), Filter::All, {
            let (shape, queue, wanted) = (shape.clone(), queue.clone(), wanted.clone());
            move |change| {
                let [old, new] = [change.old, change.new].map(|claim| binding::named(&shape, claim?).ok()?);
                wanted.update(change.key, &old, &new);
                enqueue(&queue, &change);
            }
        });
        let composites = Store::new(Api::new(&context.client, shape.composite.clone()), Filter::All, {
            let (shape, queue, bound, wanted) = (shape.clone(), queue.clone(), bound.clone(), wanted.clone());
            move |change| {
                let [old, new] = [change.old, change.new].map(|xr| Claimant::of(xr?, &shape.claim).key());
                bound.update(change.key, &old, &new);
                for claim in wanted.referrers(change.key).into_iter().chain(old).chain(new) {
                    queue.push(&claim, Due::now(change.old.is_some()));
                }
            }
        });
        Arc::new(Self { context: context.clone(), shape, queue, claims, composites, bound, wanted, tell_offer })
    }

    /// Binds until `term` ends.
    pub(crate) async fn run(self: Arc<Self>, term: Lifecycle) {
        let stores = [self.claims.clone(), self.composites.clone()];
        longeron_kube::internal::runtime::with_caches(&term, &stores, self.context.reconcile(&term, self.clone()))
            .await;
    }

    /// The cached XRs that name `claim`.
    fn cached_for(&self, claim: &Key) -> Vec<Bound> {
        let cached = self.bound.referrers(claim).into_iter().filter_map(|key| self.composites.get(&key));
        cached.filter_map(|xr| Bound::prove(&self.shape, &xr, claim)).collect()
    }

    /// Every XR that names `claim`, from the API server: a cache that lags would leak one, or lead to a second.
    async fn live_for(&self, claim: &Key, named: Option<Key>) -> Result<Vec<Bound>, ApiError> {
        let namespace = claim.namespace.as_deref().unwrap_or_default();
        let labels = format!("{}={},{}={namespace}", keys::CLAIM_NAME, claim.name, keys::CLAIM_NAMESPACE);
        let listed = match self.composites.api.list(None, &labels).await {
            Err(error) if self.composites.api.is_uninstalled(&error).await? => return Ok(Vec::new()),
            listed => listed?,
        };
        let mut found: Vec<_> = listed.into_iter().map(|xr| self.composites.offer(xr)).collect();
        // These may lack the labels.
        for key in self.bound.referrers(claim).into_iter().chain(named) {
            if !found.iter().any(|xr| xr.key() == key) {
                found.extend(self.composites.refresh(&key).await?);
            }
        }
        Ok(found.iter().filter_map(|xr| Bound::prove(&self.shape, xr, claim)).collect())
    }
}

impl Reconciler for Binder {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.claims, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let result = pass::run(self, key).await;
        let is_forbidden = |error: &anyhow::Error| error.downcast_ref().is_some_and(ApiError::is_forbidden);
        if result.as_ref().is_err_and(is_forbidden) && !self.queue.is_failing(key) {
            (self.tell_offer)();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    pub(super) fn shape(schema: Value) -> Shape {
        let (claim, composite) = (crate::kind("e.org", "v1", "Db", "dbs"), crate::kind("e.org", "v1", "XDb", "xdbs"));
        Shape { claim, composite, duty: Duty::Bind, schema, enforced: false, secret_namespace: None }
    }
}
