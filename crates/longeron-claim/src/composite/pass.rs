//! One pass over one typed XR.

use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::Utc;
use longeron_core::{plan::Notice, wire::Meta};
use longeron_kube::{
    cluster::{Key, Object, Write, applied, is_name, merge},
    manager::is_stale,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Child, Composer, Composite, Observed, Xr,
    plan::{self, Assignment, Candidate, ChildRef},
    report::{self, Composed, Progress},
};
use crate::{
    keys,
    reference::{ObjectRef, controller, controls},
    secret::{self, Secrets},
    status::is_paused,
};

pub(super) async fn run<C: Composite>(composer: &Composer<C>, key: &Key) -> Result<()> {
    let Composer { context, queue, store, .. } = composer;
    let secrets = Secrets::begin(context, queue, &store.api.resource, key);
    remove_strays(composer, key).await?;
    let Some(xr) = store.get(key) else { return Ok(()) };
    let mut pass = Pass { composer, secrets, xr, progress: Progress::None };
    let result = pass.reconcile().await;
    let Pass { xr, progress, .. } = pass;
    let is_released = xr.meta.is_deleting() && !xr.meta.has_finalizer(keys::COMPOSITE_FINALIZER);
    if !is_released && !result.as_ref().is_err_and(is_stale) {
        context.report(store, &xr, &report::status(&xr, progress, &result, Utc::now())?, "Synced").await?;
    }
    result
}

