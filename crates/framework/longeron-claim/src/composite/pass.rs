//! One pass over one typed XR.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use longeron_core::{
    plan::Event,
    wire::{Meta, OwnerRef, keys::EXTERNAL_NAME},
};
use longeron_kube::internal::{
    cluster::{ApiError, Key, Object, Write, is_stale, merge},
    controller::Next,
    finalizers,
};
use serde_json::{Value, json};

use super::{
    Child, Composer, Composite, Observed, Xr,
    evidence::{ClaimState, Owned, Settled, Stage, Unwanted},
    plan::{self, Assignment, Candidate, Decision, Plan, State, Step},
    report::{self, Composed, Progress},
    survey::{Machinery, Survey},
};
use crate::{
    keys,
    reference::{ChildRef, ObjectRef, controller},
    restore::{self, Window},
    secret::{self, Secrets},
    status::is_paused,
};

pub(super) async fn run<C: Composite>(composer: &Composer<C>, key: &Key) -> Result<Next> {
    let Composer { context, queue, store, .. } = composer;
    let secrets = Secrets::begin(context, queue, &store.api.resource, key);
    // The children of an XR that has gone are the garbage collector's to delete. Here, it may be about to be restored.
    let Some(xr) = store.get(key) else { return Ok(Next::Sync) };
    let mut pass = Pass { composer, secrets, xr, progress: Progress::None, waiting: None, next: Next::Sync };
    let result = pass.reconcile().await;
    let Pass { xr, progress, waiting, next, .. } = pass;
    let is_released = xr.meta.is_deleting() && !xr.meta.has_finalizer(keys::COMPOSITE_FINALIZER);
    if !is_released && !result.as_ref().is_err_and(is_stale) {
        let waiting = waiting.map(|why| Err(anyhow!(why)));
        let status = report::status(&xr, progress, waiting.as_ref().unwrap_or(&result), context.now())?;
        context.report(store, &xr, &status, "Synced").await?;
    }
    result.map(|()| next)
}

struct Pass<'a, C> {
    composer: &'a Composer<C>,
    secrets: Secrets<'a>,
    /// As last read or written.
    xr: Arc<Object>,
    progress: Progress,
    /// Why it changes nothing until `next`.
    waiting: Option<String>,
    next: Next,
}

