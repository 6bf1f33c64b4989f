//! Caches the children of one kind of XR, and finds those of one XR.

use std::sync::Arc;

use anyhow::{Context, Result};
use kube::core::ApiResource;
use longeron_kube::internal::{
    children::Children,
    cluster::{Api, Filter, Key, Live, Object, Store, is_name},
    queue::{Due, Queue},
    share::Share,
};
use serde::Deserialize;

use super::{
    evidence::{Owned, is_labelled_for},
    in_share,
    plan::{Candidate, State},
};
use crate::{
    keys,
    primary::Primary,
    reference::{ChildRef, ObjectRef, is_kind},
};

/// The fields of an XR's spec that name other objects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Machinery {
    pub(super) claim_ref: Option<ObjectRef>,
    pub(super) resource_refs: Vec<ChildRef>,
}

impl Machinery {
    pub(super) fn of(xr: &Object) -> Result<Self> {
        xr.spec().context("spec.claimRef or spec.resourceRefs does not decode")
    }

    pub(super) fn claim_namespace(&self) -> Option<&str> {
        self.claim_ref.as_ref()?.namespace.as_deref()
    }
}

/// One cache for each kind of child.
pub(super) struct ChildCaches(Vec<Children>);

impl ChildCaches {
    /// A change to a child puts its XR in `queue`.
    pub(super) fn new(
        client: &kube::Client,
        share: &Share,
        xr: &ApiResource,
        kinds: Vec<ApiResource>,
        queue: &Arc<Queue<Key>>,
    ) -> Self {
        let cache = |kind| {
            let filter = in_share(share, Filter::Label(keys::COMPOSED_BY, xr.kind.clone()));
            let (xr, queue) = (xr.clone(), queue.clone());
            let owner_of = move |child: &Object| xr_of(child, &xr);
            Children::new(Api::new(client, kind), filter, owner_of, move |xr, it| {
                queue.push(xr, Due::now(it.old.is_some()))
            })
        };
        Self(kinds.into_iter().map(cache).collect())
    }

    pub(super) fn stores(&self) -> impl Iterator<Item = Arc<Store>> {
        self.0.iter().map(|it| it.store.clone())
    }

    pub(super) fn of_kind(&self, child: &ObjectRef) -> Result<&Children> {
        let (found, ObjectRef { kind, api_version, .. }) =
            (self.0.iter().find(|it| child.is_a(&it.store.api.resource)), child);
        found.with_context(|| format!("{kind} in {api_version} is not a kind that this controller composes"))
    }

    /// Finds the XR's children: first those that it has not saved, then those that it has. A saved name that another
    /// object has taken is left out. Also returns the objects that name the XR and cannot be shown to be its children.
    pub(super) async fn find(&self, xr: &Primary<'_>) -> Result<(Vec<Candidate>, Vec<ChildRef>)> {
        let (machinery, owner, mut candidates, mut unproven) = (Machinery::of(xr)?, xr.as_owner(), vec![], vec![]);
        // `kubectl replace` drops `resourceRefs`, and a lagging cache would then lead to a second set of children.
        let live = xr.meta.is_deleting() || machinery.resource_refs.is_empty();
        let saved = match machinery.resource_refs.is_empty() {
            true => ChildRef::in_annotation(&xr.meta, machinery.claim_namespace())?,
            false => machinery.resource_refs,
        };
        let is_unproven = |child: &Object| is_labelled_for(owner, child) && !child.meta.is_deleting();
        for cache in &self.0 {
            let kind = &cache.store.api.resource;
            for child in if live { list(&cache.store, &xr.meta.name).await? } else { cache.of(&xr.key()) } {
                let role = child.meta.annotation(keys::ROLE).unwrap_or_default().into();
                let reference = ChildRef { object: ObjectRef::new(kind, &child.key()), role };
                match Owned::by_uid(owner, &child) {
                    _ if saved.iter().any(|it| it.object.is_a(kind) && it.object.key() == child.key()) => {}
                    Some(child) => {
                        candidates.push(Candidate { reference, state: State::Present(child), observed: None })
                    }
                    None => unproven.extend(is_unproven(&child).then_some(reference)),
                }
            }
        }
        for reference in saved {
            let key = reference.object.key();
            let is_valid = is_name(&key.name) && key.namespace.as_deref().is_none_or(is_name);
            // A child of a kind that we no longer compose is left to the garbage collector.
            let Some(Children { store, .. }) = self.of_kind(&reference.object).ok().filter(|_| is_valid) else {
                continue;
            };
            let found = match store.get(&key).filter(|_| !live) {
                Some(cached) => Ok(Live::Found(cached)),
                None => store.lookup(&key).await,
            };
            let state = match found {
                Ok(Live::Found(child)) => match Owned::by_reference(owner, &reference, &child) {
                    Some(child) => State::Present(child),
                    None => {
                        unproven.extend(is_unproven(&child).then_some(reference));
                        continue;
                    }
                },
                Ok(Live::Gone(gone)) => State::Missing(gone),
                Err(error) if store.api.is_uninstalled(&error).await? => State::Uninstalled,
                Err(error) => return Err(error).context(format!("cannot read the {}", reference.object)),
            };
            candidates.push(Candidate { reference, state, observed: None });
        }
        Ok((candidates, unproven))
    }
}

/// Lists the objects that have the label of this XR, from the API server.
async fn list(store: &Store, xr: &str) -> Result<Vec<Arc<Object>>> {
    match store.api.list(None, &format!("{}={xr}", keys::COMPOSITE)).await {
        Ok(children) => Ok(children.into_iter().map(|child| store.offer(child)).collect()),
        Err(error) if store.api.is_uninstalled(&error).await? => Ok(Vec::new()),
        Err(error) => Err(error).with_context(|| format!("cannot list {}", store.api.resource.plural)),
    }
}

/// The XR that controls `child`, or that the label names if a restore has left it with no controller.
fn xr_of(child: &Object, kind: &ApiResource) -> Option<Key> {
    let name = match child.meta.controller() {
        Some(it) => is_kind(&it.api_version, &it.kind, kind).then_some(it.name.as_str()),
        None => child.meta.labels.get(keys::COMPOSITE),
    };
    name.map(|name| Key::new(None, name))
}
