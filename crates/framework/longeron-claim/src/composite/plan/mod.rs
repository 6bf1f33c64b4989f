//! Matches the children that an XR should have with those that it has, or has named.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use longeron_core::wire::{
    Meta,
    keys::{CREATE_PENDING, EXTERNAL_NAME},
};
use longeron_kube::internal::{
    children::Owner,
    cluster::{Gone, Object, applied, merge},
};
use serde_json::{Value, json};

use super::{
    Child, Children, Desired, Observed,
    evidence::{Creatable, Deletable, NotRestoring, Owned},
};
use crate::{
    keys,
    reference::ChildRef,
    restore::{RestoreWindow, Wait},
};

/// A child that exists, or a name that is saved for one and still free.
pub(super) struct Candidate {
    pub(super) reference: ChildRef,
    pub(super) state: State,
    /// Set unless the child is missing or being deleted.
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
    /// Each role, its desired child, and the candidate that fills it. A role with no candidate needs a new name.
    wanted: Vec<(&'a str, &'a Child, Option<&'a Candidate>)>,
    /// The candidates that fill no role, and that the composite asked to keep.
    kept: Vec<&'a Candidate>,
    /// The other candidates.
    left_out: Vec<&'a Candidate>,
}

/// What is done for a role.
pub(super) enum Step<'a> {
    /// Choose a name, save it, and create the child.
    Generate,
    /// Create the child under its saved name.
    Create(&'a ChildRef, Creatable),
    Update(&'a ChildRef, &'a Owned),
}

/// What becomes of each child.
pub(super) struct Plan<'a> {
    pub(super) steps: Vec<(&'a str, &'a Child, Step<'a>)>,
    pub(super) deletions: Vec<(&'a ChildRef, Deletable<'a>)>,
    /// The references that fill no role, and stay saved.
    pub(super) retained: Vec<ChildRef>,
    /// Why some of those children are neither deleted nor forgotten yet.
    pub(super) postponed: Option<Wait>,
}

/// What to do.
pub(super) enum Decision<'a> {
    Act(Plan<'a>),
    /// Change nothing, since this child may be about to be restored.
    Wait(&'a ChildRef, Wait),
}

impl<'a> Assignment<'a> {
    pub(super) fn new<S>(candidates: &'a [Candidate], desired: &'a Desired<S>) -> Self {
        let fill = |role: &str, child| candidates.iter().rfind(|it| it.reference.role == role && it.fits(child));
        let wanted: Vec<_> = desired.children.iter().map(|(role, it)| (role.as_str(), it, fill(role, it))).collect();
        let assignees = || wanted.iter().filter_map(|(.., assignee)| *assignee);
        let rest =
            candidates.iter().filter(|it| assignees().all(|assignee| assignee.reference.object != it.reference.object));
        let (kept, left_out) = rest.partition(|it| desired.kept.contains(&it.reference.role));
        Self { wanted, kept, left_out }
    }

    /// Whether a child is missing or is to be deleted, so that [`decide`](Self::decide) depends on the claim.
    pub(super) fn depends_on_claim(&self) -> bool {
        self.needed().any(|it| it.owned().is_none()) || !self.left_out.is_empty()
    }

    fn needed(&self) -> impl Iterator<Item = &'a Candidate> {
        self.wanted.iter().filter_map(|(.., assignee)| *assignee).chain(self.kept.iter().copied())
    }

    /// `unproven` are objects that name the XR, but that the XR has no reference to.
    pub(super) fn decide(
        &self,
        unproven: &[ChildRef],
        not_restoring: &Result<NotRestoring, Wait>,
        window: RestoreWindow,
    ) -> Result<Decision<'a>> {
        let not_restoring = || not_restoring.as_ref().map_err(Wait::clone);
        let may_create = |gone| Creatable::prove(gone, not_restoring()?);
        for candidate in self.needed() {
            let wait = match &candidate.state {
                State::Present(_) => None,
                State::Missing(gone) => may_create(gone).err(),
                State::Uninstalled => not_restoring().err(),
            };
            if let Some(wait) = wait {
                return Ok(Decision::Wait(&candidate.reference, wait));
            }
        }
        let mut steps = Vec::new();
        for &(role, child, assignee) in &self.wanted {
            let step = match assignee.map(|it| (&it.reference, &it.state)) {
                Some((reference, State::Present(owned))) => Step::Update(reference, owned),
                Some((reference, State::Missing(gone))) => match may_create(gone) {
                    Ok(creatable) => Step::Create(reference, creatable),
                    Err(wait) => return Ok(Decision::Wait(reference, wait)),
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
            let outcome = match state {
                State::Present(child) => {
                    not_restoring().and_then(|it| Deletable::left_out(child, &present, it, window)).map(Some)
                }
                State::Missing(gone) => may_create(gone).map(|_| None),
                State::Uninstalled => not_restoring().map(|_| None),
            };
            match outcome {
                Ok(None) => continue,
                Ok(Some(deletable)) => plan.deletions.push((reference, deletable)),
                Err(wait) => plan.postponed = Some(wait),
            }
            plan.retained.push(reference.clone());
        }
        Ok(Decision::Act(plan))
    }
}

/// Fails if an unproven object names this role. Labels are not enough to adopt it, and a new child would duplicate it.
fn refuse_duplicate(unproven: &[ChildRef], role: &str, child: &Child) -> Result<()> {
    let Some(ChildRef { object, .. }) = unproven.iter().find(|it| it.role == role && fits(it, child)) else {
        return Ok(());
    };
    bail!(
        "the {object} has this composite resource's labels, but cannot be shown to be its child: make the composite \
         resource its controller, in metadata.ownerReferences, or remove its label {} to get a new one",
        keys::COMPOSITE,
    )
}

/// The child's content, with the keys by which it is found again.
fn content(xr: Owner, role: &str, child: &Child) -> Result<Value> {
    let mut content = merge::stored(&child.content)?;
    let labels = json!({keys::COMPOSED_BY: xr.kind.kind, keys::COMPOSITE: xr.meta.name});
    merge::extend(&mut content, json!({"metadata": {"labels": labels, "annotations": {keys::ROLE: role}}}));
    for label in [keys::CLAIM_NAME, keys::CLAIM_NAMESPACE] {
        if let Some(value) = xr.meta.labels.get(label) {
            content["metadata"]["labels"][label] = json!(value);
        }
    }
    if let Some(name) = &child.external_name {
        content["metadata"]["annotations"][keys::REQUESTED_NAME] = json!(name);
    }
    Ok(content)
}

/// The body that creates the child.
pub(super) fn body(xr: Owner, role: &str, child: &Child) -> Result<Value> {
    let mut body = applied::first(&content(xr, role, child)?);
    // The reference does not block the XR's deletion, which would need more permissions. Our finalizer does that.
    body["metadata"]["ownerReferences"] = json!([xr.controller_ref()]);
    if let Some(name) = &child.external_name {
        body["metadata"]["annotations"][EXTERNAL_NAME] = json!(name);
    }
    Ok(body)
}

/// The patch that makes `current` the wanted `child`, unless it is that already.
pub(super) fn patch(xr: Owner, role: &str, child: &Child, current: &Object) -> Result<Option<Value>> {
    let mut patch = applied::patch(&current.content()?, &content(xr, role, child)?);
    if changes_external_name(&current.meta, child.external_name.as_deref()) {
        let annotation = json!({"metadata": {"annotations": {EXTERNAL_NAME: child.external_name}}});
        merge::extend(patch.get_or_insert(json!({})), annotation);
    }
    Ok(patch)
}

/// A newly requested external name replaces only the one that we last requested. It never replaces a name that the
/// provider has set, or is about to set after a create.
fn changes_external_name(child: &Meta, requested: Option<&str>) -> bool {
    let (last, current) = (child.annotation(keys::REQUESTED_NAME), child.annotation(EXTERNAL_NAME));
    last != requested && current == last && (current.is_some() || child.annotation(CREATE_PENDING).is_none())
}

#[cfg(test)]
mod tests;
