//! One reconcile of one claim: the reads and writes that the other modules decide on.

use std::sync::Arc;

use anyhow::{Context as _, Error, Result, anyhow};
use kube::api::PropagationPolicy;
use longeron_core::plan::Event;
use longeron_kube::internal::{
    cluster::{ApiError, Key, Metadata, Object, Write, applied, is_stale},
    controller::{Context, Next},
    queue::Queue,
};
use serde_json::{Value, json};

use super::{
    Mode,
    binding::{self, Step},
    caches::{CANNOT_READ_XR, Caches},
    defaults,
    evidence::{self, Bound, LateCreate},
    propagate::{self, DesiredXr},
    status::{self, Progress, Secret},
};
use crate::{
    keys,
    primary::Primary,
    reference::{ChildRef, ObjectRef},
    restore,
    secret::{self, Secrets},
    status::{is_paused, is_true},
};

/// After how many `--retry` intervals a claim looks again at an XR that is not watched.
const UNWATCHED_RETRIES: u32 = 30;

pub(super) async fn run(context: &Context, queue: &Arc<Queue<Key>>, caches: &Caches, key: &Key) -> Result<Next> {
    let (Caches { config, claims, composites, .. }, secrets) = (caches, Secrets::new(&context.secrets, queue, key));
    for xr in caches.bound_to(key) {
        if LateCreate::is_suspected(config, &xr, claims.get(key).as_deref())
            && let Some(late) = LateCreate::prove(config, xr, claims.lookup(key).await?)
        {
            composites.api.delete(late.xr()).await.context("cannot delete a composite resource that no claim names")?;
        }
    }
    let Some(claim) = Primary::cached(context, claims, key, keys::CLAIM_FINALIZER) else { return Ok(Next::Sync) };
    let mut reconcile = Reconcile { caches, secrets, claim, progress: Progress::None };
    let result = reconcile.run().await;
    let Reconcile { mut claim, progress, .. } = reconcile;
    // A share does not watch an XR that lacks its labels, such as one that the claim has not bound yet.
    let is_unwatched = config.resource_ref(&claim).ok().flatten().is_some_and(|xr| composites.get(&xr).is_none());
    if is_unwatched && claim.next == Next::Sync && !context.flags.share.is_whole() && !is_paused(&claim.meta) {
        claim.next = Next::After(context.retry().saturating_mul(UNWATCHED_RETRIES));
    }
    if config.mode == Mode::DeferToCrossplane {
        return result.map(|()| claim.next);
    }
    claim.report(result, |status, _| status::fill(status, &progress)).await
}

struct Reconcile<'a> {
    caches: &'a Caches,
    secrets: Secrets<'a>,
    claim: Primary<'a>,
    progress: Progress,
}

