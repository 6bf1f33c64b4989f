//! One pass over one claim: the reads and writes that the other modules decide on.
//!
//! Every write to an existing object is guarded by its version, so one made from a stale copy fails and is done again.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use kube::api::PropagationPolicy;
use longeron_core::plan::Event;
use longeron_kube::internal::{
    cluster::{ApiError, Key, Object, Write, applied, is_stale, merge},
    controller::Next,
};
use serde_json::{Value, json};

use super::{
    Binder, Duty,
    binding::{self, Step},
    defaults,
    evidence::{self, Bound, Stray},
    propagate::{self, Wanted},
    report::{self, Progress, Secret},
};
use crate::{
    keys,
    reference::{ChildRef, ObjectRef},
    restore::{self, Window},
    secret::{self, Secrets},
    status::{holds, is_paused},
};

pub(super) async fn run(binder: &Binder, key: &Key) -> Result<Next> {
    let Binder { context, shape, queue, claims, .. } = binder;
    let secrets = Secrets::begin(context, queue, &shape.claim, key);
    remove_strays(binder, key).await?;
    let Some(claim) = claims.get(key) else { return Ok(Next::Sync) };
    let mut pass = Pass { binder, secrets, claim, progress: Progress::None, refusal: None, next: Next::Sync };
    let result = pass.reconcile().await;
    let Pass { claim, progress, refusal, next, .. } = pass;
    let is_released = claim.meta.is_deleting() && !claim.meta.has_finalizer(keys::CLAIM_FINALIZER);
    if is_released || shape.duty == Duty::StandAside || result.as_ref().is_err_and(is_stale) {
        return result.map(|()| next);
    }
    // An edit ends a refusal, and any edit wakes the claim, so it is not tried again as an error is.
    let refusal = refusal.map(|why| Err(anyhow!(why)));
    let status = report::status(&claim, &progress, refusal.as_ref().unwrap_or(&result), context.now())?;
    context.report(claims, &claim, &status, "Synced").await?;
    result.map(|()| next)
}

async fn remove_strays(binder: &Binder, key: &Key) -> Result<()> {
    let Binder { shape, claims, composites, .. } = binder;
    for xr in binder.cached_for(key) {
        if Stray::is_suspected(shape, &xr, claims.get(key).as_deref())
            && let Some(stray) = Stray::prove(shape, xr, claims.lookup(key).await?)
        {
            composites
                .api
                .delete(stray.xr())
                .await
                .context("cannot delete a composite resource that no claim names")?;
        }
    }
    Ok(())
}

fn content_of(xr: &Object) -> Result<Value> {
    xr.content().context("cannot read the composite resource")
}

struct Pass<'a> {
    binder: &'a Binder,
    secrets: Secrets<'a>,
    /// As last read or written.
    claim: Arc<Object>,
    progress: Progress,
    refusal: Option<String>,
    next: Next,
}

