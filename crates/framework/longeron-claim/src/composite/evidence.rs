//! What must be known before a child is adopted, created again or deleted.
//!
//! Each such action takes one of these types, and only the checks here make one.

use std::{collections::BTreeMap, sync::Arc};

use kube::core::ApiResource;
use longeron_core::wire::{
    OwnerRef,
    keys::{OBJECT_UID, TOKEN_PUBLISHED},
};
use longeron_kube::internal::{
    children::Owner,
    cluster::{Gone, Live, Object},
};

use crate::{
    keys,
    reference::ChildRef,
    restore::{RestoreWindow, Wait},
};

/// Whether the labels of `child` name the XR, and no other object controls it. That alone does not make it a child.
pub(super) fn is_labelled_for(xr: Owner, child: &Object) -> bool {
    child.meta.labels.get(keys::COMPOSED_BY) == Some(&xr.kind.kind)
        && child.meta.labels.get(keys::COMPOSITE) == Some(&xr.meta.name)
        && xr.other_controller(&child.meta).is_none()
}

/// A child of the XR, which the XR may therefore change or delete.
#[derive(Clone)]
pub(super) struct Owned(Arc<Object>);

impl Owned {
    /// The child's controller has the XR's UID.
    pub(super) fn by_uid(owner: Owner, child: &Arc<Object>) -> Option<Self> {
        owner.controls(&child.meta).then(|| Self(child.clone()))
    }

    /// Also accepts a restored child: the XR has saved a reference to it, and it names the XR, the claim and the role.
    pub(super) fn by_reference(owner: Owner, saved: &ChildRef, child: &Arc<Object>) -> Option<Self> {
        let agrees = |label| child.meta.labels.get(label) == owner.meta.labels.get(label);
        let is_restored = is_labelled_for(owner, child)
            && saved.object.key() == child.key()
            && child.meta.annotation(keys::ROLE) == Some(&saved.role)
            && [keys::CLAIM_NAMESPACE, keys::CLAIM_NAME].into_iter().all(agrees);
        is_restored.then(|| Self(child.clone())).or_else(|| Self::by_uid(owner, child))
    }

    pub(super) fn object(&self) -> &Arc<Object> {
        &self.0
    }

    /// The owner references that a restored child needs next, if any.
    ///
    /// The garbage collector may already have sent its delete for a child with a stale controller, and a provider spares
    /// the external resource only while that controller is still shown. So the XR is first added as a second owner. The
    /// collector then removes the stale reference instead of the child, and only after that does the XR take control.
    pub(super) fn next_owners(&self, owner: Owner) -> Option<Vec<OwnerRef>> {
        let meta = &self.0.meta;
        if meta.controller().is_none() {
            return self.final_owners(owner);
        }
        let is_owner = meta.owner_references.iter().any(|it| it.uid == owner.meta.uid);
        (!is_owner).then(|| meta.owner_references.iter().cloned().chain([owner.reference()]).collect())
    }

    /// The owner references with the XR as the controller, unless it is that already.
    pub(super) fn final_owners(&self, owner: Owner) -> Option<Vec<OwnerRef>> {
        let meta = &self.0.meta;
        (!owner.controls(meta)).then(|| [owner.other_owners(meta), vec![owner.controller_ref()]].concat())
    }

