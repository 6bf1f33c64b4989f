//! Keeps the external name of a kind whose [spec alone](crate::ManagedKind::HAS_IMPLICIT_NAME) names its resource.

use std::ops::ControlFlow::Continue;

use super::{
    facts::Facts,
    phase::{Phase, once, patch_metadata, set_record},
    step::{MetadataPatch, Step},
};
use crate::wire::keys;

impl Facts {
    /// Whether the object comes from a provider that managed its resource and stored no name for it.
    ///
    /// Tenants can forge these signs. That gains them what setting the external name would, and the import checks follow.
    pub(super) fn was_managed_without_name(&self) -> bool {
        let (meta, status) = (&self.object.meta, &self.object.status);
        let has_run = meta.annotation(keys::CREATE_SUCCEEDED).is_some() || status.conditions.is_true("Ready");
        self.spec_info.has_implicit_name && has_run && self.recorded_server().is_none() && self.record.name.is_none()
    }
}

/// Gives the chosen name to an object that has come from another provider, or that only observes.
pub(super) fn assign(facts: &Facts) -> Phase {
    let Some(name) = facts.spec_info.chosen_name.as_ref().map(String::from) else { return Continue(()) };
    let named = MetadataPatch::default().set(keys::EXTERNAL_NAME, name.clone());
    if facts.was_managed_without_name() {
        // The other provider also took over resources that it found. It set this annotation only if it created one.
        let has_created = facts.object.meta.annotation(keys::CREATE_SUCCEEDED).is_some();
        return patch_metadata(facts, named.set(keys::CREATED, has_created.then_some(name)));
    }
    let only_observes = facts.spec_info.has_implicit_name && !facts.allowed().manages();
    if only_observes && facts.name().is_none() { patch_metadata(facts, named) } else { Continue(()) }
}

/// Forgets the name of a resource that is gone, if the spec now describes another. That one then passes the checks of a
/// first create.
pub(super) fn follow_spec(facts: &Facts) -> Phase {
    let (Some(name), Some(chosen)) = (facts.name(), &facts.spec_info.chosen_name) else { return Continue(()) };
    let is_settled = facts.record.unsettled.is_empty() && facts.object.pending_create().is_none();
    if !facts.spec_info.has_implicit_name || *chosen == name || !facts.is_gone(name) || !is_settled {
        return Continue(());
    }
    // Status goes first, because a recorded name is copied back to the annotation.
    set_record(facts, facts.record.renamed(None))?;
    if facts.object.status.external.name.is_some() {
        once(facts, Step::SaveRecord)?;
    }
    let stale = [keys::EXTERNAL_NAME, keys::SEAL, keys::CREATED, keys::IMPORTED, keys::NAMED_BY_USER];
    patch_metadata(facts, stale.into_iter().fold(MetadataPatch::default(), |patch, key| patch.set(key, None)))
}
