//! The settings of groups and projects: their defaults, who may set them, and who is shown them.
//!
//! They follow `lib/api/helpers/{groups,projects}_helpers.rb` and `lib/api/entities/{group,group_detail,project}.rb`,
//! with their counterparts under `ee/`.

use serde_json::{Map, Value, json};

use super::call::Call;
use crate::wire::Reply;
use crate::world::{Namespace, Owner, World};

type Object = Map<String, Value>;

const FEATURES: [&str; 9] =
    ["builds", "container_registry", "forking", "issues", "merge_requests", "pages", "repository", "snippets", "wiki"];
/// Without a licence these are neither stored nor shown.
const LICENSED: [&str; 8] = [
    "approvals_before_merge",
    "external_authorization_classification_label",
    "issues_template",
    "merge_pipelines_enabled",
    "merge_requests_template",
    "merge_trains_enabled",
    "merge_trains_skip_train_allowed",
    "mirror",
];
/// Only a mirror shows these, and an update that has no others is refused.
const OF_MIRRORS: [&str; 4] = [
    "mirror_overwrites_diverged_branches",
    "mirror_trigger_builds",
    "mirror_user_id",
    "only_mirror_protected_branches",
];
/// A create does not declare these, so it drops them.
const ONLY_IN_UPDATES: [&str; 10] = [
    "ci_default_git_depth",
    "ci_forward_deployment_enabled",
    "issues_template",
    "merge_pipelines_enabled",
    "merge_requests_template",
    "merge_trains_enabled",
    "merge_trains_skip_train_allowed",
    "mirror_overwrites_diverged_branches",
    "mirror_user_id",
    "only_mirror_protected_branches",
];
/// Only an administrator's update stores these, and a list of groups leaves them out.
pub(super) const QUOTAS: [&str; 2] = ["shared_runners_minutes_limit", "extra_shared_runners_minutes_limit"];
const OLD_NAMES: [(&str, &str); 2] = [("tag_list", "topics"), ("public_builds", "public_jobs")];

fn object(value: Value) -> Object {
    if let Value::Object(fields) = value { fields } else { Object::new() }
}

fn defaults(key: Owner) -> Object {
    if let Owner::Group(_) = key {
        return object(json!({
            "description": "", "visibility": "private", "share_with_group_lock": false, "membership_lock": false,
            "require_two_factor_authentication": false, "two_factor_grace_period": 48, "auto_devops_enabled": null,
            "project_creation_level": "developer", "subgroup_creation_level": "maintainer", "emails_enabled": true,
            "mentions_disabled": null, "lfs_enabled": true, "request_access_enabled": true,
            "shared_runners_minutes_limit": null, "extra_shared_runners_minutes_limit": null,
        }));
    }
    let general = json!({
        "description": null, "visibility": "private", "topics": [], "default_branch": "main", "import_url": null,
        "packages_enabled": true, "lfs_enabled": true, "service_desk_enabled": false, "emails_enabled": true,
        "request_access_enabled": true, "autoclose_referenced_issues": true, "merge_method": "merge",
        "only_allow_merge_if_pipeline_succeeds": false, "allow_merge_on_skipped_pipeline": null,
        "only_allow_merge_if_all_discussions_are_resolved": false, "resolve_outdated_diff_discussions": false,
        "remove_source_branch_after_merge": true, "printing_merge_request_link_enabled": true,
        "suggestion_commit_message": null,
    });
    let pipelines = json!({
        "ci_config_path": null, "ci_default_git_depth": 20, "ci_forward_deployment_enabled": true,
        "build_git_strategy": "fetch", "build_timeout": 3600, "auto_cancel_pending_pipelines": "enabled",
        "auto_devops_enabled": true, "auto_devops_deploy_strategy": "continuous", "shared_runners_enabled": true,
        "public_jobs": true,
        "container_expiration_policy": {
            "cadence": "1d", "enabled": false, "keep_n": 10, "older_than": "90d", "name_regex": ".*",
            "name_regex_keep": null, "next_run_at": "2030-01-01T00:00:00.000Z",
        },
    });
    let features = FEATURES.map(|feature| (format!("{feature}_access_level"), json!("enabled")));
    let paid = LICENSED.iter().chain(&OF_MIRRORS).map(|name| ((*name).to_owned(), Value::Null));
    object(general).into_iter().chain(object(pipelines)).chain(features).chain(paid).collect()
}