    /// The annotations to change so that the child's deletion is not taken for the garbage collector's.
    ///
    /// A provider spares the external resource of a restored child that still has the owner from its backup. It cannot
    /// tell that the XR outlived the loss of the namespace, so that this owner is not stale.
    pub(super) fn owner_confirmation(&self, xr: Owner, stage: Stage) -> BTreeMap<String, Option<String>> {
        let (meta, owner) = (&self.0.meta, xr.meta.uid.as_str());
        let former_uid = |key| {
            let (uid, owners) = meta.annotation(key)?.split_once(' ')?;
            (uid != meta.uid && owners.split(' ').any(|it| it == owner)).then_some(uid)
        };
        let own = || format!("{} {owner}", meta.uid);
        // Earlier versions wrote no UID, and a provider then tells a restore by the date of the token.
        let lacks_uid = meta.annotation(OBJECT_UID).is_none() && meta.annotation(TOKEN_PUBLISHED).is_some();
        let uids = match stage {
            Stage::Recovering => None,
            Stage::Recovered => former_uid(OBJECT_UID).map(|_| own()),
            // Its provider may still need the former UID to recognise the connection Secret.
            Stage::Deleting => former_uid(OBJECT_UID).map(Into::into).or_else(|| lacks_uid.then(own)),
        };
        let changes = [
            uids.map(|it| (OBJECT_UID.into(), Some(it))),
            former_uid(keys::CONTROLLED_AS).map(|_| (keys::CONTROLLED_AS.into(), None)),
        ];
        changes.into_iter().flatten().filter(|_| xr.controls(meta)).collect()
    }
}

/// The state of a child that may have been restored.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// Its provider may still be waiting for its connection Secret.
    Recovering,
    /// The child is `Synced`, and has any connection Secret back.
    Recovered,
    /// The child is about to be deleted.
    Deleting,
}

/// What a live read showed of the XR's claim.
pub(super) enum ClaimState {
    /// The XR has no claim, or its controller has no way to read it.
    Unknown,
    Read(ApiResource, Live<Box<Object>>),
}

/// Neither the XR nor its claim was restored less than a window ago.
pub(super) struct NotRestoring {
    /// Set if the claim is gone, as it is when its namespace has been lost and not yet restored.
    missing_claim: Option<Wait>,
}

impl NotRestoring {
    pub(super) fn prove(owner: Owner, claim: &ClaimState, window: RestoreWindow) -> Result<Self, Wait> {
        window.check(&owner.kind.kind, owner.meta, keys::COMPOSITE_FINALIZER)?;
        let missing_claim = match claim {
            ClaimState::Unknown => None,
            ClaimState::Read(kind, Live::Found(claim)) => {
                window.check(&kind.kind, &claim.meta, keys::CLAIM_FINALIZER).map(|()| None)?
            }
            ClaimState::Read(kind, Live::Gone(claim)) => {
                let (kind, key) = (&kind.kind, claim.key());
                let message = format!(
                    "the {kind} {key} is gone, so its namespace may be about to be restored: restore or create the \
                     claim, or remove the missing object from spec.resourceRefs to get a new one"
                );
                Some(Wait { message, duration: window.length })
            }
        };
        Ok(Self { missing_claim })
    }
}

/// A saved name that no child has, and that no restore is about to bring back.
pub(super) struct Creatable(());

impl Creatable {
    pub(super) fn prove(_child: &Gone, not_restoring: &NotRestoring) -> Result<Self, Wait> {
        not_restoring.missing_claim.clone().map_or(Ok(Self(())), Err)
    }
}

/// A child that is to be deleted.
pub(super) struct Deletable<'a>(&'a Owned);

impl<'a> Deletable<'a> {
    /// The composite left the child out. If the claim is gone and one of `siblings` is new, the deletion waits: a restore
    /// drops their status, which may be why the child was left out.
    pub(super) fn left_out(
        child: &'a Owned,
        siblings: &[&Owned],
        not_restoring: &NotRestoring,
        window: RestoreWindow,
    ) -> Result<Self, Wait> {
        let youngest = siblings.iter().filter_map(|it| window.left_for(&it.0.meta)).max();
        match not_restoring.missing_claim.clone().zip(youngest) {
            Some((wait, duration)) => Err(Wait { duration, ..wait }),
            None => Ok(Self(child)),
        }
    }

    /// The XR is being deleted, and not with `--cascade=orphan`.
    pub(super) fn with_owner(child: &'a Owned, owner: Owner) -> Option<Self> {
        (owner.meta.is_deleting() && !owner.meta.has_finalizer(keys::ORPHAN_FINALIZER)).then_some(Self(child))
    }

    pub(super) fn child(&self) -> &'a Owned {
        self.0
    }
}
