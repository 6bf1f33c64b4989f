//! Matches the children that an XR should have with those that it has, or has named.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail};
use longeron_core::wire::{
    Meta,
    keys::{CREATE_PENDING, EXTERNAL_NAME},
};
use longeron_kube::internal::cluster::{Gone, Object, applied, merge};
use serde_json::{Value, json};

use super::{
    Child, Children, Desired, Observed,
    evidence::{Doubt, Owned, Settled, Unwanted, Vacant},
};
use crate::{keys, reference::ChildRef, restore::Window};

/// A child that exists, or a name that is saved for one and still free.
pub(super) struct Candidate {
    pub(super) reference: ChildRef,
    pub(super) state: State,
    /// Set unless it is missing or being deleted.
    pub(super) observed: Option<Observed>,
}

pub(super) enum State {
    Present(Owned),
    Missing(Gone),
    /// Its kind has no CRD.
    Uninstalled,
}

impl Candidate {
    pub(super) fn owned(&self) -> Option<&Owned> {
        if let State::Present(child) = &self.state { Some(child) } else { None }
    }

    /// The child, unless it is missing or being deleted.
    pub(super) fn active(&self) -> Option<&Arc<Object>> {
        self.owned().map(Owned::object).filter(|child| !child.meta.is_deleting())
    }

    fn fits(&self, child: &Child) -> bool {
        fits(&self.reference, child)
    }
}

fn fits(reference: &ChildRef, child: &Child) -> bool {
    reference.object.is_a(&child.kind) && reference.object.namespace == child.namespace
}

/// Calls `compose` with what exists. Of two candidates for a role, the later counts.
///
/// An object of the wrong kind or namespace for its role is about to be replaced, so nothing may be taken from it.
pub(super) fn compose<S>(
    candidates: &[Candidate],
    compose: impl Fn(&Children) -> Result<Desired<S>>,
) -> Result<Desired<S>> {
    let observe = |keep: &dyn Fn(&Candidate) -> bool| -> Children {
        let by_role: BTreeMap<_, _> =
            candidates.iter().filter(|it| keep(it)).map(|it| (&it.reference.role, it)).collect();
        by_role.into_iter().filter_map(|(role, it)| Some((role.clone(), it.observed.clone()?))).collect()
    };
    let first = compose(&observe(&|_| true))?;
    let suits = |it: &Candidate| first.children.get(&it.reference.role).is_none_or(|child| it.fits(child));
    if candidates.iter().all(suits) { Ok(first) } else { compose(&observe(&suits)) }
}

/// Which child fills which role.
pub(super) struct Assignment<'a> {
    /// Each role, what it should be, and who fills it. A role with nobody needs a name.
    wanted: Vec<(&'a str, &'a Child, Option<&'a Candidate>)>,
    /// Those that fill no role, and that the composite asked to keep.
    kept: Vec<&'a Candidate>,
    /// The rest.
    left_out: Vec<&'a Candidate>,
}

/// What is done for a role.
pub(super) enum Step<'a> {
    /// Choose a name, save it, and create the child.
    Generate,
    /// Create the child under its saved name.
    Create(&'a ChildRef, Vacant),
    Update(&'a ChildRef, &'a Owned),
}

/// What becomes of each child.
pub(super) struct Plan<'a> {
    pub(super) steps: Vec<(&'a str, &'a Child, Step<'a>)>,
    pub(super) deletions: Vec<(&'a ChildRef, Unwanted<'a>)>,
    /// The references that fill no role, and stay saved.
    pub(super) retained: Vec<ChildRef>,
    /// Why some of those are neither deleted nor forgotten yet.
    pub(super) postponed: Option<Doubt>,
}