fn choices(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "visibility" => &["private", "internal", "public"],
        "merge_method" => &["ff", "rebase_merge", "merge"],
        "pages_access_level" => &["disabled", "private", "enabled", "public"],
        "subgroup_creation_level" => &["owner", "maintainer"],
        _ if name.ends_with("_access_level") => &["disabled", "private", "enabled"],
        _ => return None,
    })
}

/// The settings in a request that GitLab recognises.
pub(super) fn read(call: &Call<'_>, key: Owner, is_create: bool) -> Result<Object, Reply> {
    let (known, mut sent) = (defaults(key), Object::new());
    let aliases =
        OLD_NAMES.into_iter().chain([("container_expiration_policy_attributes", "container_expiration_policy")]);
    for (parameter, name) in aliases.chain(known.keys().map(|name| (name.as_str(), name.as_str()))) {
        let (Some(value), Some(default)) = (call.params.raw(parameter), known.get(name)) else { continue };
        if !value.is_null() && !default.is_null() && std::mem::discriminant(value) != std::mem::discriminant(default) {
            return Err(Reply::error(400, format!("{parameter} is invalid")));
        }
        if choices(name).is_some_and(|choices| !choices.iter().any(|choice| value == choice)) {
            return Err(Reply::error(400, format!("{parameter} does not have a valid value")));
        }
        if !(is_create && ONLY_IN_UPDATES.contains(&name)) {
            sent.insert(name.into(), value.clone());
        }
    }
    if let Some(disabled) = call.params.raw("emails_disabled").and_then(Value::as_bool) {
        sent.entry("emails_enabled").or_insert((!disabled).into());
    }
    if let Some(enabled) = call.params.raw("container_registry_enabled").and_then(Value::as_bool) {
        sent.entry("container_registry_access_level").or_insert(if enabled { "enabled" } else { "disabled" }.into());
    }
    let limit = if matches!(key, Owner::Group(_)) { 500 } else { 2000 };
    if sent.get("description").and_then(Value::as_str).is_some_and(|text| text.chars().count() > limit) {
        return Err(Reply::invalid("description", &format!("is too long (maximum is {limit} characters)")));
    }
    Ok(sent)
}

/// Whether an update of a project has one of the parameters that GitLab insists on.
pub(super) fn has_sufficient(sent: &Object) -> bool {
    sent.keys().any(|name| !OF_MIRRORS.contains(&name.as_str()))
}

/// Stores `sent`, and drops in silence what the licence or the caller's rights do not cover.
pub(super) fn store(world: &mut World, key: Owner, sent: Object, is_admin: bool) {
    let licensed = world.settings.licensed;
    let Some(namespace) = world.namespaces.get_mut(key) else { return };
    for (name, mut value) in sent {
        let is_paid = LICENSED.contains(&name.as_str()) || OF_MIRRORS.contains(&name.as_str());
        if (is_paid && !licensed) || (QUOTAS.contains(&name.as_str()) && !is_admin) {
            continue;
        }
        if let (Some(Value::Object(mut whole)), Value::Object(part)) = (stored(namespace).remove(&name), &value) {
            whole.extend(part.clone());
            value = whole.into();
        }
        namespace.settings.insert(name, value);
    }
}

fn stored(namespace: &Namespace) -> Object {
    defaults(namespace.key).into_iter().chain(namespace.settings.clone()).collect()
}

/// The settings as a reply has them, with those that are derived from them.
pub(super) fn shown(world: &World, namespace: &Namespace) -> Value {
    let mut all = stored(namespace);
    let is_mirror = all.get("mirror") == Some(&json!(true));
    all.retain(|name, _| {
        (world.settings.licensed || !LICENSED.contains(&name.as_str()))
            && (is_mirror || !OF_MIRRORS.contains(&name.as_str()))
    });
    let mut all = Value::Object(all);
    all["emails_disabled"] = (all["emails_enabled"] == false).into();
    if let Owner::Project(_) = namespace.key {
        all["tag_list"] = all["topics"].clone();
        all["container_registry_enabled"] = (all["container_registry_access_level"] != "disabled").into();
        if let Some((scheme, rest)) = all["import_url"].as_str().and_then(|url| url.split_once("://")) {
            all["import_url"] = format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)).into();
        }
    }
    all
}