impl Pass<'_> {
    async fn reconcile(&mut self) -> Result<()> {
        let meta = &self.claim.meta;
        let is_held = meta.has_finalizer(keys::CLAIM_FINALIZER);
        match &self.binder.shape.duty {
            Duty::StandAside if is_held && meta.has_finalizer(keys::CROSSPLANE_FINALIZER) => {
                self.remove_finalizer().await?
            }
            _ if is_paused(meta) => self.progress = Progress::Paused,
            _ if meta.is_deleting() && is_held => self.delete().await?,
            _ if meta.is_deleting() => {}
            Duty::StandAside => {}
            Duty::Refuse(why) => self.refuse(why.clone()),
            Duty::Bind => {
                if let Some(xr) = self.bind().await? {
                    self.synchronise(xr).await?;
                }
            }
        }
        Ok(())
    }

    fn refuse(&mut self, why: String) {
        (self.progress, self.refusal) = (Progress::Unbound, Some(why));
    }

    /// The claim's XR, unless it may not have the one that it names.
    async fn bind(&mut self) -> Result<Option<Arc<Object>>> {
        let Binder { shape, composites, .. } = self.binder;
        let named = match binding::named(shape, &self.claim) {
            Ok(named) => named,
            Err(error) => {
                self.refuse(error.to_string());
                return Ok(None);
            }
        };
        let xr = match self.decide(named).await.context("cannot read the composite resource")? {
            Step::Keep(bound) => return Ok(Some(bound.xr().clone())),
            Step::Refuse(why) => {
                self.refuse(why);
                return Ok(None);
            }
            Step::Wait(key, restoring) => {
                self.refuse(format!("waiting for the {} {key}: {}", shape.composite.kind, restoring.message));
                self.next = Next::After(restoring.left);
                return Ok(None);
            }
            Step::PointAt(bound) => {
                self.point_at(&bound.xr().key(), json!({keys::GENERATED_NAME: null})).await?;
                return Ok(Some(bound.xr().clone()));
            }
            Step::Generate => {
                self.progress = Progress::Unbound;
                let name = composites.api.propose(None, &self.claim.meta.name, self.body(None)?).await;
                let key = Key::new(None, &name.context("the composite resource would be refused")?);
                // Even a claim that was copied from another, or restored, now has nothing to wait for or to take back.
                let uid = &self.claim.meta.uid;
                let annotations = json!({keys::GENERATED_NAME: key.name, keys::ORIGINAL_UID: uid, keys::RESOURCE_REFS: null, keys::IMPORTED_NAME: null});
                self.point_at(&key, annotations).await?;
                self.create(&key).await?
            }
            Step::Create(vacant) => {
                self.progress = Progress::Unbound;
                self.add_finalizer().await?;
                self.create(vacant.key()).await?
            }
            Step::Adopt(claimable) => {
                self.progress = Progress::Unbound;
                self.add_finalizer().await?;
                self.update(claimable.xr().clone()).await?
            }
        };
        self.record("BindCompositeResource", "Bound", &xr).await;
        Ok(Some(xr))
    }

    /// The cache can show that a claim is bound. Anything else is decided from live reads.
    async fn decide(&self, named: Option<Key>) -> Result<Step, ApiError> {
        let (binder, claim) = (self.binder, self.claim.key());
        let cached = named.as_ref().and_then(|key| binder.composites.get(key));
        if let Some(xr) = cached.and_then(|xr| Bound::prove(&binder.shape, &xr, &claim)) {
            return Ok(Step::Keep(xr));
        }
        let bound = binder.live_for(&claim, None).await?;
        let target = match named {
            Some(key) => Some(binder.composites.lookup(&key).await?),
            None => None,
        };
        let is_spoken_for = |xr: &Key| {
            let mut others = binder.wanted.referrers(xr).into_iter().filter_map(|key| binder.claims.get(&key));
            others.any(|other| binding::has_precedence(&other, &self.claim))
        };
        Ok(match binding::next(&binder.shape, &self.claim, target, &bound, Window::of(&binder.context)) {
            Step::Create(xr) if is_spoken_for(xr.key()) => {
                let xr = xr.key();
                Step::Refuse(format!("spec.resourceRef names {xr}, which is another claim's: remove the field"))
            }
            step => step,
        })
    }

    /// Saves `resourceRef`, the finalizer and `annotations`.
    async fn point_at(&mut self, xr: &Key, annotations: Value) -> Result<()> {
        let mut patch = restore::add_finalizer(&self.claim.meta, keys::CLAIM_FINALIZER);
        let reference = ObjectRef::new(&self.binder.shape.composite, xr);
        merge::extend(
            &mut patch,
            json!({"metadata": {"annotations": annotations}, "spec": {"resourceRef": reference}}),
        );
        self.patch(patch).await
    }

    /// Afterwards the claim is known to be current, even if it already had the finalizer.
    async fn add_finalizer(&mut self) -> Result<()> {
        if self.claim.meta.has_finalizer(keys::CLAIM_FINALIZER) {
            return Ok(self.binder.claims.confirm(&self.claim).await?);
        }
        self.patch(restore::add_finalizer(&self.claim.meta, keys::CLAIM_FINALIZER)).await
    }

    async fn remove_finalizer(&mut self) -> Result<()> {
        let finalizers = self.claim.meta.finalizers_with(keys::CLAIM_FINALIZER, false);
        self.patch(json!({"metadata": {"finalizers": finalizers}})).await
    }

    async fn patch(&mut self, patch: Value) -> Result<()> {
        self.claim =
            self.binder.claims.patch(&self.claim, patch, Write::Plain).await.context("cannot update the claim")?;
        Ok(())
    }

    fn wanted(&self, xr: &Value) -> Result<Wanted> {
        Wanted::new(&self.binder.shape, self.binder.context.tracking_keys(), &self.claim, xr)
    }

    fn body(&self, children: Option<String>) -> Result<Value> {
        Ok(self.wanted(&Value::Null)?.body(children, self.binder.context.now()))
    }

    /// A plain create, which fails on a name that has been taken where an apply would overwrite.
    async fn create(&self, key: &Key) -> Result<Arc<Object>> {
        let body = self.body(propagate::former_children(&self.binder.shape, &self.claim.meta)?)?;
        self.binder.composites.create(key, body).await.context("cannot create the composite resource")
    }

    async fn update(&self, xr: Arc<Object>) -> Result<Arc<Object>> {
        let (Binder { shape, claims, composites, .. }, content) = (self.binder, content_of(&xr)?);
        let (mut wanted, outline) = (self.wanted(&content)?, applied::outline_of(&content));
        let suspects = defaults::suspects(&shape.schema, &wanted.followed["spec"], &content["spec"], &outline["spec"]);
        if !suspects.is_empty() {
            let whole = claims.api.get_as::<Value>(&self.claim.key()).await.context("cannot read the claim")?;
            if whole["metadata"]["resourceVersion"] != self.claim.meta.resource_version {
                return Err(ApiError::stale().into());
            }
            let unwritten = suspects.iter().filter(|path| !defaults::is_written(&whole, path));
            unwritten.for_each(|path| defaults::remove(&mut wanted.followed["spec"], path));
        }
        let Some(patch) = wanted.patch(&content) else { return Ok(xr) };
        composites.patch(&xr, patch, Write::Plain).await.context("cannot update the composite resource")
    }

    /// An XR that stayed unconfirmed would pass for a stray once its claim had been let go.
    async fn update_or_confirm(&self, xr: &Arc<Object>) -> Result<Arc<Object>> {
        let updated = self.update(xr.clone()).await;
        if evidence::is_unconfirmed(xr) && updated.as_ref().is_err_and(|error| !is_stale(error)) {
            self.binder.composites.patch(xr, propagate::confirmation(), Write::Plain).await?;
        }
        updated
    }

    async fn synchronise(&mut self, xr: Arc<Object>) -> Result<()> {
        let status: Value = xr.status().context("cannot read the composite resource")?;
        let is_ready = holds(&status, "Ready");
        self.progress = Progress::Bound { status, is_deleting: xr.meta.is_deleting(), secret: Secret::Unknown };
        // An XR is confirmed only by a claim that is seen to name it after it exists. Any later deletion then finds it.
        let (shape, window) = (&self.binder.shape, Window::of(&self.binder.context));
        let reflected = match content_of(&xr).and_then(|xr| propagate::up(shape, &self.claim, &xr, window)) {
            Ok(Some(patch)) => self.patch(patch).await,
            Ok(None) if evidence::is_unconfirmed(&xr) => Ok(self.binder.claims.confirm(&self.claim).await?),
            other => other.map(drop),
        };
        let updated = match reflected {
            Ok(()) if !xr.meta.is_deleting() => self.update_or_confirm(&xr).await,
            reflected => reflected.map(|()| xr.clone()),
        };
        // An edit that the claim or the XR refuses must not keep a new token from the claim.
        if updated.as_ref().is_err_and(is_stale) {
            return updated.map(drop);
        }
        let xr = updated.as_ref().map_or(xr, Arc::clone);
        self.copy_secret(&xr, is_ready).await.and(updated.map(drop))
    }

    async fn copy_secret(&mut self, xr: &Object, is_ready: bool) -> Result<()> {
        let owner = &self.claim.meta;
        let (state, result) = match self.secrets.slot(&self.claim).await? {
            None => (Secret::NotWanted, Ok(())),
            Some(_) if secret::place(xr)?.is_none() => (Secret::NotOffered, Ok(())),
            Some(mut slot) => {
                // The first copy waits for the details to be complete. Later ones do not, or it could go stale.
                let is_due = is_ready || slot.published_at(owner).is_some();
                let details = if is_due { self.secrets.details_of(xr).await? } else { None };
                let result = match &details {
                    Some(details) => self.secrets.publish(owner, &mut slot, details).await,
                    None => Ok(()),
                };
                // With no source, a copy that is there may be of an earlier XR's.
                let published_at = slot.published_at(owner).filter(|_| details.is_some());
                (published_at.map_or(Secret::Awaited, |at| Secret::Published(at.into())), result)
            }
        };
        if let Progress::Bound { secret, .. } = &mut self.progress {
            *secret = state;
        }
        result
    }

    async fn delete(&mut self) -> Result<()> {
        self.progress = Progress::Deleting;
        let binder = self.binder;
        if Window::of(&binder.context).may_be_collected(&self.claim.meta, keys::CLAIM_FINALIZER) {
            let message = "Kept the composite resource: this claim was restored with owner references that may be stale. \
                           A new claim of this name gets it back";
            let event = Event::warning("KeepCompositeResource", message);
            binder.context.recorder.record(&binder.shape.claim, &self.claim.meta, &event).await;
            return self.remove_finalizer().await;
        }
        let named = binding::named(&binder.shape, &self.claim).ok().flatten();
        let bound = binder.live_for(&self.claim.key(), named.clone()).await;
        let bound = bound.context("cannot read the composite resource")?;
        let is_restored = restore::is_restored(&self.claim.meta, keys::CLAIM_FINALIZER);
        if !bound.is_empty() {
            // A newer claim of the same name may be the one that they name.
            binder.claims.confirm(&self.claim).await?;
            if is_restored {
                // Otherwise the XR, once it has gone, would seem not to have been restored yet. Only a claim that counts
                // as restored can recognise a restored Secret, so that goes first.
                self.withdraw_secret().await?;
                self.patch(restore::end(&self.claim.meta)).await?;
            }
        } else if let Some(missing) = named.filter(|xr| is_restored && binder.composites.get(xr).is_none())
            && self.awaits_restore_of(&missing).await
        {
            return Ok(());
        }
        let foreground = binding::deletes_in_foreground(&self.claim)?;
        for xr in bound.iter().map(Bound::xr).filter(|xr| !xr.meta.is_deleting()) {
            let deleted = binder.composites.api.delete_with(
                xr,
                Some(if foreground { PropagationPolicy::Foreground } else { PropagationPolicy::Background }),
            );
            deleted.await.context("cannot delete the composite resource")?;
            self.record("DeleteCompositeResource", "Deleted", xr).await;
        }
        if foreground && !bound.is_empty() {
            return Ok(());
        }
        self.withdraw_secret().await?;
        self.remove_finalizer().await
    }

    async fn withdraw_secret(&self) -> Result<()> {
        self.secrets.withdraw(&self.claim, keys::CLAIM_FINALIZER).await.context("cannot delete the connection Secret")
    }

    /// Whether a deleted claim still waits for its restored XR, which alone can delete its children. Once it no longer
    /// does, an Event names the children.
    async fn awaits_restore_of(&mut self, xr: &Key) -> bool {
        let (Binder { context, shape, .. }, meta) = (self.binder, &self.claim.meta);
        let name = |ChildRef { object, .. }: &ChildRef| format!("the {} {}", object.kind, object.name);
        let left = match ChildRef::in_annotation(meta, meta.namespace.as_deref()) {
            Ok(children) if children.is_empty() => "what it made".into(),
            Ok(children) => children.iter().map(name).collect::<Vec<_>>().join(" and "),
            Err(error) => format!("what it made ({error})"),
        };
        let (kind, window) = (&shape.composite.kind, Window::of(context));
        let Some(restoring) = window.restoring(&shape.claim.kind, meta, keys::CLAIM_FINALIZER) else {
            let message = format!("The {kind} {xr} was not restored, so delete {left} yourself");
            context.recorder.record(&shape.claim, meta, &Event::warning("OrphanedResources", message)).await;
            return false;
        };
        self.refusal = Some(format!("waiting for the {kind} {xr}, which must delete {left}: {}", restoring.message));
        self.next = Next::After(restoring.left);
        true
    }

    async fn record(&self, reason: &'static str, deed: &str, xr: &Object) {
        let Binder { context, shape, .. } = self.binder;
        let event = Event::normal(reason, format!("{deed} the {} {}", shape.composite.kind, xr.meta.name));
        context.recorder.record(&shape.claim, &self.claim.meta, &event).await;
    }
}
