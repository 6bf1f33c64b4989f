//! One reconcile of one typed XR: the reads and writes that the other modules decide on.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use longeron_core::{
    plan::Event,
    wire::{Meta, OwnerRef, SecretRef, keys::EXTERNAL_NAME},
};
use longeron_kube::internal::{
    cluster::{Api, ApiError, Key, Metadata, Object, Store, Write, is_stale, merge, resource},
    controller::{Context, Next, Reconciler},
    queue::Queue,
    share::Labels,
};
use serde_json::{Value, json};

use super::{
    Child, Composite, Observed, Xr,
    children::{ChildCaches, Machinery},
    evidence::{ClaimState, Deletable, NotRestoring, Owned, Stage},
    plan::{self, Assignment, Candidate, Decision, Plan, State, Step},
    status::{self, Composed, Progress},
};
use crate::{
    keys,
    primary::Primary,
    reference::{ChildRef, ObjectRef},
    restore,
    secret::{self, Secrets},
    status::is_paused,
};

pub(super) struct Composer<C> {
    pub(super) context: Arc<Context>,
    pub(super) composite: C,
    pub(super) secret_namespace: String,
    pub(super) queue: Arc<Queue<Key>>,
    pub(super) store: Arc<Store>,
    pub(super) children: ChildCaches,
}

impl<C: Composite> Reconciler for Composer<C> {
    fn objects(&self) -> (&Store, &Queue<Key>) {
        (&self.store, &self.queue)
    }

    async fn reconcile(&self, key: &Key) -> Result<Next> {
        let secrets = Secrets::new(&self.context.secrets, &self.queue, key);
        // If the XR is gone, its children are left to the garbage collector, since the XR may be about to be restored.
        let Some(xr) = Primary::cached(&self.context, &self.store, key, keys::COMPOSITE_FINALIZER) else {
            return Ok(Next::Sync);
        };
        let mut reconcile = Reconcile { composer: self, secrets, xr, progress: Progress::None };
        let result = reconcile.run().await;
        let next =
            reconcile.xr.report(result, |status, failure| status::fill(status, reconcile.progress, failure)).await?;
        // A child that has lost our label is not watched, so a deletion must poll.
        Ok(if self.store.get(key).is_some_and(|xr| xr.meta.is_deleting()) { Next::Poll } else { next })
    }
}

struct Reconcile<'a, C> {
    composer: &'a Composer<C>,
    secrets: Secrets<'a>,
    xr: Primary<'a>,
    progress: Progress,
}

