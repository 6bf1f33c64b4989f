//! What must be known before a child is adopted, created again or deleted.
//!
//! Each such action takes one of these types, and only the checks here make one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::core::ApiResource;
use longeron_core::wire::{
    Meta, OwnerRef,
    keys::{OBJECT_UID, TOKEN_PUBLISHED},
};
use longeron_kube::internal::cluster::{Gone, Live, Object};

use crate::{
    keys,
    reference::{ChildRef, controller, controls, is_predecessor},
    restore::{Restoring, Window},
};

/// An XR, as its children name it.
#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    pub(super) kind: &'a ApiResource,
    pub(super) meta: &'a Meta,
}

impl Parent<'_> {
    /// Whether the labels of `child` name this XR, and no other object controls it. That alone does not make it ours.
    pub(super) fn is_named_by(self, child: &Object) -> bool {
        let Meta { labels, .. } = &child.meta;
        labels.get(keys::COMPOSED_BY) == Some(&self.kind.kind)
            && labels.get(keys::COMPOSITE) == Some(&self.meta.name)
            && child.meta.controller().is_none_or(|it| is_predecessor(it, self.kind, self.meta))
    }
}

/// A child of the XR, which the XR may therefore change or delete.
#[derive(Clone)]
pub(super) struct Owned(Arc<Object>);

impl Owned {
    /// The child's controller has the XR's UID.
    pub(super) fn by_uid(parent: Parent, child: &Arc<Object>) -> Option<Self> {
        controls(parent.meta, child).then(|| Self(child.clone()))
    }

    /// Or, after a restore, the XR has saved a reference to the child, and the child names the XR, its claim and the role.
    pub(super) fn by_reference(parent: Parent, saved: &ChildRef, child: &Arc<Object>) -> Option<Self> {
        let agrees = |label| child.meta.labels.get(label) == parent.meta.labels.get(label);
        let is_restored = parent.is_named_by(child)
            && saved.object.key() == child.key()
            && child.meta.annotation(keys::ROLE) == Some(&saved.role)
            && [keys::CLAIM_NAMESPACE, keys::CLAIM_NAME].into_iter().all(agrees);
        is_restored.then(|| Self(child.clone())).or_else(|| Self::by_uid(parent, child))
    }

    pub(super) fn object(&self) -> &Arc<Object> {
        &self.0
    }

    /// The owner references that a restored child needs next, if any.
    ///
    /// The garbage collector may already have sent its delete for a child with a stale controller, and a provider spares
    /// the external resource only while that controller is still shown. So the XR is first added as a second owner. The
    /// collector then removes the stale reference instead of the child, and only after that does the XR take control.
    pub(super) fn next_owners(&self, parent: Parent) -> Option<Vec<OwnerRef>> {
        let meta = &self.0.meta;
        if meta.controller().is_none() {
            return self.final_owners(parent);
        }
        let is_owner = meta.owner_references.iter().any(|it| it.uid == parent.meta.uid);
        let second = OwnerRef { controller: None, ..controller(parent.kind, parent.meta) };
        (!is_owner).then(|| meta.owner_references.iter().cloned().chain([second]).collect())
    }

    /// The owner references with the XR as the controller, unless it is that already.
    pub(super) fn final_owners(&self, parent: Parent) -> Option<Vec<OwnerRef>> {
        let is_other = |it: &&OwnerRef| it.uid != parent.meta.uid && !is_predecessor(it, parent.kind, parent.meta);
        let others = self.0.meta.owner_references.iter().filter(is_other).cloned();
        (!controls(parent.meta, &self.0)).then(|| others.chain([controller(parent.kind, parent.meta)]).collect())
    }

