//! What the connectors tell users in the same words.

use anyhow::{Context, Result};
use connector_runner::parse_id;
use longeron::{Condition, ErrorClass, Event, ManagedKind, Observed};

/// Reads an external name as an ID.
pub(crate) fn id_in(external_name: &str) -> Result<u64> {
    parse_id(external_name).with_context(|| malformed(external_name, "the numeric ID alone"))
}

pub(crate) fn malformed(external_name: &str, form: &str) -> String {
    let shown: String = external_name.chars().take(60).collect();
    format!("cannot read the external name {shown:?}: give {form}, or remove the annotation to have a new one made")
}

/// The answer for an external name that cannot be read. "Absent" would answer a typing mistake with a create.
pub(crate) fn unreadable<K: ManagedKind<State: Default>>(why: &anyhow::Error) -> Option<Observed<K>> {
    let mut observed = Observed::new(K::State::default());
    observed.misplaced = Some(why.to_string());
    Some(observed)
}

/// Reports the settings that have no effect, each given with its reason.
pub(crate) fn with_unapplied<K: ManagedKind>(observed: Observed<K>, unapplied: &[String]) -> Observed<K> {
    if unapplied.is_empty() {
        return observed;
    }
    let message = unapplied.join("; ");
    observed
        .with_condition(Condition::new("SettingsApplied", false, "SettingsIgnored").because(&message))
        .with_event(Event::warning("SettingsIgnored", message))
}

pub(crate) fn invalid(why: anyhow::Error) -> anyhow::Error {
    ErrorClass::Invalid.wrap(why)
}

/// For a request that comes before a create. However it fails, nothing has been created.
pub(crate) fn before_create(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    match ErrorClass::of(&error) {
        ErrorClass::Unknown | ErrorClass::Hidden => ErrorClass::Rejected.wrap(error),
        _ => error,
    }
}
