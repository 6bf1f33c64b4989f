//! Handles an object that was restored from a backup, and so has a new UID and no status.
//!
//! Its connection Secret may come back before it or after it, and its owner references may be stale.

use std::ops::ControlFlow::{Break, Continue};

use chrono::TimeDelta;

use super::{
    facts::{Facts, Predecessor},
    observation::Observation,
    phase::{Phase, once, patch_metadata, read_secret_live, refuse, wait},
    problem::Stage,
    step::{MetadataPatch, Step},
    token::Token,
};
use crate::{
    ErrorClass, Time,
    wire::{Handover, keys},
};

/// How long after an object the rest of its backup may arrive, and the garbage collector may act on its stale owner.
const RESTORE_TIME: TimeDelta = TimeDelta::minutes(5);

/// The annotations that pass from an object that the garbage collector deleted to the one that replaces it.
const INHERITED: [&str; 13] = [
    keys::NAMED_BY_USER,
    keys::OPERATION,
    keys::REPLACED,
    keys::EXTERNAL_NAME,
    keys::SERVER,
    keys::SEAL,
    keys::SEALED_FOR,
    keys::CREATED,
    keys::CREATE_SUCCEEDED,
    keys::IMPORTED,
    keys::TOKEN_PUBLISHED,
    keys::IRREPLACEABLE,
    keys::OBJECT_UID,
];

impl Facts {
    /// Whether an annotation with this date must have been written on an earlier object.
    pub(super) fn predates_object(&self, at: Time) -> bool {
        self.object.former_uid().is_some() || self.object.is_created_after(at)
    }

    /// Until when to wait for a missing Secret to be restored. A restore skips Secrets that exist, so making one sooner
    /// would lose the real one.
    pub(super) fn awaits_secret_until(&self) -> Option<Time> {
        let meta = &self.object.meta;
        let is_irreplaceable =
            [keys::TOKEN_PUBLISHED, keys::IRREPLACEABLE].iter().any(|key| meta.annotation(key).is_some());
        let is_missing = is_irreplaceable && self.wants_secret() && self.secret.is_none();
        let until = meta.creation_timestamp + RESTORE_TIME;
        (is_missing && self.began < until && self.object.is_restored()).then_some(until)
    }

    /// The last rotation request that was handled. A request that came with a backup counts as handled.
    pub(super) fn handled_rotation(&self) -> Option<&str> {
        let status = &self.object.status;
        // The CRD's default is -1.
        let is_new = status.observed_generation.is_none_or(|generation| generation < 0);
        let restored = self.rotation_request().filter(|_| is_new && self.object.is_restored());
        status.last_handled_rotate_at.as_deref().or(restored)
    }

    /// The value of [`keys::OBJECT_UID`] that says that the object is not a restored one.
    pub(super) fn own_uids(&self) -> String {
        self.uids(&self.object.meta.uid)
    }

    /// The value that [`keys::OBJECT_UID`] should have. It keeps the earlier object's UID while the restore may be
    /// incomplete, and while no token is published.
    pub(super) fn uid_annotation(&self, now: Time) -> Option<String> {
        let meta = &self.object.meta;
        let Some(former) = self.object.former_uid() else {
            return self.awaits_secret_until().is_none().then(|| self.own_uids());
        };
        let lacks_token = matches!(self.token(now), Token::Imported);
        if self.began < meta.creation_timestamp + RESTORE_TIME
            && (lacks_token || self.object.has_owners_from_backup() || self.awaits_secret_until().is_some())
        {
            return meta.annotation(keys::OBJECT_UID).map(Into::into);
        }
        Some(if lacks_token { self.uids(former) } else { self.own_uids() })
    }

    fn uids(&self, uid: &str) -> String {
        self.object.meta.owner_references.iter().fold(uid.into(), |uids, owner| format!("{uids} {}", owner.uid))
    }

    /// Whether another object managed the external resource at the time of the backup, and may yet be restored.
    pub(super) fn awaits_manager(&self) -> bool {
        let meta = &self.object.meta;
        let was_refused = meta.annotation(keys::REFUSED).is_some_and(|uid| uid != meta.uid);
        was_refused && self.allowed().manages() && self.began < meta.creation_timestamp + RESTORE_TIME
    }

    /// The value that [`keys::REFUSED`] should have. It keeps a refusal through a restore, which drops status.
    pub(super) fn refusal_annotation(&self) -> Option<String> {
        let (meta, asked) = (&self.object.meta, self.object.external_name().filter(|asked| !self.has_verified(asked))?);
        match self.observations.get(asked) {
            Some(Observation::Present(present)) if self.other_owner(asked, Some(present)).is_some() => {
                Some(meta.uid.to_string())
            }
            _ => meta.annotation(keys::REFUSED).filter(|_| self.awaits_manager()).map(Into::into),
        }
    }
}

/// Leaves the external resource for a replacement object. The garbage collector deletes a restored object whose owner
/// references are stale, and the restored owner then makes another. No user asked for that deletion.
pub(super) fn hand_over(facts: &Facts) -> Phase {
    let (object, meta) = (&facts.object, &facts.object.meta);
    let is_soon = meta.deletion_timestamp.is_some_and(|at| at < meta.creation_timestamp + RESTORE_TIME);
    if !(is_soon && object.has_owners_from_backup() && object.external_name().is_some()) {
        return Continue(());
    }
    read_secret_live(facts)?;
    if facts.awaits_secret_until().is_some() {
        return wait("waiting for the connection Secret to be restored");
    }
    let inherited = INHERITED.iter().filter_map(|key| Some(((*key).into(), meta.annotation(key)?.into())));
    let names = format!("{} {}", meta.name, meta.annotation(keys::SEALED_FOR).unwrap_or_default());
    let annotations = inherited.chain([(keys::SEALED_FOR.into(), names.trim_end().into())]).collect();
    let secret = object.spec.write_connection_secret_to_ref.clone().filter(|_| facts.foreign_secret().is_none());
    once(facts, Step::HandOver(Handover { annotations, connection_secret: secret }))?;
    Break(Step::Finalize { keep_secret: true })
}

/// Takes over what [`hand_over`] left. The copied annotations must still pass the import checks.
pub(super) fn take_over(facts: &Facts) -> Phase {
    let (object, is_new) = (&facts.object, !facts.may_have_resource());
    match &facts.predecessor {
        _ if object.meta.is_deleting() => Continue(()),
        Some(Predecessor::Restored { at, is_deleting })
            if is_new && (*is_deleting || facts.began < *at + RESTORE_TIME) =>
        {
            wait("waiting for the garbage collector to delete the restored object that this one replaces")
        }
        Some(Predecessor::Unreadable(why)) if is_new => refuse(Stage::Initialize, ErrorClass::Rejected, why),
        // An object that already has another external resource takes nothing over.
        Some(Predecessor::Gone(left)) if is_new || object.external_name() == left.external_name() => {
            if !object.has_finalizer() {
                let copy =
                    |patch: MetadataPatch, key: &&'static str| patch.set(key, left.annotations.get(*key).cloned());
                patch_metadata(facts, INHERITED.iter().fold(MetadataPatch::add_finalizer(), copy))?;
            }
            once(facts, Step::TakeOver(left.clone()))
        }
        _ => Continue(()),
    }
}
