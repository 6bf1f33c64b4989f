//! What changes for an object that was restored from a backup, and so has a new UID and no status.
//!
//! Its connection Secret may come back before it or after it, and its owner references may be stale.

use std::{
    collections::BTreeMap,
    ops::ControlFlow::{Break, Continue},
};

use chrono::TimeDelta;
use serde_json::json;

use super::{
    CLOCK_MARGIN, Edit, ErrorClass, Facts, Phase, Stage, Step, confirm_secret, edit, once, refuse, token::Token, wait,
};
use crate::{Time, wire::keys};

/// How long after an object the rest of its backup may arrive, and the garbage collector may act on its stale owner.
const RESTORE_TIME: TimeDelta = TimeDelta::minutes(5);

/// The annotations that pass from an object that the garbage collector deleted to the next of its name.
const INHERITED: [&str; 9] = [
    keys::EXTERNAL_NAME,
    keys::SERVER,
    keys::SEAL,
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
        self.object.former_uid().is_some() || self.object.meta.creation_timestamp - at > CLOCK_MARGIN
    }

    /// Until when a missing Secret may yet be restored. Making one sooner would keep the real one out.
    pub(super) fn awaits_secret_until(&self) -> Option<Time> {
        let meta = &self.object.meta;
        let is_precious = [keys::TOKEN_PUBLISHED, keys::IRREPLACEABLE].iter().any(|key| meta.annotation(key).is_some());
        let is_missing = is_precious && self.wants_secret() && self.secret.is_none();
        let until = meta.creation_timestamp + RESTORE_TIME;
        (is_missing && self.began < until && self.is_restored()).then_some(until)
    }

    /// The request for a new token that was answered last. One that came with a backup was answered before it.
    pub(super) fn handled_rotation(&self) -> Option<&str> {
        let status = &self.object.status;
        let restored = self.rotation_request().filter(|_| status.observed_generation.is_none() && self.is_restored());
        status.last_handled_rotate_at.as_deref().or(restored)
    }

    /// The value of [`keys::OBJECT_UID`] that says that the object is not a restored one.
    pub(super) fn own_uids(&self) -> String {
        self.uids(&self.object.meta.uid)
    }

    /// The value that [`keys::OBJECT_UID`] should have. It names the earlier object for as long as that matters.
    pub(super) fn uid_annotation(&self, now: Time) -> Option<String> {
        let meta = &self.object.meta;
        let Some(former) = self.object.former_uid() else {
            return self.awaits_secret_until().is_none().then(|| self.own_uids());
        };
        let lacks_token = matches!(self.token(now), Token::Unpublished);
        if self.began < meta.creation_timestamp + RESTORE_TIME
            && (lacks_token || self.has_owner_from_backup() || self.awaits_secret_until().is_some())
        {
            return meta.annotation(keys::OBJECT_UID).map(Into::into);
        }
        Some(if lacks_token { self.uids(former) } else { self.own_uids() })
    }

    fn uids(&self, uid: &str) -> String {
        self.object.meta.controller().map_or_else(|| uid.into(), |controller| format!("{uid} {}", controller.uid))
    }

    fn is_restored(&self) -> bool {
        match self.object.meta.annotation(keys::OBJECT_UID) {
            Some(_) => self.object.former_uid().is_some(),
            None => self.object.dated(keys::TOKEN_PUBLISHED).is_some_and(|(at, _)| self.predates_object(at)),
        }
    }

    /// Whether its controller reference came with the backup, and so may name an owner that no longer exists.
    fn has_owner_from_backup(&self) -> bool {
        let meta = &self.object.meta;
        let Some(controller) = meta.controller() else { return false };
        let is_unchanged = |uids: &str| uids.split(' ').nth(1) == Some(&controller.uid);
        self.is_restored() && meta.annotation(keys::OBJECT_UID).is_none_or(is_unchanged)
    }
}

/// The garbage collector deletes a restored object whose owner reference is stale, and the restored owner then makes
/// another of the same name. Nobody asked for the external resource to go, so it is left for that one.
pub(super) fn outlast_collection(facts: &Facts) -> Phase {
    let meta = &facts.object.meta;
    let is_soon = meta.deletion_timestamp.is_some_and(|at| at < meta.creation_timestamp + RESTORE_TIME);
    if !(is_soon && facts.has_owner_from_backup() && facts.object.asked_name().is_some()) {
        return Continue(());
    }
    confirm_secret(facts)?;
    if facts.awaits_secret_until().is_some() {
        return wait("waiting for the connection Secret to be restored");
    }
    let annotations: BTreeMap<_, _> = INHERITED.iter().filter_map(|key| Some((key, meta.annotation(key)?))).collect();
    once(facts, Step::HandOver(json!(annotations).to_string()))?;
    Break(Step::Release { keep_secret: true })
}

/// Takes up what [`outlast_collection`] left. Like all annotations, these are claims that must still be checked.
pub(super) fn inherit(facts: &Facts) -> Phase {
    let secret = facts.secret.as_ref().filter(|_| !facts.object.is_held());
    let Some(left) = secret.and_then(|secret| secret.inheritance.as_deref()) else { return Continue(()) };
    let Ok(mut left) = serde_json::from_str::<BTreeMap<String, String>>(left) else {
        let why = format!("the annotation {} on the connection Secret is not valid: remove it", keys::LEFT_FOR);
        return refuse(Stage::Initialize, ErrorClass::Rejected, why);
    };
    // The owner may name another, and then this is no successor.
    if facts.object.asked_name().is_some_and(|asked| left.get(keys::EXTERNAL_NAME).is_none_or(|name| name != asked)) {
        return Continue(());
    }
    edit(facts, INHERITED.iter().fold(Edit::holding(), |edit, key| edit.set(key, left.remove(*key))))
}