impl Reconcile<'_> {
    async fn run(&mut self) -> Result<()> {
        let (meta, has_finalizer) = (&self.claim.meta, self.claim.has_finalizer());
        match &self.caches.config.mode {
            Mode::DeferToCrossplane if has_finalizer && meta.has_finalizer(keys::CROSSPLANE_FINALIZER) => {
                self.claim.set_finalizer(false).await
            }
            _ if is_paused(meta) || (meta.is_deleting() && !has_finalizer) => Ok(()),
            _ if meta.is_deleting() => self.delete().await,
            Mode::DeferToCrossplane => Ok(()),
            Mode::Refuse(why) => self.refuse(anyhow!(why.clone())),
            Mode::Bind => match self.caches.config.resource_ref(&self.claim) {
                Ok(named) => self.bind(named).await,
                Err(why) => self.refuse(why),
            },
        }
    }

    fn refuse(&mut self, why: Error) -> Result<()> {
        (self.progress, self.claim.blocked) = (Progress::Unbound, Some(why));
        Ok(())
    }

    async fn bind(&mut self, named: Option<Key>) -> Result<()> {
        let Caches { config, composites, .. } = self.caches;
        let step = self.decide(named).await?;
        if !matches!(step, Step::Keep(_) | Step::SetReference(_)) {
            self.progress = Progress::Unbound;
        }
        let metadata = restore::add_finalizer(&self.claim.meta, keys::CLAIM_FINALIZER);
        let xr = match step {
            Step::Keep(bound) => return self.sync(bound.xr().clone()).await,
            Step::Refuse(why) => return self.refuse(anyhow!(why)),
            Step::Wait(key, wait) => {
                self.claim.wait_for(&format!("{} {key}", config.composite.kind), wait);
                return Ok(());
            }
            Step::SetReference(bound) => {
                self.set_reference(&bound.xr().key(), metadata.annotation(keys::GENERATED_NAME, None)).await?;
                return self.sync(bound.xr().clone()).await;
            }
            Step::Generate => {
                let name = composites.api.propose(None, &self.claim.meta.name, self.body(None)?).await;
                let key = Key::new(None, &name.context("the composite resource would be refused")?);
                // Even a claim that was copied or restored now has nothing to wait for, and no children to adopt.
                let metadata = restore::record_uid(metadata, &self.claim.meta)
                    .annotation(keys::GENERATED_NAME, Some(&key.name))
                    .annotation(keys::RESOURCE_REFS, None)
                    .annotation(keys::IMPORTED_NAME, None);
                self.set_reference(&key, metadata).await?;
                self.create(&key).await?
            }
            Step::Create(creatable) => {
                self.add_finalizer_or_confirm(metadata).await?;
                self.create(creatable.key()).await?
            }
            Step::Adopt(claimable) => {
                self.add_finalizer_or_confirm(metadata).await?;
                self.update(claimable.xr().clone()).await?
            }
        };
        self.record("BindCompositeResource", "Bound", &xr).await;
        self.sync(xr).await
    }

    /// The cache can show that a claim is bound. Anything else is decided from live reads.
    async fn decide(&self, named: Option<Key>) -> Result<Step> {
        let (Caches { config, composites, .. }, claim) = (self.caches, self.claim.key());
        let cached = named.as_ref().and_then(|key| composites.get(key));
        if let Some(xr) = cached.and_then(|xr| Bound::prove(config, &xr, &claim)) {
            return Ok(Step::Keep(xr));
        }
        let bound = self.caches.list_bound_to(&claim, None).await?;
        let target = match named {
            Some(key) => Some(composites.lookup(&key).await.context(CANNOT_READ_XR)?),
            None => None,
        };
        Ok(match binding::next(config, &self.claim, target, &bound, self.claim.window()) {
            Step::Create(xr) => match self.is_reserved(xr.key()).await? {
                true => Step::Refuse(format!(
                    "spec.resourceRef names {}, which is another claim's: remove the field",
                    xr.key()
                )),
                false => Step::Create(xr),
            },
            step => step,
        })
    }

    /// Whether another claim is the one to create the missing `xr` again.
    async fn is_reserved(&self, xr: &Key) -> Result<bool> {
        // No claim has precedence over one that has the finalizer.
        let others = match self.claim.context.flags.share.is_whole() || self.claim.has_finalizer() {
            true => self.caches.claims_naming(xr).collect(),
            false => self.caches.list_claims_naming(xr).await?,
        };
        Ok(others.iter().any(|other| binding::has_precedence(other, &self.claim)))
    }

    /// Whether `xr`, which has just been read, does not exist. A share caches only its own XRs, so it reads a miss again.
    async fn is_missing(&self, xr: &Key) -> Result<bool> {
        let composites = &self.caches.composites;
        match self.claim.context.flags.share.is_whole() {
            true => Ok(composites.get(xr).is_none()),
            false => Ok(composites.find(xr).await.context(CANNOT_READ_XR)?.is_none()),
        }
    }

    async fn set_reference(&mut self, xr: &Key, metadata: Metadata) -> Result<()> {
        let reference = ObjectRef::new(&self.caches.config.composite, xr);
        self.claim.patch(metadata.with(json!({"spec": {"resourceRef": reference}}))).await
    }

    /// Either way, the claim is then known to be current.
    async fn add_finalizer_or_confirm(&mut self, metadata: Metadata) -> Result<()> {
        if self.claim.has_finalizer() { self.claim.confirm().await } else { self.claim.patch(metadata.patch()).await }
    }

    fn desired(&self, xr: &Value) -> Result<DesiredXr> {
        DesiredXr::new(&self.caches.config, self.claim.context.tracking_keys(), &self.claim, xr)
    }

    fn body(&self, children: Option<String>) -> Result<Value> {
        Ok(self.desired(&Value::Null)?.body(children, self.claim.context.now()))
    }

    /// This is a POST, which fails if the name has been taken. A server-side apply would overwrite that XR.
    async fn create(&self, key: &Key) -> Result<Arc<Object>> {
        let body = self.body(propagate::former_children(&self.caches.config, &self.claim.meta)?)?;
        self.caches.composites.create(key, body).await.context("cannot create the composite resource")
    }

    async fn update(&self, xr: Arc<Object>) -> Result<Arc<Object>> {
        let (Caches { config, claims, composites, .. }, content) = (self.caches, xr.content().context(CANNOT_READ_XR)?);
        let (mut desired, outline) = (self.desired(&content)?, applied::outline_of(&content));
        let spec = &mut desired.applied["spec"];
        let conflicts = defaults::conflicts(&config.schema, spec, &content["spec"], &outline["spec"]);
        if !conflicts.is_empty() {
            let whole = claims.api.get_as::<Value>(&self.claim.key()).await.context("cannot read the claim")?;
            if whole["metadata"]["resourceVersion"] != self.claim.meta.resource_version {
                return Err(ApiError::stale().into());
            }
            conflicts.iter().filter(|it| !defaults::is_written(&whole, it)).for_each(|it| defaults::remove(spec, it));
        }
        let Some(patch) = desired.patch(&content) else { return Ok(xr) };
        composites.patch(&xr, patch, Write::Plain).await.context("cannot update the composite resource")
    }

    /// Updates the claim from its XR, and then the XR from the claim.
    async fn propagate(&mut self, xr: &Arc<Object>) -> Result<Arc<Object>> {
        let content = xr.content().context(CANNOT_READ_XR)?;
        // An XR is confirmed only by a claim that is seen to name it after it exists. Any later deletion then finds it.
        match propagate::claim_patch(&self.caches.config, &self.claim, &content, self.claim.window())? {
            Some(patch) => self.claim.patch(patch).await?,
            None if evidence::is_unconfirmed(xr) => self.claim.confirm().await?,
            None => {}
        }
        let updated = if xr.meta.is_deleting() { Ok(xr.clone()) } else { self.update(xr.clone()).await };
        // Confirm the XR even if it refuses the update, or it could later be deleted as a late create.
        if evidence::is_unconfirmed(xr) && updated.as_ref().is_err_and(|error| !is_stale(error)) {
            self.caches.composites.patch(xr, propagate::confirmation(), Write::Plain).await?;
        }
        updated
    }

    async fn sync(&mut self, xr: Arc<Object>) -> Result<()> {
        let status: Value = xr.status().context(CANNOT_READ_XR)?;
        let is_ready = is_true(&status, "Ready");
        let updated = self.propagate(&xr).await;
        let (generation, is_deleting) = (updated.as_ref().unwrap_or(&xr).meta.generation, xr.meta.is_deleting());
        self.progress = Progress::Bound { status, generation, is_deleting, secret: Secret::Unknown };
        if updated.as_ref().is_err_and(is_stale) {
            return updated.map(drop);
        }
        // An edit that the claim or the XR refuses must not keep a new token from the claim.
        self.copy_secret(updated.as_ref().unwrap_or(&xr), is_ready).await.and(updated.map(drop))
    }

    async fn copy_secret(&mut self, xr: &Object, is_ready: bool) -> Result<()> {
        let mut result = Ok(());
        let state = match self.secrets.target(&self.claim).await? {
            None => Secret::NotWanted,
            Some(_) if secret::key_of(xr)?.is_none() => Secret::NotOffered,
            Some(mut target) => {
                // The first copy waits until the XR is ready. Later copies do not, or the Secret could go stale.
                let is_due = is_ready || target.published_at(&self.claim).is_some();
                let details = if is_due { self.secrets.details_of(xr).await? } else { None };
                if let Some(details) = &details {
                    result = self.secrets.publish(&self.claim, &mut target, details).await;
                }
                // If the XR has no Secret, an existing copy may have come from an earlier XR.
                details.and(target.published_at(&self.claim)).map_or(Secret::Awaited, |at| Secret::Published(at.into()))
            }
        };
        if let Progress::Bound { secret, .. } = &mut self.progress {
            *secret = state;
        }
        result
    }

    async fn delete(&mut self) -> Result<()> {
        self.progress = Progress::Deleting;
        let (Caches { config, composites, .. }, window) = (self.caches, self.claim.window());
        if window.may_be_collected(&self.claim.meta, keys::CLAIM_FINALIZER) {
            let message = "Kept the composite resource: this claim was restored with owner references that may be stale. \
                           A new claim of this name gets it back";
            self.claim.record(Event::warning("KeepCompositeResource", message)).await;
            return self.claim.set_finalizer(false).await;
        }
        let named = config.resource_ref(&self.claim).ok().flatten();
        let bound = self.caches.list_bound_to(&self.claim.key(), named.clone()).await?;
        if !bound.is_empty() {
            // The XRs may name a newer claim of the same name.
            self.claim.confirm().await?;
            if self.claim.is_restored() {
                // End the restore, or the claim would wait for the XR that it deletes below. Delete the Secret first,
                // because only a claim that counts as restored recognises a restored Secret.
                self.secrets.delete(&self.claim).await?;
                self.claim.patch(restore::record_uid(Metadata::default(), &self.claim.meta).patch()).await?;
            }
        } else if let Some(xr) = named.filter(|_| self.claim.is_restored())
            && self.is_missing(&xr).await?
        {
            // Only the XR can delete its children, and it may still be restored.
            let (xr, children) = (format!("{} {xr}", config.composite.kind), ChildRef::describe(&self.claim.meta));
            if let Err(wait) = window.check(&config.claim.kind, &self.claim.meta, keys::CLAIM_FINALIZER) {
                self.claim.wait_for(&format!("{xr}, which must delete {children}"), wait);
                return Ok(());
            }
            let message = format!("The {xr} was not restored, so delete {children} yourself");
            self.claim.record(Event::warning("OrphanedResources", message)).await;
        }
        let foreground = binding::deletes_in_foreground(&self.claim)?;
        for xr in bound.iter().map(Bound::xr).filter(|xr| !xr.meta.is_deleting()) {
            let policy = if foreground { PropagationPolicy::Foreground } else { PropagationPolicy::Background };
            composites.api.delete_with(xr, Some(policy)).await.context("cannot delete the composite resource")?;
            self.record("DeleteCompositeResource", "Deleted", xr).await;
        }
        if foreground && !bound.is_empty() {
            return Ok(());
        }
        self.secrets.delete(&self.claim).await?;
        self.claim.set_finalizer(false).await
    }

    async fn record(&self, reason: &'static str, verb: &str, xr: &Object) {
        let message = format!("{verb} the {} {}", self.caches.config.composite.kind, xr.meta.name);
        self.claim.record(Event::normal(reason, message)).await;
    }
}
