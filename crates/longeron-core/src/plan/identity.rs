//! Which external resource an object stands for, and whether it has the right to it.

use std::ops::ControlFlow::{Break, Continue};

use super::{Edit, ErrorClass, Facts, Phase, Present, Sighting, Stage, Step, edit, refuse, remember};
use crate::wire::{Record, keys, seconds};

impl Facts {
    /// The external name in play.
    ///
    /// The annotation may point at something new, but until that proves to be a valid import, the object stays with
    /// what it has. So a mistyped or forged annotation neither abandons a resource nor reaches someone else's.
    pub fn name(&self) -> Option<&str> {
        let (asked, recorded) = (self.object.asked_name(), self.record.name.as_deref());
        match (asked, recorded) {
            (Some(asked), Some(recorded)) if asked != recorded && !self.may_switch(recorded, asked) => Some(recorded),
            _ => asked.or(recorded),
        }
    }

    fn may_switch(&self, from: &str, to: &str) -> bool {
        let replaced = self.has_created(to) && matches!(self.sightings.get(from), Some(Sighting::Absent));
        replaced || (!self.object.meta.is_deleting() && self.objection_to(to).is_none())
    }

    /// Why `name`, which was observed, cannot be taken on.
    pub(super) fn objection_to(&self, name: &str) -> Option<String> {
        match self.sightings.get(name)? {
            Sighting::Absent => Some(format!("{name} does not exist")),
            Sighting::Lagging(_) => Some(format!("{name} is not visible yet")),
            Sighting::Hidden(why) | Sighting::Unreadable(why) => Some(why.clone()),
            Sighting::Present(present) => self.objection(name, present),
        }
    }

    fn objection(&self, name: &str, present: &Present) -> Option<String> {
        if self.has_verified(name) || present.marker.as_ref().is_some_and(|marker| self.is_our_marker(marker)) {
            return None;
        }
        let rival = present.rival.as_ref().filter(|_| self.may().manages());
        present.misplaced.clone().or_else(|| rival.map(|rival| format!("{name} is already managed by {rival}")))
    }

    /// Whether there is surely no external resource under the name in play.
    pub(super) fn is_vacant(&self) -> bool {
        self.name().is_none_or(|name| matches!(self.sightings.get(name), Some(Sighting::Absent)))
    }

    /// Whether an external resource may exist because of this object.
    pub(super) fn has_stake(&self) -> bool {
        self.name().is_some() || self.object.open_attempt().is_some() || !self.record.unsettled.is_empty()
    }
}

/// Puts back what `kubectl replace` drops. It needs no connection, so an outage cannot leave the object unguarded.
pub(super) fn restore(facts: &Facts) -> Phase {
    let (object, record) = (&facts.object, &facts.record);
    if object.meta.is_deleting() || (record.name.is_none() && record.unsettled.iter().all(|it| it.presumed)) {
        return Continue(());
    }
    let mut change = Edit::holding();
    if object.asked_name().is_none() {
        change = change.set(keys::EXTERNAL_NAME, record.name.clone());
    }
    // A person who has checked by hand removes the pending annotation alone; a replace takes the finalizer too.
    if let Some(last) = record.unsettled.iter().rfind(|it| !it.presumed)
        && !object.is_held()
        && object.meta.time(keys::CREATE_PENDING).is_none()
    {
        change = change.set(keys::CREATE_PENDING, seconds(last.attempt));
    }
    edit(facts, change)
}

/// An ID means nothing on another server, so a changed provider config is followed only on the user's word.
pub(super) fn check_server(facts: &Facts) -> Phase {
    let (meta, server) = (&facts.object.meta, facts.server.as_str());
    let known = facts.record.server.as_deref().or(meta.annotation(keys::SERVER));
    let confirmed = meta.annotation(keys::CONFIRM_SERVER).is_some_and(|url| url.trim_end_matches('/') == server);
    match known {
        Some(known) if known != server && facts.has_stake() && !confirmed => refuse(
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
            remember(facts, Record { server: Some(server.into()), ..facts.record.renamed(None) })
        }
        _ => Continue(()),
    }
}

pub(super) fn observe(facts: &Facts) -> Phase {
    let Some(name) = facts.name() else {
        return match published_name(facts).or(facts.traits.chosen_name.as_deref()) {
            Some(name) if facts.object.open_attempt().is_none() => {
                edit(facts, Edit::default().set(keys::EXTERNAL_NAME, name.to_owned()))
            }
            _ => Continue(()),
        };
    };
    if !facts.sightings.contains_key(name) {
        return Break(Step::Observe(name.into()));
    }
    let Some(present) = facts.present().filter(|present| facts.objection(name, present).is_none()) else {
        return Continue(());
    };
    remember(facts, verified(facts, name, present))?;
    match present.renamed_to.as_deref().filter(|new| *new != name && facts.may().manages()) {
        Some(new) if !facts.object.meta.is_deleting() && !facts.sightings.contains_key(new) => rename(facts, name, new),
        _ => Continue(()),
    }
}

/// Status follows at the end of the pass. Until then, the annotations say whose state it holds.
fn rename(facts: &Facts, old: &str, new: &str) -> Phase {
    let stored = facts.object.status.external.name.as_deref().unwrap_or(old);
    let change = Edit::default().set(keys::EXTERNAL_NAME, new.to_owned()).set(keys::CREATED, new.to_owned());
    edit(facts, change.set(keys::RENAMED_FROM, stored.to_owned()))
}

/// The name on this object's own Secret: the last trace if both annotations and status were lost.
fn published_name(facts: &Facts) -> Option<&str> {
    let secret = facts.secret.as_ref().filter(|secret| secret.claimed && !facts.object.is_held())?;
    Some(&secret.stamp.as_ref()?.name)
}

fn verified(facts: &Facts, name: &str, present: &Present) -> Record {
    let mut record = match facts.has_verified(name) {
        // An observer has no rights, so that it neither blocks the real manager nor can turn into a second one.
        _ if !facts.may().manages() => facts.record.renamed(None),
        true => facts.record.clone(),
        false => facts.record.renamed(Some(name)),
    };
    let marked = present.marker.as_ref().filter(|marker| facts.is_our_marker(marker)).map(|marker| marker.attempt);
    let claimed = facts.object.meta.time(keys::CREATE_SUCCEEDED).filter(|_| facts.has_created(name));
    record.created_at = record.created_at.or(marked.max(claimed)).filter(|_| record.name.is_some());
    record.server = Some(facts.server.clone()).filter(|server| !server.is_empty());
    (record.unseen, record.deleted_at) = (false, None);
    record
}
