//! Reconciles `ClaimOffer`s: manages the CRD of each offer's claims, and runs a binder for them.

mod binders;
mod definition;
pub(crate) mod derive;
mod permissions;
mod plan;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use claims_api_types::{ClaimOfferSpec, CompositeRef};
use futures::{FutureExt, future::OptionFuture};
use longeron_core::wire::Condition;
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, DependencyWatch, Filter, Key, Object, Store, Write, in_time, is_stale, resource},
        controller::{Context, Next, Prepared, Reconciler, enqueue},
        queue::Queue,
        share::Reports,
        text::describe,
    },
};
use tokio::task::JoinSet;

use self::{
    binders::Binders,
    plan::{Observation, Plan, Xrd, unready},
};
use crate::{
    claim::Config,
    keys,
    primary::Primary,
    status::{self, Status},
};

/// How long every API server gets to learn that a CRD takes no new claims, before it is deleted for having none.
const CRD_PROPAGATION: Duration = Duration::from_secs(2);

/// The controller that serves `ClaimOffer`s, and binds the claims of each.
pub fn offers() -> Controller {
    longeron_kube::internal::controller::new(
        || Ok(vec![definition::crd()?]),
        |context, _| {
            let offers = Offers::new(context);
            Prepared { stores: vec![offers.store.clone()], work: offers.run().boxed() }
        },
    )
}

struct Offers {
    context: Arc<Context>,
    queue: Arc<Queue<Key>>,
    store: Arc<Store>,
    crds: Arc<DependencyWatch>,
    xrds: Arc<DependencyWatch>,
    binders: Binders,
    reports: Reports<Key>,
}

impl Offers {
    fn new(context: &Arc<Context>) -> Arc<Self> {
        let (client, share, queue) = (&context.client, &context.flags.share, context.queue());
        let changed = queue.clone();
        let xrds = resource(
            "apiextensions.crossplane.io",
            "v1",
            "CompositeResourceDefinition",
            "compositeresourcedefinitions",
        );
        let offers = Api::new(client, definition::kind());
        Arc::new(Self {
            context: context.clone(),
            // Every share serves every offer, for its own claims.
            store: Store::new(offers, Filter::All, move |change| enqueue(&changed, &change)),
            crds: DependencyWatch::new(Api::crds(client), share),
            xrds: DependencyWatch::new(Api::new(client, xrds), share),
            binders: Binders::new(context, &queue),
            reports: Reports::new(&context.flags),
            queue,
        })
    }

    async fn run(self: Arc<Self>) {
        let _watches = JoinSet::from_iter([self.crds.clone().run(), self.xrds.clone().run()]);
        self.context.reconcile(&self.context.lifecycle, self.clone()).await;
        self.binders.stop_all().await;
    }

    async fn observe<'a>(&self, offer: &'a Object, spec: &'a ClaimOfferSpec) -> Result<Observation<'a>> {
        let key = offer.key();
        let read = async |from: &DependencyWatch, name: &str| {
            let found = match from.read(&self.queue, &key, &Key::new(None, name)).await {
                // Without Crossplane, there are no XRDs.
                Err(error) if from.api.is_uninstalled(&error).await? => Ok(None),
                found => found,
            };
            found.with_context(|| format!("cannot read the {} {name}", from.api.resource.kind))
        };
        let claim_crd = read(&self.crds, &plan::crd_name(spec)).await?;
        let manager = claim_crd.as_ref().and_then(|crd| crd.meta.annotation(keys::OFFER));
        let other_offer = match manager.filter(|name| *name != offer.meta.name) {
            Some(name) => self.store.find(&Key::new(None, name)).await?,
            None => None,
        };
        let wants_the_same = |it: &Arc<Object>| it.spec().is_ok_and(|it| plan::crd_name(&it) == plan::crd_name(spec));
        let other_offer = other_offer.filter(wants_the_same).map(|it| it.meta.name.clone());
        let name = self.discover(&spec.composite_ref).await?.or(plan::offered(claim_crd.as_ref()).map(Into::into));
        let (composite_crd, xrd) = match name {
            Some(name) => (read(&self.crds, &name).await?, read(&self.xrds, &name).await?),
            None => (None, None),
        };
        let composite_crd = match composite_crd {
            Some(crd) if plan::spec_of(&crd)?.names.kind == spec.composite_ref.kind => Some(crd),
            _ => None,
        };
        let xrd = xrd.map_or(Ok(Xrd::default()), |xrd| xrd.spec()).context("the XRD's spec does not decode")?;
        Ok(Observation { offer: &offer.meta, spec, claim_crd, other_offer, composite_crd, xrd })
    }

    /// The name that the composite's CRD must have.
    async fn discover(&self, composite: &CompositeRef) -> Result<Option<String>> {
        let served = match in_time(self.context.client.list_api_group_resources(&composite.api_version)).await {
            // The caller falls back on the name that the claim's CRD records.
            Err(error) if error.is_not_served() => return Ok(None),
            served => served.with_context(|| format!("cannot discover {}", composite.api_version))?,
        };
        let group = composite.api_version.split('/').next().unwrap_or_default();
        let found = served.resources.into_iter().find(|it| it.kind == composite.kind && !it.name.contains('/'));
        Ok(found.map(|resource| format!("{}.{group}", resource.name)))
    }

