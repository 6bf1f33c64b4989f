//! Reconciles `ClaimOffer`s: keeps each one's CRD, and runs its binder.

mod binders;
mod definition;
pub(crate) mod derive;
mod evidence;
mod plan;
mod rights;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use claims_api_types::{ClaimOfferSpec, CompositeRef};
use futures::FutureExt;
use longeron_core::wire::Condition;
use longeron_kube::{
    Controller,
    internal::{
        cluster::{Api, DependencyWatch, Filter, Key, Object, Store, Write, in_time, is_stale},
        controller::{Context, Next, Prepared, Reconciler, enqueue},
        finalizers,
        queue::Queue,
        text::describe,
    },
};
use serde_json::Value;
use tokio::task::JoinSet;

use self::{
    binders::Binders,
    evidence::Unused,
    plan::{Facts, Plan, unready},
};
use crate::{keys, status::Status};

/// How long every API server gets to learn that a CRD takes no new claims, before it is deleted for having none.
const CLOSING: Duration = Duration::from_secs(2);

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
}

impl Offers {
    fn new(context: &Arc<Context>) -> Arc<Self> {
        let (client, queue) = (&context.client, context.queue());
        let changed = queue.clone();
        let (kind, plural) = ("CompositeResourceDefinition", "compositeresourcedefinitions");
        Arc::new(Self {
            context: context.clone(),
            store: Store::new(Api::new(client, definition::kind()), Filter::All, move |change| {
                enqueue(&changed, &change)
            }),
            crds: DependencyWatch::new(Api::crds(client)),
            xrds: DependencyWatch::new(Api::new(
                client,
                crate::kind("apiextensions.crossplane.io", "v1", kind, plural),
            )),
            binders: Binders::new(context, &queue),
            queue,
        })
    }

    async fn run(self: Arc<Self>) {
        let _watches = JoinSet::from_iter([self.crds.clone().run(), self.xrds.clone().run()]);
        self.context.reconcile(&self.context.lifecycle, self.clone()).await;
        self.binders.stop_all().await;
    }

