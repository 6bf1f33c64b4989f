//! Explains settings that GitLab would refuse, before any request is spent on them.

use anyhow::{Result, ensure};
use gitlab_api_types::RunnerSettings;
use longeron::Marker;

use crate::tags;

/// GitLab's limit on the description and the note, in characters.
pub(crate) const MAX_TEXT: usize = 1024;
const MAX_TAGS: usize = 50;
const MAX_TAG: usize = 255;
const MIN_TIMEOUT: i64 = 600;
/// GitLab stores the timeout in 32 bits.
const MAX_TIMEOUT: i64 = i32::MAX as i64;

/// Checks what can be judged from the spec alone.
pub(crate) fn settings(spec: &RunnerSettings) -> Result<()> {
    text("description", spec.description.as_deref().unwrap_or_default(), MAX_TEXT)?;
    note(spec.maintenance_note.as_deref().unwrap_or_default())?;
    if let Some(seconds) = spec.maximum_timeout.filter(|seconds| *seconds != 0) {
        ensure!(
            (MIN_TIMEOUT..=MAX_TIMEOUT).contains(&seconds),
            "spec.forProvider.maximumTimeout is {seconds}: give {MIN_TIMEOUT} to {MAX_TIMEOUT} seconds, or 0 for no \
             limit"
        );
    }
    if let Some(given) = &spec.tag_list {
        tag_list(&tags::normalise(given))?;
        takes_jobs(spec, &[], true)?;
    }
    Ok(())
}

pub(crate) fn note(note: &str) -> Result<()> {
    text("maintenanceNote", note, MAX_TEXT)?;
    ensure!(
        Marker::split_off(note).is_none(),
        "spec.forProvider.maintenanceNote ends in [longeron:...], which is how the provider marks new runners: \
         remove it"
    );
    Ok(())
}

/// Checks that the runner could take some job, given the values that apply where the spec is silent.
pub(crate) fn takes_jobs(spec: &RunnerSettings, present_tags: &[String], runs_untagged: bool) -> Result<()> {
    let has_tags = !tags::normalise(spec.tag_list.as_deref().unwrap_or(present_tags)).is_empty();
    ensure!(
        has_tags || spec.run_untagged.unwrap_or(runs_untagged),
        "a runner with no tags must take untagged jobs: add a tag to spec.forProvider.tagList, or set \
         spec.forProvider.runUntagged to true"
    );
    Ok(())
}

fn tag_list(tags: &[String]) -> Result<()> {
    ensure!(tags.len() <= MAX_TAGS, "spec.forProvider.tagList has {} tags: keep at most {MAX_TAGS}", tags.len());
    ensure!(
        !tags::has_quoted_comma(tags),
        "spec.forProvider.tagList has quotes around a comma, but a tag cannot hold one: remove the quotes or the comma"
    );
    tags.iter().try_for_each(|tag| text("tagList[]", tag, MAX_TAG))
}

fn text(field: &str, value: &str, limit: usize) -> Result<()> {
    let length = value.chars().count();
    ensure!(length <= limit, "spec.forProvider.{field} has {length} characters: shorten it to {limit}");
    ensure!(
        !value.contains('\0'),
        "spec.forProvider.{field} holds a NUL character, which GitLab cannot store: remove it"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn check(spec: &Value) -> Result<()> {
        settings(&from_value(spec.clone()).unwrap())
    }

    #[test]
    fn what_cannot_work_is_named() {
        for (spec, field) in [
            (json!({"maximumTimeout": 599}), "maximumTimeout"),
            (json!({"maximumTimeout": -1}), "maximumTimeout"),
            (json!({"maximumTimeout": i64::MAX}), "maximumTimeout"),
            (json!({"description": "x".repeat(1025)}), "description"),
            (json!({"description": "a\0b"}), "description"),
            (json!({"maintenanceNote": "copied [longeron:uid:1]"}), "maintenanceNote"),
            (json!({"tagList": [" , "], "runUntagged": false}), "runUntagged"),
            (json!({"tagList": ["'a,b'"]}), "tagList"),
            (json!({"tagList": ["x".repeat(256)]}), "tagList"),
            (json!({"tagList": (0..51).map(|n| n.to_string()).collect::<Vec<_>>()}), "tagList"),
        ] {
            assert!(check(&spec).unwrap_err().to_string().contains(field), "{spec}");
        }
    }

    #[test]
    fn what_can_work_passes() {
        for spec in [
            json!({"maximumTimeout": 0, "tagList": [], "description": ""}),
            json!({"maximumTimeout": 600, "maintenanceNote": "é".repeat(1024), "tagList": vec!["same"; 60]}),
            // An imported runner may have tags that the spec leaves alone.
            json!({"runUntagged": false}),
        ] {
            assert!(check(&spec).is_ok(), "{spec}");
        }
    }
}