impl<C: Composite> Pass<'_, C> {
    async fn reconcile(&mut self) -> Result<()> {
        match &self.xr.meta {
            meta if is_paused(meta) => self.progress = Progress::Paused,
            meta if !meta.is_deleting() => self.compose().await?,
            meta if meta.has_finalizer(keys::COMPOSITE_FINALIZER) => self.delete().await?,
            _ => {}
        }
        Ok(())
    }

    async fn compose(&mut self) -> Result<()> {
        let (composer, xr) = (self.composer, self.input()?);
        let slot = self.secrets.slot(&self.xr).await?;
        let Survey { mut candidates, unproven } = composer.survey(&self.xr).await?;
        for candidate in &mut candidates {
            self.adopt(candidate).await?;
            if let Some(child) = candidate.active() {
                let observed = self.observe(child).await?;
                let has_secret = observed.connection_details.is_some() || secret::place(child)?.is_none();
                let is_recovered = has_secret && observed.trouble("Synced").is_none();
                candidate.observed = Some(observed);
                // Now, since a foreground deletion of the XR reaches the child before `remove` does.
                if let State::Present(child) = &mut candidate.state {
                    let stage = if is_recovered { Stage::Recovered } else { Stage::Recovering };
                    *child = self.confirm_owner(&candidate.reference, child, stage).await?;
                }
            }
        }
        let desired = plan::compose(&candidates, |children| composer.composite.compose(&xr, children))?;
        let (assignment, window) = (Assignment::new(&candidates, &desired), Window::of(&composer.context));
        let claim = if assignment.is_in_flux() { composer.claim_of(&self.xr).await? } else { ClaimState::Unknown };
        let plan =
            match assignment.decide(&unproven, &Settled::prove(composer.parent(&self.xr), &claim, window), window)? {
                Decision::Act(plan) => plan,
                Decision::Wait(ChildRef { object, .. }, doubt) => {
                    self.waiting = Some(format!("waiting for the {} {}: {}", object.kind, object.key(), doubt.message));
                    (self.progress, self.next) = (Progress::Waiting, Next::After(doubt.wait));
                    return Ok(());
                }
            };
        self.next = plan.postponed.as_ref().map_or(Next::Sync, |doubt| Next::After(doubt.wait));
        // An edit that a child refuses must not keep a new secret from the XR.
        let arranged = self.arrange(plan, desired.imported_name.as_deref()).await;
        if arranged.as_ref().is_err_and(is_stale) {
            return arranged;
        }
        let (mut slot, mut published) = (slot, Ok(()));
        if let Some((slot, details)) = slot.as_mut().zip(desired.details.as_ref()) {
            published = self.secrets.publish(&self.xr.meta, slot, details).await;
        }
        let published_at = slot.as_ref().and_then(|slot| slot.published_at(&self.xr.meta)).map(Into::into);
        self.progress = Progress::Composed(Composed {
            fields: serde_json::from_value(merge::stored(&desired.status)?).context("the status must be a struct")?,
            conditions: desired.conditions,
            ready: desired.ready && (desired.details.is_none() || published_at.is_some()),
            published_at,
        });
        published.and(arranged)
    }

    fn input(&self) -> Result<Xr<C::Spec>> {
        let spec = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(self.xr.spec_text()));
        let Meta { name, annotations, .. } = self.xr.meta.clone();
        let annotations = annotations.iter().map(|(key, value)| (key.into(), value.into())).collect();
        let claim_namespace = Machinery::of(&self.xr)?.claim_namespace().map(Into::into);
        Ok(Xr { name, annotations, claim_namespace, spec: spec.context("the spec does not decode")? })
    }

    async fn observe(&self, child: &Object) -> Result<Observed> {
        Ok(Observed {
            name: child.meta.name.clone(),
            external_name: child.meta.annotation(EXTERNAL_NAME).map(Into::into),
            requested_name: child.meta.annotation(keys::REQUESTED_NAME).map(Into::into),
            status: child.status().with_context(|| format!("cannot read {}", child.meta.name))?,
            connection_details: self.secrets.details_of(child).await?,
        })
    }

    /// Gives a restored child its owner reference back.
    async fn adopt(&self, candidate: &mut Candidate) -> Result<()> {
        let child = candidate.owned().filter(|child| !child.object().meta.is_deleting());
        if let Some(child) = child
            && let Some(owners) = child.next_owners(self.composer.parent(&self.xr))
        {
            candidate.state = State::Present(self.set_owners(&candidate.reference, child, owners).await?);
        }
        Ok(())
    }

    async fn set_owners(&self, reference: &ChildRef, child: &Owned, owners: Vec<OwnerRef>) -> Result<Owned> {
        // To an old copy of the XR, a child of its successor looks like one with a stale controller.
        self.composer.store.confirm(&self.xr).await?;
        let (place, patch) = (&reference.object, json!({"metadata": {"ownerReferences": owners}}));
        let patched = self.composer.family(place)?.store.patch(child.object(), patch, Write::Plain).await;
        let patched = patched.with_context(|| format!("cannot adopt the {} {}", place.kind, place.key()))?;
        self.record("Adopted", place).await;
        Ok(Owned::by_reference(self.composer.parent(&self.xr), reference, &patched).ok_or_else(ApiError::stale)?)
    }

    async fn confirm_owner(&self, reference: &ChildRef, child: &Owned, stage: Stage) -> Result<Owned> {
        let parent = self.composer.parent(&self.xr);
        let annotations = child.owner_confirmation(parent, stage);
        if annotations.is_empty() {
            return Ok(child.clone());
        }
        // To an old copy of an XR that has been lost, a stale controller looks current.
        self.composer.store.confirm(&self.xr).await?;
        let (place, patch) = (&reference.object, json!({"metadata": {"annotations": annotations}}));
        let patched = self.composer.family(place)?.store.patch(child.object(), patch, Write::Plain).await;
        let patched = patched.with_context(|| format!("cannot annotate the {} {}", place.kind, place.key()))?;
        Ok(Owned::by_uid(parent, &patched).ok_or_else(ApiError::stale)?)
    }

    /// Names the new children, saves the names, and only then creates, updates and deletes.
    async fn arrange(
        &mut self,
        Plan { steps, deletions, retained, .. }: Plan<'_>,
        imported: Option<&str>,
    ) -> Result<()> {
        let mut references = Vec::new();
        for (role, child, step) in &steps {
            references.push(match step {
                Step::Generate => self.name(role, child).await?,
                Step::Create(reference, _) | Step::Update(reference, _) => (*reference).clone(),
            });
        }
        let saved = self.save([retained, references.clone()].concat(), imported).await?;
        let creates = steps.iter().any(|(.., step)| !matches!(step, Step::Update(..)));
        if !saved && (creates || deletions.iter().any(|(_, it)| !it.child().object().meta.is_deleting())) {
            self.composer.store.confirm(&self.xr).await?;
        }
        for ((role, child, step), reference) in steps.into_iter().zip(&references) {
            let written = self.write(role, child, &reference.object, step).await;
            written.with_context(|| format!("cannot write the {} {}", child.kind.kind, reference.object.key()))?;
        }
        for (reference, unwanted) in deletions {
            self.remove(reference, unwanted).await?;
        }
        Ok(())
    }

    fn body(&self, role: &str, child: &Child) -> Result<Value> {
        let mut body = plan::body(C::KIND, &self.xr.meta, role, child)?;
        body["metadata"]["ownerReferences"] = json!([controller(&self.composer.store.api.resource, &self.xr.meta)]);
        Ok(body)
    }

    async fn name(&self, role: &str, child: &Child) -> Result<ChildRef> {
        let (namespace, kind) = (child.namespace.as_deref(), &child.kind);
        let family = self.composer.family(&ObjectRef::new(kind, &Key::new(None, "")))?;
        let name = family.store.api.propose(namespace, &self.xr.meta.name, self.body(role, child)?).await;
        let name = name.with_context(|| format!("a new {} in {} would be refused", kind.kind, kind.api_version))?;
        Ok(ChildRef { object: ObjectRef::new(kind, &Key::new(namespace, &name)), role: role.into() })
    }

    /// Saves the references, the finalizer, the Secret's place and any import. Returns whether that took a write.
    async fn save(&mut self, references: Vec<ChildRef>, imported: Option<&str>) -> Result<bool> {
        let (meta, has_place) = (&self.xr.meta, secret::place(&self.xr)?.is_some());
        let is_saved = references == Machinery::of(&self.xr)?.resource_refs;
        let imported = imported.filter(|name| meta.annotation(keys::IMPORTED_NAME) != Some(name));
        let first_uid = Window::of(&self.composer.context).missing_uid(meta);
        let is_annotated = imported.is_none() && first_uid.is_none();
        if has_place && is_saved && is_annotated && meta.has_finalizer(keys::COMPOSITE_FINALIZER) {
            return Ok(false);
        }
        let mut patch = restore::add_finalizer(meta, keys::COMPOSITE_FINALIZER);
        patch["metadata"]["annotations"][keys::RESOURCE_REFS] = Value::Null;
        patch["spec"]["resourceRefs"] = json!(references);
        if let Some(name) = imported {
            patch["metadata"]["annotations"][keys::IMPORTED_NAME] = json!(name);
        }
        if let Some(first_uid) = first_uid {
            merge::extend(&mut patch, first_uid);
        }
        if !has_place {
            patch["spec"]["writeConnectionSecretToRef"] =
                json!({"namespace": self.composer.secret_namespace, "name": meta.uid});
        }
        self.xr = self.composer.store.patch(&self.xr, patch, Write::Plain).await.context("cannot save resourceRefs")?;
        Ok(true)
    }

    async fn write(&self, role: &str, child: &Child, place: &ObjectRef, step: Step<'_>) -> Result<()> {
        let store = &self.composer.family(place)?.store;
        match step {
            Step::Generate | Step::Create(..) => {
                store.create(&place.key(), self.body(role, child)?).await?;
                self.record("Created", place).await;
            }
            Step::Update(_, current) if current.object().meta.is_deleting() => {}
            Step::Update(_, current) => {
                if let Some(patch) = plan::patch(C::KIND, &self.xr.meta, role, child, current.object())? {
                    store.patch(current.object(), patch, Write::Plain).await?;
                }
            }
        }
        Ok(())
    }

    async fn remove(&self, reference: &ChildRef, unwanted: Unwanted<'_>) -> Result<()> {
        let (place, child) = (&reference.object, unwanted.child());
        if child.object().meta.is_deleting() {
            return Ok(());
        }
        // With a stale controller, its provider would take this for the garbage collector's delete.
        let child = match child.final_owners(self.composer.parent(&self.xr)) {
            Some(owners) => self.set_owners(reference, child, owners).await?,
            None => child.clone(),
        };
        let child = self.confirm_owner(reference, &child, Stage::Unwanted).await?;
        let deleted = self.composer.family(place)?.store.api.delete(child.object()).await;
        deleted.with_context(|| format!("cannot delete the {} {}", place.kind, place.key()))?;
        self.record("Deleted", place).await;
        Ok(())
    }

    async fn delete(&mut self) -> Result<()> {
        self.progress = Progress::Deleting;
        let (survey, parent) = (self.composer.survey(&self.xr).await?, self.composer.parent(&self.xr));
        let mut is_waiting = false;
        for candidate in &survey.candidates {
            if let Some(unwanted) = candidate.owned().and_then(|child| Unwanted::with_parent(child, parent)) {
                self.remove(&candidate.reference, unwanted).await?;
                is_waiting = true;
            }
        }
        if is_waiting {
            return Ok(());
        }
        self.secrets
            .withdraw(&self.xr, keys::COMPOSITE_FINALIZER)
            .await
            .context("cannot delete the connection Secret")?;
        let released = self
            .composer
            .store
            .patch(
                &self.xr,
                finalizers::metadata(&self.xr.meta, keys::COMPOSITE_FINALIZER, false).patch(),
                Write::Plain,
            )
            .await;
        self.xr = released.context("cannot remove the finalizer")?;
        Ok(())
    }

    async fn record(&self, deed: &str, child: &ObjectRef) {
        let event = Event::normal("ComposeResources", format!("{deed} the {} {}", child.kind, child.key()));
        self.composer.context.recorder.record(&self.composer.store.api.resource, &self.xr.meta, &event).await;
    }
}