    /// The annotations to change so that the child's deletion is not taken for the garbage collector's.
    ///
    /// A provider spares the external resource of a restored child that still has the owner from its backup. It cannot
    /// tell that the XR outlived the loss of the namespace, so that this owner is not stale.
    pub(super) fn owner_confirmation(&self, parent: Parent, stage: Stage) -> BTreeMap<&'static str, Option<String>> {
        let (meta, owner) = (&self.0.meta, parent.meta.uid.as_str());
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
            Stage::Unwanted => former_uid(OBJECT_UID).map(Into::into).or_else(|| lacks_uid.then(own)),
        };
        let changes = [
            uids.map(|it| (OBJECT_UID, Some(it))),
            former_uid(keys::CONTROLLED_AS).map(|_| (keys::CONTROLLED_AS, None)),
        ];
        changes.into_iter().flatten().filter(|_| controls(parent.meta, &self.0)).collect()
    }
}

/// How far a child that may have been restored has come.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// Its provider may still be waiting for its connection Secret.
    Recovering,
    /// It is `Synced`, and has any connection Secret back.
    Recovered,
    /// It is about to be deleted.
    Unwanted,
}

/// What a live read showed of the XR's claim.
pub(super) enum ClaimState {
    /// The XR has none, or its controller has no way to read it.
    Unknown,
    Read(ApiResource, Live<Box<Object>>),
}

/// Why what the cluster holds may be only part of a backup.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Doubt {
    pub(super) message: String,
    /// When to look again.
    pub(super) wait: Duration,
}

impl From<Restoring> for Doubt {
    fn from(Restoring { left, message }: Restoring) -> Self {
        Self { message, wait: left }
    }
}

/// Neither the XR nor its claim was restored less than a window ago.
pub(super) struct Settled {
    /// Set if the claim is gone, as it is when its namespace has been lost and not yet restored.
    missing_claim: Option<Doubt>,
}

impl Settled {
    pub(super) fn prove(parent: Parent, claim: &ClaimState, window: Window) -> Result<Self, Doubt> {
        if let Some(restoring) = window.restoring(&parent.kind.kind, parent.meta, keys::COMPOSITE_FINALIZER) {
            return Err(restoring.into());
        }
        let missing_claim = match claim {
            ClaimState::Unknown => None,
            ClaimState::Read(kind, Live::Found(claim)) => {
                match window.restoring(&kind.kind, &claim.meta, keys::CLAIM_FINALIZER) {
                    Some(restoring) => return Err(restoring.into()),
                    None => None,
                }
            }
            ClaimState::Read(kind, Live::Gone(claim)) => {
                let (kind, key) = (&kind.kind, claim.key());
                let message = format!(
                    "the {kind} {key} is gone, so its namespace may be about to be restored: restore or create the \
                     claim, or remove the missing object from spec.resourceRefs to get a new one"
                );
                Some(Doubt { message, wait: window.length })
            }
        };
        Ok(Self { missing_claim })
    }
}

/// A saved name that no child has, and that no restore is about to bring back.
pub(super) struct Vacant(());

impl Vacant {
    pub(super) fn prove(_child: &Gone, settled: &Settled) -> Result<Self, Doubt> {
        settled.missing_claim.clone().map_or(Ok(Self(())), Err)
    }
}

/// A child that is to be deleted.
pub(super) struct Unwanted<'a>(&'a Owned);

impl<'a> Unwanted<'a> {
    /// The composite left it out, and not for want of the status that a restore takes from its `siblings`.
    pub(super) fn left_out(
        child: &'a Owned,
        siblings: &[&Owned],
        settled: &Settled,
        window: Window,
    ) -> Result<Self, Doubt> {
        let youngest = siblings.iter().filter_map(|it| window.left_for(&it.0.meta)).max();
        match settled.missing_claim.clone().zip(youngest) {
            Some((doubt, wait)) => Err(Doubt { wait, ..doubt }),
            None => Ok(Self(child)),
        }
    }

    /// The XR is being deleted, and not with `--cascade=orphan`.
    pub(super) fn with_parent(child: &'a Owned, parent: Parent) -> Option<Self> {
        (parent.meta.is_deleting() && !parent.meta.has_finalizer(keys::ORPHAN_FINALIZER)).then_some(Self(child))
    }

    pub(super) fn child(&self) -> &'a Owned {
        self.0
    }
}
