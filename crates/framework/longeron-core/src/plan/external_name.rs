//! Decides which external name an object uses, and whether it may manage the resource of that name.

use std::ops::ControlFlow::{Break, Continue};

use super::{
    facts::Facts,
    observation::{Observation, Present},
    phase::{Phase, patch_metadata, refuse, set_record},
    problem::Stage,
    step::{MetadataPatch, Step},
};
use crate::{
    ErrorClass,
    wire::{Record, Seal, SealKind, keys, seconds},
};

impl Facts {
    /// The external name that this reconcile works on.
    ///
    /// If the annotation names another resource than status does, the object keeps the recorded one until the new one
    /// passes the import checks. So a mistyped or forged annotation neither abandons a resource nor reaches someone
    /// else's.
    pub fn name(&self) -> Option<&str> {
        let (asked, recorded) = (self.object.external_name(), self.record.name.as_deref());
        match (asked, recorded) {
            (Some(asked), Some(recorded)) if asked != recorded && !self.may_switch(recorded, asked) => Some(recorded),
            _ => asked.or(recorded),
        }
    }

    fn may_switch(&self, from: &str, to: &str) -> bool {
        let replaced = self.has_created(to) && self.is_gone(from);
        replaced || (!self.object.meta.is_deleting() && self.refusal_reason(to).is_none())
    }

    /// Why the object cannot manage `name`. `None` if it can, or if `name` has not been observed.
    pub(super) fn refusal_reason(&self, name: &str) -> Option<String> {
        match self.observations.get(name)? {
            Observation::Absent => Some(format!("{name} does not exist")),
            Observation::Reused => Some(format!("the {name} that this object managed is gone, and another has its ID")),
            Observation::Lagging(_) => Some(format!("{name} is not visible yet")),
            Observation::Hidden(why) | Observation::Unreadable(why) => Some(why.clone()),
            Observation::Present(present) => self.refusal_reason_for(name, present),
        }
    }

    pub(super) fn refusal_reason_for(&self, name: &str, present: &Present) -> Option<String> {
        self.objection(name, present).or_else(|| self.unconfirmed_intent(name))
    }

    /// The import check that `present` fails.
    pub(super) fn objection(&self, name: &str, present: &Present) -> Option<String> {
        if self.is_seen_replaced(name, present) {
            return Some(format!("{name} has been replaced by a successor"));
        }
        if self.shows_our_create(name, present) {
            return None;
        }
        if let Some(why) = self.import_refusal(name, present) {
            return Some(why);
        }
        if self.is_other_resource(name, present) {
            return Some(format!(
                "the {name} that this object managed is gone, and someone else took the name. To import theirs, delete \
                 this object, which leaves it alone, and create another"
            ));
        }
        if let Some(why) =
            present.misplaced.as_ref().filter(|_| !self.has_verified(name) || self.lacks_identity(name, present))
        {
            return Some(why.clone());
        }
        if let Some(other_owner) = self.other_owner(name, Some(present)) {
            return Some(format!("{name} is already managed by {other_owner}"));
        }
        if !self.has_verified(name) && self.awaits_manager() {
            return Some(format!("another object managed {name} when this one was backed up, and may yet be restored"));
        }
        let is_reserved =
            self.object.annotated_seal().is_some_and(|it| it.kind == SealKind::Reserved && it.name == name);
        (is_reserved && !self.has_verified(name)).then(|| {
            format!(
                "{name} exists, but someone else took the name while this object was trying to create it. Use another \
                 name or, to import it, remove the annotation {}",
                keys::SEAL
            )
        })
    }

    /// Whether the external resource that was known as `name` is surely gone.
    pub fn is_gone(&self, name: &str) -> bool {
        matches!(self.observations.get(name), Some(Observation::Absent | Observation::Reused))
    }

    /// True if the object has no external name, or if the resource of that name is known to be gone.
    pub fn is_absent(&self) -> bool {
        self.name().is_none_or(|name| self.is_gone(name))
    }

    /// Whether the user gave the external name `name`, as opposed to the provider or the server.
    pub fn is_named_by_user(&self, name: &str) -> bool {
        let (meta, is_recorded) = (&self.object.meta, self.has_verified(name));
        if meta.annotation(keys::NAMED_BY_USER) == Some(name) || (is_recorded && self.record.named_by_user) {
            return true;
        }
        let is_reserved =
            self.object.annotated_seal().is_some_and(|it| it.kind == SealKind::Reserved && it.name == name);
        let is_ours = self.has_created(name) || is_reserved || name.contains(meta.uid.as_str());
        (self.object.external_name() == Some(name) || is_recorded) && !is_ours
    }

    /// The server that the external resource is on.
    pub fn recorded_server(&self) -> Option<&str> {
        self.record.server.as_deref().or(self.object.meta.annotation(keys::SERVER))
    }

    /// Whether an external resource may exist because of this object.
    pub(super) fn may_have_resource(&self) -> bool {
        let is_creating = self.object.pending_create().is_some() || !self.record.unsettled.is_empty();
        self.name().is_some() || is_creating || self.was_managed_without_name()
    }
}