    async fn gather<'a>(&self, offer: &'a Object, spec: &'a ClaimOfferSpec) -> Result<Facts<'a>> {
        let key = offer.key();
        let read = async |from: &DependencyWatch, name: &str| {
            let found = match from.read(&self.queue, &key, &Key::new(None, name)).await {
                // Without Crossplane, there are no XRDs.
                Err(error) if from.api.is_uninstalled(&error).await? => Ok(None),
                found => found,
            };
            found.with_context(|| format!("cannot read the {} {name}", from.api.resource.kind))
        };
        let claim_crd = read(&self.crds, &plan::crd_name(&plan::claim_kind(spec))).await?;
        let keeper = claim_crd.as_ref().and_then(|crd| crd.meta.annotation(keys::OFFER));
        let rival = match keeper.filter(|name| *name != offer.meta.name) {
            Some(name) => self.store.find(&Key::new(None, name)).await?,
            None => None,
        };
        let wants_the_same = |it: &Arc<Object>| {
            it.spec().is_ok_and(|theirs| {
                plan::crd_name(&plan::claim_kind(&theirs)) == plan::crd_name(&plan::claim_kind(spec))
            })
        };
        let rival = rival.filter(wants_the_same).map(|rival| rival.meta.name.clone());
        let name = self.discover(&spec.composite_ref).await?.or(plan::offered(claim_crd.as_ref()).map(Into::into));
        let (composite_crd, xrd) = match name {
            Some(name) => (read(&self.crds, &name).await?, read(&self.xrds, &name).await?),
            None => (None, None),
        };
        let composite_crd = match composite_crd {
            Some(crd) if plan::has_kind(&crd, &spec.composite_ref.kind)? => Some(crd),
            _ => None,
        };
        let xrd = xrd.map_or(Ok(Value::Null), |xrd| xrd.spec()).context("the XRD's spec does not decode")?;
        Ok(Facts { offer: &offer.meta, spec, claim_crd, rival, composite_crd, xrd })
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

    /// Returns the condition `Ready`, unless the offer has been let go.
    async fn reconcile(&self, offer: &mut Arc<Object>) -> Result<Option<Condition>> {
        let (seen, key) = (offer.clone(), offer.key());
        let spec: ClaimOfferSpec = seen.spec().context("the spec does not decode")?;
        let facts = self.gather(&seen, &spec).await?;
        let plan = plan::plan(&facts)?;
        let deleting = seen.meta.is_deleting();
        let is_held = seen.meta.has_finalizer(keys::OFFER_FINALIZER);
        if deleting && (!is_held || facts.claim_crd.is_none() || plan.shape.is_none()) {
            return self.release(offer).await;
        }
        let lacking = match &plan.shape {
            Some(shape) => rights::missing(&self.context.client, shape).await?,
            None => None,
        };
        // Claims that exist are looked after as far as possible, whatever else is amiss.
        let served = facts.claim_crd.as_ref().map_or(Ok(false), plan::is_established)?;
        self.binders.set(&key, plan.shape.clone().filter(|_| served), lacking.is_none()).await;
        if let Some(why) = lacking {
            return Ok(Some(plan.obstacle.filter(|_| !deleting).unwrap_or_else(|| unready("MissingRights", why))));
        }
        if !is_held && (plan.crd.is_some() || plan.owns_crd) {
            *offer = self
                .store
                .patch(offer, finalizers::metadata(&offer.meta, keys::OFFER_FINALIZER, true).patch(), Write::Plain)
                .await
                .context("cannot update the offer")?;
        }
        let crd = self.write_crd(offer, facts.claim_crd, &plan).await.context("cannot write the claim's CRD")?;
        match crd {
            Some(crd) if deleting => self.withdraw(offer, &crd, &plan).await,
            crd => Ok(plan.obstacle.or(crd.as_ref().map(plan::readiness).transpose()?)),
        }
    }

    async fn write_crd(&self, offer: &Object, current: Option<Object>, plan: &Plan) -> Result<Option<Object>> {
        let api = &self.crds.api;
        Ok(match (current, &plan.crd) {
            (None, Some(wanted)) => {
                self.store.confirm(offer).await?;
                Some(api.post(None, wanted.clone(), Write::Plain).await?)
            }
            (Some(crd), wanted) if plan.owns_crd => {
                match plan::crd_patch(&crd, wanted.as_ref(), offer.meta.is_deleting())? {
                    Some(patch) => Some(api.patch(&crd, patch, Write::Plain).await?),
                    None => Some(crd),
                }
            }
            (current, _) => current,
        })
    }

    /// Deletes the CRD once no claim is left. Deleting it sooner would delete them.
    async fn withdraw(&self, offer: &mut Arc<Object>, crd: &Object, plan: &Plan) -> Result<Option<Condition>> {
        let Some(shape) = &plan.shape else { return self.release(offer).await };
        let api = Api::new(&self.context.client, shape.claim.clone());
        let mut unused = Unused::prove(&api, crd, plan).await?;
        if unused.is_ok() {
            tokio::time::sleep(CLOSING).await;
            unused = Unused::prove(&api, crd, plan).await?;
        }
        let unused = match unused {
            Ok(unused) => unused,
            Err(why) => return Ok(Some(unready("Deleting", why))),
        };
        if let Some(crd) = unused.own_crd() {
            self.store.confirm(offer).await?;
            self.crds.api.delete(crd).await.context("cannot delete the claim's CRD")?;
        }
        self.release(offer).await
    }

    async fn release(&self, offer: &mut Arc<Object>) -> Result<Option<Condition>> {
        self.binders.stop(&offer.key()).await;
        if offer.meta.has_finalizer(keys::OFFER_FINALIZER) {
            *offer = self
                .store
                .patch(offer, finalizers::metadata(&offer.meta, keys::OFFER_FINALIZER, false).patch(), Write::Plain)
                .await
                .context("cannot update the offer")?;
        }
        Ok(None)
    }
}

impl Reconciler for Offers {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        [&self.crds, &self.xrds].iter().for_each(|tripwires| tripwires.clear(&self.queue, key));
        let Some(mut offer) = self.store.get(key) else {
            self.binders.stop(key).await;
            return Ok(Next::Sync);
        };
        let result = self.reconcile(&mut offer).await;
        let ready = match &result {
            Ok(Some(ready)) => ready.clone(),
            Err(error) if !is_stale(error) => unready("ReconcileError", describe(error, None)),
            _ => return result.map(|_| Next::Sync),
        };
        // No watch tells of a new right, a new kind, a rival's end or the last claim's.
        let next = if matches!(&*ready.reason, "Offered" | "OfferedByCrossplane") { Next::Sync } else { Next::Poll };
        let watched = if matches!(&*ready.reason, "Establishing" | "Deleting") { "" } else { "Ready" };
        let mut status = Status::of(&offer, self.context.now())?;
        status.set(ready);
        self.context.report(&self.store, &offer, &status.into_json(), watched).await?;
        result.map(|_| next)
    }
}
