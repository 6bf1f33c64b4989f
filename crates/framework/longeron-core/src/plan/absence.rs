//! Decides when an external resource that the server does not show counts as gone.

use std::ops::ControlFlow::Continue;

use super::{
    facts::Facts,
    observation::{Observation, Present},
    phase::{Phase, refuse, wait},
    problem::Stage,
};
use crate::{ErrorClass, Time, time::after, wire::keys};

impl Facts {
    /// Until when reads may fail to show a write made at `written_at`. `None` if this reconcile began after that.
    pub(super) fn lags_until(&self, written_at: Time) -> Option<Time> {
        let until = after(written_at, self.timeouts.grace);
        // The second bound keeps a time far in the future from stalling the object.
        (self.began < until && written_at < after(self.began, self.timeouts.window)).then_some(until)
    }

    /// Classifies a reply that `name` does not exist.
    pub(super) fn classify_absence(&self, name: &str) -> Observation {
        match self.creation_lag(name) {
            Some(until) if self.delete_accepted.as_deref() != Some(name) => Observation::Lagging(until),
            _ => Observation::Absent,
        }
    }

    /// Classifies a reply that shows another resource under `name`. If the server assigns IDs, ours counts as gone and
    /// can be created again. A chosen name stays taken.
    pub(super) fn classify_other_resource(&self, name: &str, present: Present) -> Observation {
        match self.creation_lag(name) {
            Some(until) => Observation::Lagging(until),
            None if self.spec_info.chosen_name.is_none() => Observation::Reused,
            None => Observation::Present(present.into()),
        }
    }

    /// Classifies a reply that means that `name` is either gone or hidden from the credential.
    pub(super) fn classify_hidden(&self, name: &str, why: String) -> Observation {
        let is_confirmed = self.object.meta.annotation(keys::CONFIRM_GONE).map(str::trim) == Some(name);
        if is_confirmed || self.record.deleted() == Some(name) {
            return self.classify_absence(name);
        }
        self.creation_lag(name).map_or(Observation::Hidden(why), Observation::Lagging)
    }

    /// Until when a read that lags may still show `name`, a former resource that this object has just replaced.
    pub(super) fn deletion_lag(&self, name: &str) -> Option<Time> {
        let current = self.record.name.as_deref().filter(|current| *current != name)?;
        self.creation_lag(current).filter(|_| self.record.former.iter().any(|known| known.name == name))
    }

    /// Until when a read may miss `name` because it is new. This applies even if an earlier read saw it, because the
    /// next read may go to another replica.
    pub(super) fn creation_lag(&self, name: &str) -> Option<Time> {
        let created_at = match self.has_verified(name) {
            // An imported resource may have been created just before it was sealed.
            true => self.record.created_at.or_else(|| Some(self.seal_on(name)?.since)),
            false => self.object.meta.time(keys::CREATE_SUCCEEDED),
        };
        self.lags_until(created_at?)
    }
}

/// Stops the reconcile unless the external resource is known to exist or known to be gone.
pub(super) fn require_evidence(facts: &Facts) -> Phase {
    let Some(name) = facts.name().or(facts.spec_info.chosen_name.as_deref()) else { return Continue(()) };
    // After a crash, status may still name the resource that a new one replaced, and a read that lags may still show
    // the old one.
    if let Some(new) = facts.object.external_name().filter(|new| *new != name && facts.has_created(new))
        && facts.creation_lag(new).is_some()
        && facts.refusal_reason(new).is_some()
    {
        return wait(format!("waiting for {new} to become visible"));
    }
    match facts.observations.get(name) {
        Some(Observation::Lagging(_)) => wait(format!("waiting for {name} to become visible")),
        Some(Observation::Hidden(why)) if facts.has_verified(name) || facts.has_created(name) => {
            let effect = if facts.object.meta.is_deleting() { "finish this deletion" } else { "have another made" };
            let message = format!(
                "cannot tell whether {name} still exists: {why}. If {name} exists, restore the credential's access. If \
                 it is gone, set the annotation {} to {name} to {effect}",
                keys::CONFIRM_GONE
            );
            refuse(Stage::Observe, ErrorClass::Rejected, message)
        }
        Some(Observation::Hidden(why)) => refuse(Stage::Observe, ErrorClass::Rejected, why),
        _ => Continue(()),
    }
}