/// Deletes the children of an XR that has gone, as the garbage collector would if the cluster has one.
async fn remove_strays<C>(composer: &Composer<C>, key: &Key) -> Result<()> {
    for family in &composer.families {
        for child in family.cached(key).iter().filter(|child| !child.meta.is_deleting()) {
            let is_stray = |xr: Option<Arc<Object>>| xr.is_none_or(|xr| !controls(&xr.meta, child));
            if is_stray(composer.store.get(key)) && is_stray(composer.store.refresh(key).await?) {
                family
                    .store
                    .api
                    .delete(child)
                    .await
                    .context("cannot delete a child whose composite resource has gone")?;
            }
        }
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Machinery {
    claim_ref: Option<ObjectRef>,
    resource_refs: Vec<ChildRef>,
}

struct Pass<'a, C> {
    composer: &'a Composer<C>,
    secrets: Secrets<'a>,
    /// As last read or written.
    xr: Arc<Object>,
    progress: Progress,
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

    fn machinery(&self) -> Result<Machinery> {
        self.xr.spec().context("spec.claimRef or spec.resourceRefs does not decode")
    }

    /// The XR's children that are not in `resourceRefs`, then those that are. A name that another object took is left out.
    async fn candidates(&self, live: bool) -> Result<Vec<Candidate>> {
        let (saved, key, mut all) = (self.machinery()?.resource_refs, self.xr.key(), Vec::new());
        for family in &self.composer.families {
            let children = if live { family.live(&key).await? } else { family.cached(&key) };
            for child in children.into_iter().filter(|child| controls(&self.xr.meta, child)) {
                if !saved.iter().any(|it| it.object.is_a(family.kind()) && it.object.key() == child.key()) {
                    let role = child.meta.annotation(keys::ROLE).unwrap_or_default().into();
                    let reference = ChildRef { object: ObjectRef::new(family.kind(), &child.key()), role };
                    all.push(Candidate { reference, object: Some(child), observed: None });
                }
            }
        }
        for reference in saved {
            let key = reference.object.key();
            let is_valid = is_name(&key.name) && key.namespace.as_deref().is_none_or(is_name);
            // One of a kind that we no longer compose is out of our reach, and goes with the XR.
            let Some(family) = self.composer.family(&reference.object).ok().filter(|_| is_valid) else { continue };
            let object = if live { family.store.refresh(&key).await } else { family.store.find(&key).await };
            let object = match object {
                Err(error) if family.store.api.is_uninstalled(&error).await? => None,
                object => object.with_context(|| format!("cannot read the {} {key}", reference.object.kind))?,
            };
            if object.as_ref().is_none_or(|object| controls(&self.xr.meta, object)) {
                all.push(Candidate { reference, object, observed: None });
            }
        }
        Ok(all)
    }

    async fn compose(&mut self) -> Result<()> {
        let xr = self.input()?;
        let slot = self.secrets.slot(&self.xr).await?;
        // `kubectl replace` drops `resourceRefs`, and a lagging cache would then lead to a second set of children.
        let mut candidates = self.candidates(self.machinery()?.resource_refs.is_empty()).await?;
        for candidate in &mut candidates {
            if let Some(child) = candidate.object.as_ref().filter(|child| !child.meta.is_deleting()) {
                let name = child.meta.name.clone();
                let status = child.status().with_context(|| format!("cannot read {name}"))?;
                candidate.observed =
                    Some(Observed { name, status, connection_details: self.secrets.details_of(child).await? });
            }
        }
        let desired = plan::compose(&candidates, |children| self.composer.composite.compose(&xr, children))?;
        // An edit that a child refuses must not keep a new secret from the XR.
        let arranged = self.arrange(plan::assign(&candidates, &desired.children), &desired.kept).await;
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
        let claim_namespace = self.machinery()?.claim_ref.and_then(|claim| claim.namespace);
        Ok(Xr { name, annotations, claim_namespace, spec: spec.context("the spec does not decode")? })
    }

    /// Names the new children, saves the names, and only then creates, updates and deletes.
    async fn arrange(&mut self, Assignment { wanted, unwanted }: Assignment<'_>, kept: &[String]) -> Result<()> {
        let mut references = Vec::new();
        for (role, child, filler) in &wanted {
            references.push(match filler {
                Some(filler) => filler.reference.clone(),
                None => self.name(role, child).await?,
            });
        }
        let mut doomed: Vec<_> = unwanted.iter().filter_map(|it| Some((&it.reference, it.object.as_ref()?))).collect();
        let creates = wanted.iter().any(|(.., filler)| filler.is_none_or(|it| it.object.is_none()));
        let saved = self.save(doomed.iter().map(|it| it.0).chain(&references).cloned().collect()).await?;
        doomed.retain(|(reference, _)| !kept.contains(&reference.role));
        if !saved && (creates || doomed.iter().any(|(_, child)| !child.meta.is_deleting())) {
            self.composer.store.confirm(&self.xr).await?;
        }
        for ((role, child, filler), reference) in wanted.into_iter().zip(&references) {
            let written = self.write(role, child, &reference.object, filler.and_then(|it| it.object.as_deref())).await;
            written.with_context(|| format!("cannot write the {} {}", child.kind.kind, reference.object.key()))?;
        }
        for (reference, child) in doomed {
            self.remove(&reference.object, child).await?;
        }
        Ok(())
    }

    fn body(&self, role: &str, child: &Child) -> Result<Value> {
        let mut body = applied::first(&plan::content(C::KIND, &self.xr.meta, role, child)?);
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

    /// Saves the references, the finalizer and the Secret's place. Returns whether that took a write.
    async fn save(&mut self, references: Vec<ChildRef>) -> Result<bool> {
        let (meta, has_place) = (&self.xr.meta, secret::place(&self.xr)?.is_some());
        if has_place && meta.has_finalizer(keys::COMPOSITE_FINALIZER) && references == self.machinery()?.resource_refs {
            return Ok(false);
        }
        let finalizers = meta.finalizers_with(keys::COMPOSITE_FINALIZER, true);
        let mut patch = json!({"metadata": {"finalizers": finalizers}, "spec": {"resourceRefs": references}});
        if !has_place {
            patch["spec"]["writeConnectionSecretToRef"] =
                json!({"namespace": self.composer.secret_namespace, "name": meta.uid});
        }
        self.xr = self.composer.store.patch(&self.xr, patch, Write::Plain).await.context("cannot save resourceRefs")?;
        Ok(true)
    }

    async fn write(&self, role: &str, child: &Child, place: &ObjectRef, current: Option<&Object>) -> Result<()> {
        let store = &self.composer.family(place)?.store;
        let Some(current) = current else {
            store.create(&place.key(), self.body(role, child)?).await?;
            self.record("Created", place).await;
            return Ok(());
        };
        let patch = applied::patch(&current.content()?, &plan::content(C::KIND, &self.xr.meta, role, child)?);
        if let Some(patch) = patch.filter(|_| !current.meta.is_deleting()) {
            store.patch(current, patch, Write::Plain).await?;
        }
        Ok(())
    }

    async fn remove(&self, place: &ObjectRef, child: &Object) -> Result<()> {
        if !child.meta.is_deleting() {
            let deleted = self.composer.family(place)?.store.api.delete(child).await;
            deleted.with_context(|| format!("cannot delete the {} {}", place.kind, place.key()))?;
            self.record("Deleted", place).await;
        }
        Ok(())
    }

    async fn delete(&mut self) -> Result<()> {
        self.progress = Progress::Deleting;
        if !self.xr.meta.has_finalizer(keys::ORPHAN_FINALIZER) {
            let candidates = self.candidates(true).await?;
            let children: Vec<_> =
                candidates.iter().filter_map(|it| Some((&it.reference.object, it.object.as_ref()?))).collect();
            for (place, child) in &children {
                self.remove(place, child).await?;
            }
            if !children.is_empty() {
                return Ok(());
            }
        }
        self.secrets.withdraw(&self.xr).await.context("cannot delete the connection Secret")?;
        let released = self.composer.store.hold(&self.xr, keys::COMPOSITE_FINALIZER, false).await;
        self.xr = released.context("cannot remove the finalizer")?;
        Ok(())
    }

    async fn record(&self, deed: &str, child: &ObjectRef) {
        let notice = Notice::normal("ComposeResources", format!("{deed} the {} {}", child.kind, child.key()));
        self.composer.context.recorder.record(&self.composer.store.api.resource, &self.xr.meta, &notice).await;
    }
}