/// Puts back the finalizer and the annotations that `kubectl replace` drops. This needs no connection, so it works
/// while the external system is down.
pub(super) fn restore_metadata(facts: &Facts) -> Phase {
    let (object, record) = (&facts.object, &facts.record);
    if object.meta.is_deleting() || (record.name.is_none() && record.unsettled.iter().all(|it| it.presumed)) {
        return Continue(());
    }
    let mut change = MetadataPatch::add_finalizer();
    if object.external_name().is_none() {
        change = change.set(keys::EXTERNAL_NAME, record.name.as_ref().map(String::from));
    }
    let seal = record.seal.as_deref().filter(|_| !object.has_finalizer()).and_then(Seal::parse);
    if let Some(reservation) = seal.filter(|seal| seal.kind == SealKind::Reserved) {
        let name = object.external_name().unwrap_or(&reservation.name).to_owned();
        change = change.set(keys::EXTERNAL_NAME, name).set(keys::SEAL, reservation.to_string());
    }
    // A person who has checked a pending create removes only its annotation. `kubectl replace` removes the finalizer
    // too.
    if let Some(last) = record.unsettled.iter().rfind(|it| !it.presumed)
        && !object.has_finalizer()
        && object.meta.time(keys::CREATE_PENDING).is_none()
    {
        change = change.set(keys::CREATE_PENDING, seconds(last.attempt));
    }
    patch_metadata(facts, change)
}

/// Refuses a provider config that now points at another server, where the same ID is another resource, unless the user
/// has confirmed the change.
pub(super) fn check_server(facts: &Facts) -> Phase {
    let (meta, server) = (&facts.object.meta, facts.server.as_str());
    let known = facts.recorded_server();
    let confirmed = meta.annotation(keys::CONFIRM_SERVER).is_some_and(|url| url.trim_end_matches('/') == server);
    match known {
        Some(known) if known != server && facts.may_have_resource() && !confirmed => refuse(
            Stage::Connect,
            ErrorClass::Invalid,
            format!(
                "the external resource is on {known}, but the provider config now points at {server}: point it back, \
                 or, if that is the same server at a new address, set the annotation {} to {server}",
                keys::CONFIRM_SERVER
            ),
        ),
        // The name must pass the import checks again before anything is done to it.
        Some(known) if known != server => {
            set_record(facts, Record { server: Some(server.into()), ..facts.record.renamed(None) })
        }
        _ => Continue(()),
    }
}

pub(super) fn observe(facts: &Facts) -> Phase {
    let Some(name) = facts.name() else { return find_name(facts) };
    if !facts.observations.contains_key(name) {
        return Break(Step::Observe(name.into()));
    }
    let Some(present) = facts.present().filter(|present| facts.refusal_reason_for(name, present).is_none()) else {
        return Continue(());
    };
    set_record(facts, verified(facts, name, present))?;
    match present.renamed_to.as_deref().filter(|new| *new != name && facts.allowed().manages()) {
        Some(new) if !facts.object.meta.is_deleting() && !facts.observations.contains_key(new) => {
            rename(facts, name, new)
        }
        _ => Continue(()),
    }
}

/// Records a new external name. Status is written only at the end of the reconcile, so until then an annotation says
/// which name `status.atProvider` describes.
fn rename(facts: &Facts, old: &str, new: &str) -> Phase {
    let stored = facts.object.status.external.name.as_deref().unwrap_or(old);
    let change = MetadataPatch::default().set(keys::EXTERNAL_NAME, new.to_owned()).set(keys::CREATED, new.to_owned());
    patch_metadata(facts, change.set(keys::RENAMED_FROM, stored.to_owned()))
}

/// Looks for the external resource of an object that has no external name. A chosen name is stored only once it is
/// known to be free or the object's own, because a stored name asks for an import.
fn find_name(facts: &Facts) -> Phase {
    // The object's own Secret is the last trace if both annotations and status were lost.
    if let Some(token_info) =
        facts.own_token_info().filter(|_| !facts.object.has_finalizer() && facts.object.pending_create().is_none())
    {
        return patch_metadata(facts, facts.created_annotations(&token_info.name, token_info.issued_at));
    }
    let Some(name) = facts.spec_info.chosen_name.as_deref() else { return Continue(()) };
    match facts.observations.get(name) {
        None => Break(Step::Observe(name.into())),
        Some(Observation::Present(present)) if facts.shows_our_create(name, present) => {
            patch_metadata(facts, MetadataPatch::default().set(keys::EXTERNAL_NAME, name.to_owned()))
        }
        Some(_) => Continue(()),
    }
}

fn verified(facts: &Facts, name: &str, present: &Present) -> Record {
    let mut record = match facts.has_verified(name) {
        // An observe-only object records no name. So it does not block the resource's manager, and must pass the import
        // checks if its policies change.
        _ if !facts.allowed().manages() => facts.record.renamed(None),
        true => facts.record.clone(),
        false => facts.record.succeeded_by(name),
    };
    if record.name.is_some() {
        record.seal = record.seal.or_else(|| match facts.has_verified(name) || facts.shows_our_create(name, present) {
            true => facts.new_seal(SealKind::Managed, name, facts.began),
            false => facts.new_import_seal(name),
        });
        if let Some(seen) = present.identity.as_ref().filter(|_| !facts.may_be_predecessor(name, present)) {
            record.identity = Some(record.identity.unwrap_or_default().updated(seen));
        }
    }
    let marked = present.marker.as_ref().filter(|marker| facts.is_our_marker(marker)).map(|marker| marker.attempt);
    let claimed = facts.object.meta.time(keys::CREATE_SUCCEEDED).filter(|_| facts.has_created(name));
    record.created_at = record.created_at.or(marked.max(claimed)).filter(|_| record.name.is_some());
    record.server = Some(facts.server.clone()).filter(|server| !server.is_empty());
    (record.unseen, record.deleted_at) = (false, None);
    record
}
