//! Reads an XR's children and its claim.

use anyhow::{Context, Result};
use longeron_kube::internal::cluster::{Api, Live, Object, is_name};
use serde::Deserialize;

use super::{
    Composer, Composite,
    evidence::{ClaimState, Owned, Parent},
    plan::{Candidate, State},
};
use crate::{
    keys,
    reference::{ChildRef, ObjectRef},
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

/// What an XR has, or has named.
#[derive(Default)]
pub(super) struct Survey {
    /// Its children that it has not saved, then those that it has. A name that another object took is left out.
    pub(super) candidates: Vec<Candidate>,
    /// Objects that name the XR, but cannot be shown to be its children.
    pub(super) unproven: Vec<ChildRef>,
}

impl<C: Composite> Composer<C> {
    pub(super) fn parent<'a>(&'a self, xr: &'a Object) -> Parent<'a> {
        Parent { kind: &self.store.api.resource, meta: &xr.meta }
    }

    /// Reads the caches where that is safe, and otherwise the API server.
    pub(super) async fn survey(&self, xr: &Object) -> Result<Survey> {
        let (machinery, parent, mut survey) = (Machinery::of(xr)?, self.parent(xr), Survey::default());
        // `kubectl replace` drops `resourceRefs`, and a lagging cache would then lead to a second set of children.
        let live = xr.meta.is_deleting() || machinery.resource_refs.is_empty();
        let saved = match machinery.resource_refs.is_empty() {
            true => ChildRef::in_annotation(&xr.meta, machinery.claim_namespace())?,
            false => machinery.resource_refs,
        };
        for family in &self.families {
            for child in if live { family.live(&xr.key()).await? } else { family.cached(&xr.key()) } {
                let role = child.meta.annotation(keys::ROLE).unwrap_or_default().into();
                let reference = ChildRef { object: ObjectRef::new(family.kind(), &child.key()), role };
                if saved.iter().any(|it| it.object.is_a(family.kind()) && it.object.key() == child.key()) {
                    continue;
                }
                match Owned::by_uid(parent, &child) {
                    Some(child) => survey.add(reference, State::Present(child)),
                    None => survey.reject(parent, reference, &child),
                }
            }
        }
        for reference in saved {
            let key = reference.object.key();
            let is_valid = is_name(&key.name) && key.namespace.as_deref().is_none_or(is_name);
            // One of a kind that we no longer compose is out of our reach, and goes with the XR.
            let Some(family) = self.family(&reference.object).ok().filter(|_| is_valid) else { continue };
            let found = match family.store.get(&key).filter(|_| !live) {
                Some(cached) => Ok(Live::Found(cached)),
                None => family.store.lookup(&key).await,
            };
            match found {
                Ok(Live::Found(child)) => match Owned::by_reference(parent, &reference, &child) {
                    Some(child) => survey.add(reference, State::Present(child)),
                    None => survey.reject(parent, reference, &child),
                },
                Ok(Live::Gone(gone)) => survey.add(reference, State::Missing(gone)),
                Err(error) if family.store.api.is_uninstalled(&error).await? => {
                    survey.add(reference, State::Uninstalled)
                }
                Err(error) => return Err(error).context(format!("cannot read the {} {key}", reference.object.kind)),
            }
        }
        Ok(survey)
    }

    /// Reads the XR's claim from the API server.
    pub(super) async fn claim_of(&self, xr: &Object) -> Result<ClaimState> {
        let kind = C::CLAIM.map(|[kind, plural]| crate::kind(C::GROUP, C::VERSION, kind, plural));
        let claim = kind.zip(Machinery::of(xr)?.claim_ref).filter(|(kind, claim)| claim.is_a(kind));
        let Some((kind, claim)) = claim else { return Ok(ClaimState::Unknown) };
        let api = Api::new(&self.context.client, kind.clone());
        match api.lookup(&claim.key()).await {
            Ok(found) => Ok(ClaimState::Read(kind, found.map(Box::new))),
            // The right to read claims is optional.
            Err(error) if error.is_forbidden() || api.is_uninstalled(&error).await? => Ok(ClaimState::Unknown),
            Err(error) => Err(error).with_context(|| format!("cannot read the {} {}", kind.kind, claim.key())),
        }
    }
}

impl Survey {
    fn add(&mut self, reference: ChildRef, state: State) {
        self.candidates.push(Candidate { reference, state, observed: None });
    }

    fn reject(&mut self, parent: Parent, reference: ChildRef, object: &Object) {
        if parent.is_named_by(object) && !object.meta.is_deleting() {
            self.unproven.push(reference);
        }
    }
}
