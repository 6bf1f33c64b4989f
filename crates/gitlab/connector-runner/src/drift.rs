//! Compares the spec with a runner, and chooses what to send.

use gitlab_api_types::{AccessLevel, RunnerSettings, RunnerState};
use gitlab_client::Settings;
use longeron::{Diff, Marker};

use crate::{tags, validate::MAX_TEXT};

/// The given settings that the runner does not have. `marker` is the one that it still carries.
pub(crate) fn diff(spec: &RunnerSettings, state: &RunnerState, marker: Option<&Marker>) -> Diff {
    let shown_note = text(&state.maintenance_note);
    // A note too long to fit beside the marker is written when the marker is removed, so its absence is not drift.
    let awaited = |wanted: &str| {
        shown_note.is_empty() && marker.is_some_and(|it| it.append_to(wanted, MAX_TEXT) == it.to_string())
    };
    let wanted_note = spec.maintenance_note.as_deref().map(unless_blank).filter(|wanted| !awaited(wanted));
    let wanted_tags = spec.tag_list.as_deref().map(tags::normalise);
    Diff::new()
        .compare("description", spec.description.as_deref().map(unless_blank), text(&state.description))
        .compare("maintenanceNote", wanted_note, shown_note)
        .compare("paused", spec.paused.as_ref(), &state.paused.unwrap_or_default())
        .compare("locked", spec.locked.as_ref(), &state.locked.unwrap_or_default())
        .compare("runUntagged", spec.run_untagged.as_ref(), &state.run_untagged.unwrap_or_default())
        .compare("tagList", wanted_tags.as_deref(), state.tag_list.as_deref().unwrap_or_default())
        .compare("accessLevel", spec.access_level.map(AccessLevel::as_str), text(&state.access_level))
        .compare("maximumTimeout", spec.maximum_timeout.as_ref(), &state.maximum_timeout.unwrap_or_default())
}

/// Every given setting, and the marker.
pub(crate) fn for_create(spec: &RunnerSettings, marker: &Marker) -> Settings {
    let note = marker.append_to(spec.maintenance_note.as_deref().unwrap_or_default(), MAX_TEXT);
    Settings { maintenance_note: Some(note), ..pick(spec, |_| true) }
}

/// Only the settings that differ, so that an update touches nothing else.
pub(crate) fn for_update(spec: &RunnerSettings, diff: &Diff) -> Settings {
    pick(spec, |field| diff.contains(field))
}

fn pick(spec: &RunnerSettings, wanted: impl Fn(&str) -> bool) -> Settings {
    Settings {
        description: spec.description.clone().filter(|_| wanted("description")),
        maintenance_note: spec.maintenance_note.clone().filter(|_| wanted("maintenanceNote")),
        paused: spec.paused.filter(|_| wanted("paused")),
        locked: spec.locked.filter(|_| wanted("locked")),
        run_untagged: spec.run_untagged.filter(|_| wanted("runUntagged")),
        tag_list: spec.tag_list.as_deref().filter(|_| wanted("tagList")).map(tags::normalise),
        access_level: spec.access_level.filter(|_| wanted("accessLevel")).map(AccessLevel::as_str),
        // GitLab refuses 0, and clears the limit on null.
        maximum_timeout: spec.maximum_timeout.filter(|_| wanted("maximumTimeout")).map(|it| (it != 0).then_some(it)),
    }
}

fn text(value: &Option<String>) -> &str {
    unless_blank(value.as_deref().unwrap_or_default())
}

/// GitLab drops blank text on create but keeps it on update, so every blank counts as the same.
fn unless_blank(text: &str) -> &str {
    if text.trim().is_empty() { "" } else { text }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn absent_is_left_alone_and_empty_clears() {
        let state = from_value(json!({"description": "d", "tagList": ["a"], "maximumTimeout": 600, "paused": true}));
        let state: RunnerState = state.unwrap();
        assert!(diff(&RunnerSettings::default(), &state, None).is_empty());

        let spec = from_value(json!({"description": "", "tagList": [], "maximumTimeout": 0, "paused": true})).unwrap();
        let found = diff(&spec, &state, None);
        assert_eq!(found.to_string(), r#"description: "d" -> ""; tagList: ["a"] -> []; maximumTimeout: 600 -> 0"#);
        let cleared = Settings {
            description: Some(String::new()),
            tag_list: Some(Vec::new()),
            maximum_timeout: Some(None),
            ..Settings::default()
        };
        assert_eq!(for_update(&spec, &found), cleared);
    }
}