/// What to do.
pub(super) enum Decision<'a> {
    Act(Plan<'a>),
    /// Change nothing, since this child may be about to be restored.
    Wait(&'a ChildRef, Doubt),
}

impl<'a> Assignment<'a> {
    pub(super) fn new<S>(candidates: &'a [Candidate], desired: &'a Desired<S>) -> Self {
        let fill = |role: &str, child| candidates.iter().rfind(|it| it.reference.role == role && it.fits(child));
        let wanted: Vec<_> = desired.children.iter().map(|(role, it)| (role.as_str(), it, fill(role, it))).collect();
        let fillers = || wanted.iter().filter_map(|(.., filler)| *filler);
        let rest =
            candidates.iter().filter(|it| fillers().all(|filler| filler.reference.object != it.reference.object));
        let (kept, left_out) = rest.partition(|it| desired.kept.contains(&it.reference.role));
        Self { wanted, kept, left_out }
    }

    /// Whether a child is missing or is to be deleted, so that [`decide`](Self::decide) depends on the claim.
    pub(super) fn is_in_flux(&self) -> bool {
        self.needed().any(|it| it.owned().is_none()) || !self.left_out.is_empty()
    }

    fn needed(&self) -> impl Iterator<Item = &'a Candidate> {
        self.wanted.iter().filter_map(|(.., filler)| *filler).chain(self.kept.iter().copied())
    }

    /// `unproven` are objects that name the XR, but that the XR has no reference to.
    pub(super) fn decide(
        &self,
        unproven: &[ChildRef],
        settled: &Result<Settled, Doubt>,
        window: Window,
    ) -> Result<Decision<'a>> {
        let settled = || settled.as_ref().map_err(Doubt::clone);
        let vacancy = |gone| Vacant::prove(gone, settled()?);
        for candidate in self.needed() {
            let doubt = match &candidate.state {
                State::Present(_) => None,
                State::Missing(gone) => vacancy(gone).err(),
                State::Uninstalled => settled().err(),
            };
            if let Some(doubt) = doubt {
                return Ok(Decision::Wait(&candidate.reference, doubt));
            }
        }
        let mut steps = Vec::new();
        for &(role, child, filler) in &self.wanted {
            let step = match filler.map(|it| (&it.reference, &it.state)) {
                Some((reference, State::Present(owned))) => Step::Update(reference, owned),
                Some((reference, State::Missing(gone))) => match vacancy(gone) {
                    Ok(vacant) => Step::Create(reference, vacant),
                    Err(doubt) => return Ok(Decision::Wait(reference, doubt)),
                },
                Some((_, State::Uninstalled)) => {
                    bail!("no CRD serves {} in {}", child.kind.kind, child.kind.api_version)
                }
                None => refuse_duplicate(unproven, role, child).map(|()| Step::Generate)?,
            };
            steps.push((role, child, step));
        }
        let retained = self.kept.iter().map(|it| it.reference.clone()).collect();
        let mut plan = Plan { steps, deletions: Vec::new(), retained, postponed: None };
        let present: Vec<_> = self.needed().chain(self.left_out.iter().copied()).filter_map(Candidate::owned).collect();
        for Candidate { reference, state, .. } in &self.left_out {
            let verdict = match state {
                State::Present(child) => {
                    settled().and_then(|it| Unwanted::left_out(child, &present, it, window)).map(Some)
                }
                State::Missing(gone) => vacancy(gone).map(|_| None),
                State::Uninstalled => settled().map(|_| None),
            };
            match verdict {
                Ok(None) => continue,
                Ok(Some(unwanted)) => plan.deletions.push((reference, unwanted)),
                Err(doubt) => plan.postponed = Some(doubt),
            }
            plan.retained.push(reference.clone());
        }
        Ok(Decision::Act(plan))
    }
}

/// An object that names the XR and the role cannot be adopted on that alone, but a second one would not help either.
fn refuse_duplicate(unproven: &[ChildRef], role: &str, child: &Child) -> Result<()> {
    let Some(ChildRef { object, .. }) = unproven.iter().find(|it| it.role == role && fits(it, child)) else {
        return Ok(());
    };
    bail!(
        "the {} {} has this composite resource's labels, but cannot be shown to be its child: make the composite \
         resource its controller, in metadata.ownerReferences, or remove its label {} to get a new one",
        object.kind,
        object.key(),
        keys::COMPOSITE,
    )
}

/// The child's content, with the keys by which it is found again.
fn content(xr_kind: &str, xr: &Meta, role: &str, child: &Child) -> Result<Value> {
    let mut content = merge::stored(&child.content)?;
    let labels = json!({keys::COMPOSED_BY: xr_kind, keys::COMPOSITE: xr.name});
    merge::extend(&mut content, json!({"metadata": {"labels": labels, "annotations": {keys::ROLE: role}}}));
    for label in [keys::CLAIM_NAME, keys::CLAIM_NAMESPACE] {
        if let Some(value) = xr.labels.get(label) {
            content["metadata"]["labels"][label] = json!(value);
        }
    }
    if let Some(name) = &child.external_name {
        content["metadata"]["annotations"][keys::REQUESTED_NAME] = json!(name);
    }
    Ok(content)
}

/// The body that creates the child.
pub(super) fn body(xr_kind: &str, xr: &Meta, role: &str, child: &Child) -> Result<Value> {
    let mut body = applied::first(&content(xr_kind, xr, role, child)?);
    if let Some(name) = &child.external_name {
        body["metadata"]["annotations"][EXTERNAL_NAME] = json!(name);
    }
    Ok(body)
}

/// The patch that makes `current` the wanted `child`, unless it is that already.
pub(super) fn patch(xr_kind: &str, xr: &Meta, role: &str, child: &Child, current: &Object) -> Result<Option<Value>> {
    let mut patch = applied::patch(&current.content()?, &content(xr_kind, xr, role, child)?);
    if changes_external_name(&current.meta, child.external_name.as_deref()) {
        let annotation = json!({"metadata": {"annotations": {EXTERNAL_NAME: child.external_name}}});
        merge::extend(patch.get_or_insert(json!({})), annotation);
    }
    Ok(patch)
}

/// A new request replaces our last one, and never a name that the provider has given or is about to give.
fn changes_external_name(child: &Meta, requested: Option<&str>) -> bool {
    let (last, current) = (child.annotation(keys::REQUESTED_NAME), child.annotation(EXTERNAL_NAME));
    last != requested && current == last && (current.is_some() || child.annotation(CREATE_PENDING).is_none())
}

#[cfg(test)]
mod tests;