    /// Returns the condition `Ready`, or `None` once the finalizer has been removed.
    async fn apply(&self, offer: &mut Primary<'_>) -> Result<Option<Condition>> {
        let spec: ClaimOfferSpec = offer.spec().context("the spec does not decode")?;
        let observed = self.observe(offer, &spec).await?;
        let (plan, crd, deleting) = (plan::plan(&observed)?, observed.claim_crd, offer.meta.is_deleting());
        if deleting && (!offer.has_finalizer() || crd.is_none() || plan.config.is_none()) {
            return self.finalize(offer).await;
        }
        let missing = match &plan.config {
            Some(config) => permissions::missing(&self.context.client, &self.context.flags.share, config).await?,
            None => None,
        };
        // Existing claims are reconciled as far as possible, even if the offer is not ready.
        let served = crd.as_ref().map_or(Ok(false), plan::is_established)?;
        self.binders.set(&offer.key(), plan.config.clone().filter(|_| served), missing.is_none()).await;
        if let Some(why) = missing {
            return Ok(Some(plan.not_ready.filter(|_| !deleting).unwrap_or_else(|| unready("MissingRights", why))));
        }
        if plan.crd.is_some() || plan.owns_crd {
            offer.set_finalizer(true).await?;
        }
        match (self.write_crd(offer, crd, &plan).await.context("cannot write the claim's CRD")?, &plan.config) {
            (Some(crd), Some(config)) if deleting => self.delete_crd(offer, &crd, config, plan.owns_crd).await,
            (crd, _) => Ok(plan.not_ready.or(crd.as_ref().map(plan::readiness).transpose()?)),
        }
    }

    async fn write_crd(&self, offer: &Primary<'_>, current: Option<Object>, plan: &Plan) -> Result<Option<Object>> {
        Ok(match (current, &plan.crd) {
            (None, Some(wanted)) => {
                offer.confirm().await?;
                Some(self.crds.api.post(None, wanted, Write::Plain).await?)
            }
            (Some(crd), wanted) if plan.owns_crd => {
                match plan::crd_patch(&crd, wanted.as_ref(), offer.meta.is_deleting())? {
                    Some(patch) => Some(self.crds.api.patch(&crd, patch, Write::Plain).await?),
                    None => Some(crd),
                }
            }
            (current, _) => current,
        })
    }

    /// Deleting a CRD deletes its claims, so two live lists must first show that none is left. A CRD that is not the
    /// offer's own is kept, and then only claims with our finalizer count.
    async fn delete_crd(
        &self,
        offer: &mut Primary<'_>,
        crd: &Object,
        config: &Config,
        is_own: bool,
    ) -> Result<Option<Condition>> {
        for delay in [None, Some(CRD_PROPAGATION)] {
            OptionFuture::from(delay.map(tokio::time::sleep)).await;
            let mut claims = match Api::new(&self.context.client, config.claim.clone()).list(None, "").await {
                // A CRD whose names were refused was never served.
                Err(error) if error.is_not_served() && !plan::is_established(crd)? => Vec::new(),
                claims => claims.context("cannot list the claims")?,
            };
            claims.retain(|it| is_own || it.meta.has_finalizer(keys::CLAIM_FINALIZER));
            if let Some(first) = claims.first() {
                let why = format!("waiting for {} claim(s) to be deleted, such as {}", claims.len(), first.key());
                return Ok(Some(unready("Deleting", why)));
            }
        }
        if is_own {
            offer.confirm().await?;
            self.crds.api.delete(crd).await.context("cannot delete the claim's CRD")?;
        }
        self.finalize(offer).await
    }

    async fn finalize(&self, offer: &mut Primary<'_>) -> Result<Option<Condition>> {
        self.binders.stop(&offer.key()).await;
        offer.set_finalizer(false).await.map(|()| None)
    }
}

impl Reconciler for Offers {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        [&self.crds, &self.xrds].iter().for_each(|watch| watch.clear(&self.queue, key));
        let Some(mut offer) = Primary::cached(&self.context, &self.store, key, keys::OFFER_FINALIZER) else {
            self.binders.stop(key).await;
            self.reports.forget(key);
            return Ok(Next::Sync);
        };
        let result = self.apply(&mut offer).await;
        let ready = match &result {
            Ok(Some(ready)) => ready.clone(),
            Err(error) if !is_stale(error) => unready("ReconcileError", describe(error, None)),
            _ => return result.map(|_| Next::Sync),
        };
        // No watch reports a new permission, a new kind, or the deletion of another offer or of the last claim.
        let next = if matches!(&*ready.reason, "Offered" | "OfferedByCrossplane") { Next::Sync } else { Next::Poll };
        let watched = if matches!(&*ready.reason, "Establishing" | "Deleting") { "" } else { "Ready" };
        let finding = format!("{:?}", (&offer.meta.uid, offer.meta.generation, &ready));
        if self.reports.is_due(key, &finding) || status::condition(&offer.status()?, "Ready").is_none() {
            let mut status = Status::of(&offer, self.context.now())?;
            status.set(ready);
            self.context.report(&self.store, &offer, &status.into_json(), watched).await?;
            self.reports.record(key, finding);
        }
        result.map(|_| next)
    }
}