impl<C: Composite> Reconcile<'_, C> {
    async fn run(&mut self) -> Result<()> {
        match &self.xr.meta {
            meta if is_paused(meta) => self.progress = Progress::Paused,
            meta if !meta.is_deleting() => self.compose().await?,
            _ if self.xr.has_finalizer() => self.delete().await?,
            _ => {}
        }
        Ok(())
    }

    async fn compose(&mut self) -> Result<()> {
        let (xr, mut target) = (self.input()?, self.secrets.target(&self.xr).await?);
        let (mut candidates, unproven) = self.composer.children.find(&self.xr).await?;
        for candidate in &mut candidates {
            self.keep_in_share(candidate).await?;
            self.adopt_and_observe(candidate).await?;
        }
        let mut desired = plan::compose(&candidates, |children| self.composer.composite.compose(&xr, children))?;
        for key in self.xr.context.flags.share.selector().keys() {
            desired.children.values_mut().for_each(|child| child.remove_label(key));
        }
        let (assignment, window) = (Assignment::new(&candidates, &desired), self.xr.window());
        let claim = if assignment.depends_on_claim() { self.read_claim().await? } else { ClaimState::Unknown };
        let plan =
            match assignment.decide(&unproven, &NotRestoring::prove(self.xr.as_owner(), &claim, window), window)? {
                Decision::Act(plan) => plan,
                Decision::Wait(child, wait) => {
                    self.progress = Progress::Waiting;
                    self.xr.wait_for(&child.object.to_string(), wait);
                    return Ok(());
                }
            };
        self.xr.next = plan.postponed.as_ref().map_or(Next::Sync, |wait| Next::After(wait.duration));
        let applied = self.apply(plan, desired.imported_name.as_deref()).await;
        if applied.as_ref().is_err_and(is_stale) {
            return applied.map(drop);
        }
        // An edit that a child refuses must not keep a new secret from the XR.
        let published = match target.as_mut().zip(desired.details.as_ref()) {
            Some((target, details)) => self.secrets.publish(&self.xr, target, details).await,
            None => Ok(()),
        };
        let published_at = target.as_ref().and_then(|it| it.published_at(&self.xr)).map(Into::into);
        self.progress = Progress::Composed(Composed {
            fields: serde_json::from_value(merge::stored(&desired.status)?).context("the status must be a struct")?,
            conditions: desired.conditions,
            // A child whose spec has just changed, or could not be changed, was ready only for an earlier spec.
            ready: desired.ready
                && applied.as_ref().is_ok_and(|changed| !changed)
                && (desired.details.is_none() || published_at.is_some()),
            child_failure: desired.child_failure,
            published_at,
        });
        published.and(applied.map(drop))
    }

    fn input(&self) -> Result<Xr<C::Spec>> {
        let spec = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(self.xr.spec_text()));
        let Meta { name, annotations, .. } = self.xr.meta.clone();
        let annotations = annotations.iter().map(|(key, value)| (key.into(), value.into())).collect();
        let claim_namespace = Machinery::of(&self.xr)?.claim_namespace().map(Into::into);
        Ok(Xr {
            name,
            annotations,
            claim_namespace,
            spec: spec
                .context("the spec does not decode")
                .map_err(|error| longeron_core::ErrorClass::Invalid.wrap(error))?,
        })
    }

    /// Reads the XR's claim from the API server.
    async fn read_claim(&self) -> Result<ClaimState> {
        let kind = C::CLAIM.map(|[kind, plural]| resource(C::GROUP, C::VERSION, kind, plural));
        let claim = kind.zip(Machinery::of(&self.xr)?.claim_ref).filter(|(kind, claim)| claim.is_a(kind));
        let Some((kind, claim)) = claim else { return Ok(ClaimState::Unknown) };
        let api = Api::new(&self.xr.context.client, kind.clone());
        match api.lookup(&claim.key()).await {
            Ok(found) => Ok(ClaimState::Read(kind, found.map(Box::new))),
            // The permission to read claims is optional.
            Err(error) if error.is_forbidden() || api.is_uninstalled(&error).await? => Ok(ClaimState::Unknown),
            Err(error) => Err(error).with_context(|| format!("cannot read the {claim}")),
        }
    }

    /// The labels that put a child in the XR's share. They are not among the applied fields, which an overlapping share
    /// with another selector would remove.
    fn share_labels(&self) -> Labels {
        self.xr.context.flags.share.selector().values_in(&self.xr.meta.labels)
    }

    /// Moves a child to the share that the XR has moved to.
    async fn keep_in_share(&self, Candidate { reference, state, .. }: &mut Candidate) -> Result<()> {
        let (State::Present(owned), labels) = (state, self.share_labels()) else { return Ok(()) };
        if labels.iter().any(|(key, value)| owned.object().meta.labels.get(key) != value.as_deref()) {
            let patched = self.patch_ownership(reference, owned, Metadata { labels, ..Metadata::default() }).await?;
            *owned = Owned::by_reference(self.xr.as_owner(), reference, &patched).ok_or_else(ApiError::stale)?;
        }
        Ok(())
    }

    fn body(&self, role: &str, child: &Child) -> Result<Value> {
        let mut body = plan::body(self.xr.as_owner(), role, child)?;
        merge::extend(&mut body["metadata"]["labels"], merge::stored(&self.share_labels())?);
        Ok(body)
    }

    async fn adopt_and_observe(&self, Candidate { reference, state, observed }: &mut Candidate) -> Result<()> {
        let State::Present(owned) = state else { return Ok(()) };
        if owned.object().meta.is_deleting() {
            return Ok(());
        }
        *owned = self.set_owners(reference, owned, owned.next_owners(self.xr.as_owner())).await?;
        let child = owned.object();
        let observed = observed.insert(Observed {
            name: child.meta.name.clone(),
            generation: child.meta.generation,
            external_name: child.meta.annotation(EXTERNAL_NAME).map(Into::into),
            requested_name: child.meta.annotation(keys::REQUESTED_NAME).map(Into::into),
            status: child.status().with_context(|| format!("cannot read {}", child.meta.name))?,
            connection_details: self.secrets.details_of(child).await?,
        });
        let has_secret = observed.connection_details.is_some() || secret::key_of(child)?.is_none();
        let stage =
            if has_secret && observed.trouble("Synced").is_none() { Stage::Recovered } else { Stage::Recovering };
        // This cannot wait for `delete_child`, since a foreground deletion of the XR reaches the child first.
        *owned = self.confirm_owner(reference, owned, stage).await?;
        Ok(())
    }

    async fn set_owners(&self, reference: &ChildRef, child: &Owned, owners: Option<Vec<OwnerRef>>) -> Result<Owned> {
        let Some(owners) = owners else { return Ok(child.clone()) };
        let patched = self.patch_ownership(reference, child, Metadata::default().owners(owners)).await?;
        self.record("Adopted", &reference.object).await;
        Ok(Owned::by_reference(self.xr.as_owner(), reference, &patched).ok_or_else(ApiError::stale)?)
    }

    async fn confirm_owner(&self, reference: &ChildRef, child: &Owned, stage: Stage) -> Result<Owned> {
        let annotations = child.owner_confirmation(self.xr.as_owner(), stage);
        if annotations.is_empty() {
            return Ok(child.clone());
        }
        let patched = self.patch_ownership(reference, child, Metadata { annotations, ..Metadata::default() }).await?;
        Ok(Owned::by_uid(self.xr.as_owner(), &patched).ok_or_else(ApiError::stale)?)
    }

    /// Reads the XR first. If the cached XR has been replaced, it misjudges which controller reference is stale.
    async fn patch_ownership(&self, reference: &ChildRef, child: &Owned, metadata: Metadata) -> Result<Arc<Object>> {
        self.xr.confirm().await?;
        self.composer.children.of_kind(&reference.object)?.patch(child.object(), metadata.patch()).await
    }

    /// Names the new children, saves the names, and only then creates, updates and deletes. Returns whether it changed
    /// the spec of any child.
    async fn apply(
        &mut self,
        Plan { steps, deletions, retained, .. }: Plan<'_>,
        imported: Option<&str>,
    ) -> Result<bool> {
        let mut references = Vec::new();
        for (role, child, step) in &steps {
            references.push(match step {
                Step::Generate => self.generate_name(role, child).await?,
                Step::Create(reference, _) | Step::Update(reference, _) => (*reference).clone(),
            });
        }
        let saved = self.save([retained, references.clone()].concat(), imported).await?;
        let creates = steps.iter().any(|(.., step)| !matches!(step, Step::Update(..)));
        if !saved && (creates || deletions.iter().any(|(_, it)| !it.child().object().meta.is_deleting())) {
            self.xr.confirm().await?;
        }
        let mut has_changed = false;
        for ((role, child, step), ChildRef { object, .. }) in steps.into_iter().zip(&references) {
            has_changed |=
                self.write(role, child, object, step).await.with_context(|| format!("cannot write the {object}"))?;
        }
        for (reference, deletable) in deletions {
            self.delete_child(reference, deletable).await?;
        }
        Ok(has_changed)
    }

    async fn generate_name(&self, role: &str, child: &Child) -> Result<ChildRef> {
        let (namespace, kind) = (child.namespace.as_deref(), &child.kind);
        let api = &self.composer.children.of_kind(&ObjectRef::new(kind, &Key::new(None, "")))?.store.api;
        let name = api.propose(namespace, &self.xr.meta.name, self.body(role, child)?).await;
        let name = name.with_context(|| format!("a new {} in {} would be refused", kind.kind, kind.api_version))?;
        Ok(ChildRef { object: ObjectRef::new(kind, &Key::new(namespace, &name)), role: role.into() })
    }

    /// Saves the references, the finalizer, the Secret's name and any import. Returns whether that took a write.
    async fn save(&mut self, references: Vec<ChildRef>, imported: Option<&str>) -> Result<bool> {
        let (meta, names_secret) = (&self.xr.meta, secret::key_of(&self.xr)?.is_some());
        let is_saved = references == Machinery::of(&self.xr)?.resource_refs;
        let imported = imported.filter(|name| meta.annotation(keys::IMPORTED_NAME) != Some(name));
        let uid = self.xr.window().needs_uid(meta).then_some(meta.uid.as_str());
        if names_secret && is_saved && imported.is_none() && uid.is_none() && self.xr.has_finalizer() {
            return Ok(false);
        }
        let mut metadata =
            restore::add_finalizer(meta, keys::COMPOSITE_FINALIZER).annotation(keys::RESOURCE_REFS, None);
        for (key, value) in [(keys::IMPORTED_NAME, imported), (keys::ORIGINAL_UID, uid)] {
            metadata.annotations.extend(value.map(|value| (key.into(), Some(value.into()))));
        }
        let mut spec = json!({"resourceRefs": references});
        if !names_secret {
            let namespace = Some(self.composer.secret_namespace.clone());
            spec["writeConnectionSecretToRef"] = json!(SecretRef { namespace, name: meta.uid.to_string() });
        }
        self.xr.patch(metadata.with(json!({"spec": spec}))).await.map(|()| true)
    }

    /// Returns whether it changed the spec of an existing child.
    async fn write(&self, role: &str, child: &Child, reference: &ObjectRef, step: Step<'_>) -> Result<bool> {
        let store = &self.composer.children.of_kind(reference)?.store;
        match step {
            Step::Generate | Step::Create(..) => {
                store.create(&reference.key(), self.body(role, child)?).await?;
                self.record("Created", reference).await;
            }
            Step::Update(_, current) if current.object().meta.is_deleting() => {}
            Step::Update(_, current) => {
                if let Some(patch) = plan::patch(self.xr.as_owner(), role, child, current.object())? {
                    let patched = store.patch(current.object(), patch, Write::Plain).await?;
                    return Ok(patched.meta.generation != current.object().meta.generation);
                }
            }
        }
        Ok(false)
    }

    async fn delete_child(&self, reference: &ChildRef, deletable: Deletable<'_>) -> Result<()> {
        let (object, child) = (&reference.object, deletable.child());
        if child.object().meta.is_deleting() {
            return Ok(());
        }
        // If the child had a stale controller, its provider would take this delete for the garbage collector's.
        let child = self.set_owners(reference, child, child.final_owners(self.xr.as_owner())).await?;
        let child = self.confirm_owner(reference, &child, Stage::Deleting).await?;
        let deleted = self.composer.children.of_kind(object)?.store.api.delete(child.object()).await;
        deleted.with_context(|| format!("cannot delete the {object}"))?;
        self.record("Deleted", object).await;
        Ok(())
    }

    async fn delete(&mut self) -> Result<()> {
        self.progress = Progress::Deleting;
        let mut has_children = false;
        let mut candidates = self.composer.children.find(&self.xr).await?.0;
        let is_first = |reference: &ChildRef| C::DELETED_FIRST.contains(&reference.object.kind.as_str());
        let has_first = candidates.iter().any(|it| {
            is_first(&it.reference)
                && it.owned().and_then(|child| Deletable::with_owner(child, self.xr.as_owner())).is_some()
        });
        for candidate in &mut candidates {
            self.keep_in_share(candidate).await?;
            if has_first && !is_first(&candidate.reference) {
                has_children = true;
                continue;
            }
            if let Some(child) = candidate.owned().and_then(|child| Deletable::with_owner(child, self.xr.as_owner())) {
                self.delete_child(&candidate.reference, child).await?;
                has_children = true;
            }
        }
        if has_children {
            return Ok(());
        }
        self.secrets.delete(&self.xr).await?;
        self.xr.set_finalizer(false).await
    }

    async fn record(&self, verb: &str, child: &ObjectRef) {
        self.xr.record(Event::normal("ComposeResources", format!("{verb} the {child}"))).await;
    }
}
