//! Compares the settings of a group or a project with GitLab's, and decides which to send.
//!
//! Most settings have one name, in camelCase in the spec and in snake_case in GitLab. The tables hold the exceptions.

use gitlab_api_types::team::IgnoredSettings;
use heck::ToSnakeCase;
use longeron::Diff;
use serde_json::{Value, json};

use crate::json::digest;

/// The parameters that other modules deal with.
const NOT_SETTINGS: &[&str] = &[
    "deleteContents",
    "fullPathToRemove",
    "importUrl",
    "importUrlSecretRef",
    "namespaceId",
    "parentId",
    "permanentlyRemove",
    "removeFinalizerOnPendingDeletion",
    "sharedWithGroups",
];
const ONLY_AT_CREATION: &[&str] =
    &["groupWithProjectTemplatesId", "initializeWithReadme", "templateName", "templateProjectId", "useCustomTemplate"];
const REMOVED_FROM_GITLAB: &[&str] = &["buildCoverageRegex", "operationsAccessLevel"];
/// These spend the instance's compute minutes, or run pipelines as another user.
const INSTANCE_WIDE: &[&str] =
    &["extraSharedRunnersMinutesLimit", "mirrorTriggerBuilds", "mirrorUserId", "sharedRunnersMinutesLimit"];
/// In a group, null means "as in the group above", which is not the same as false or 0.
const NULL_INHERITS: &[&str] = &["autoDevopsEnabled", "sharedRunnersMinutesLimit"];
/// Stands for a digest, for a false that upstream's provider wrote into the spec because it read a null.
const FILLED_IN: &str = "filled-in";
const CLEANUP: &str = "containerExpirationPolicyAttributes";
const PUSH_RULES: &str = "pushRules";
/// Each old name, and the field that replaces it.
const OLD_NAMES: &[(&str, &str)] = &[
    ("containerExpirationPolicyAttributes.name_regex", "containerExpirationPolicyAttributes.nameRegexDelete"),
    ("containerRegistryEnabled", "containerRegistryAccessLevel"),
    ("emailsDisabled", "emailsEnabled"),
    ("publicBuilds", "publicJobs"),
    ("tagList", "topics"),
];

/// One value that a spec gives.
pub(super) struct Setting {
    /// Its path in `spec.forProvider`, such as `pushRules.maxFileSize`.
    field: String,
    /// GitLab's name for it.
    name: String,
    value: Value,
}

/// Every value that a spec gives.
pub(super) struct Settings {
    all: Vec<Setting>,
    may_use_instance: bool,
}

/// How the object came by its group or project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Created,
    /// Another provider created it, and this is the first observation.
    TakenOver,
    Imported,
}

/// How the settings differ from GitLab's.
#[derive(Default)]
pub(super) struct Comparison {
    pub(super) diff: Diff,
    /// The settings that differ and will not be sent, each with the reason.
    pub(super) unapplied: Vec<String>,
    /// The earlier findings that still hold.
    pub(super) ignored: IgnoredSettings,
}

impl Setting {
    fn new(field: String, value: &Value) -> Self {
        let (name, value) = match field.rsplit('.').next().unwrap_or_default() {
            "emailsDisabled" => ("emails_enabled".into(), json!(*value != true)),
            "nameRegexDelete" => ("name_regex".into(), value.clone()),
            "publicBuilds" => ("public_jobs".into(), value.clone()),
            "tagList" => ("topics".into(), value.clone()),
            name => (name.to_snake_case(), value.clone()),
        };
        Self { field, name, value }
    }

    fn is_in(&self, fields: &[&str]) -> bool {
        fields.contains(&self.field.as_str())
    }

    fn section(&self) -> Option<&str> {
        self.field.split_once('.').map(|(section, _)| section)
    }

    /// GitLab's value. `None` if its edition, version or licence has no such setting, or the credential may not see it.
    fn shown<'a>(&self, reply: &'a Value) -> Option<&'a Value> {
        let section = match self.section() {
            None => reply,
            Some(CLEANUP) => reply.get("container_expiration_policy")?,
            Some(_) => reply.get("push_rule")?,
        };
        if section.is_null() { Some(section) } else { section.get(&self.name) }
    }

    fn matches(&self, shown: Option<&Value>) -> bool {
        match shown.filter(|shown| !shown.is_null()) {
            None => is_zero(&self.value) && !(shown.is_some() && self.is_in(NULL_INHERITS)),
            Some(shown) if self.name == "topics" => topics(shown) == topics(&self.value),
            Some(shown) => *shown == self.value,
        }
    }

    fn digest(&self, shown: Option<&Value>) -> String {
        digest(&json!([self.value, shown.is_some(), shown]))
    }

    fn agrees_with(&self, newer: &Self) -> bool {
        match newer.name.as_str() {
            "container_registry_access_level" => self.value == (newer.value != "disabled"),
            _ => self.matches(Some(&newer.value)),
        }
    }
}

impl Settings {
    pub(super) fn new(parameters: &Value, may_use_instance: bool) -> Self {
        let given = |object| Value::as_object(object).into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut all = Vec::new();
        for (field, value) in given(parameters).filter(|(field, _)| !NOT_SETTINGS.contains(&field.as_str())) {
            match value {
                Value::Object(_) => {
                    all.extend(given(value).map(|(it, value)| Setting::new(format!("{field}.{it}"), value)))
                }
                Value::String(text) if text.is_empty() && (field == "name" || field == "path") => {}
                _ => all.push(Setting::new(field.clone(), value)),
            }
        }
        Self { all, may_use_instance }
    }

    pub(super) fn has_push_rules(&self) -> bool {
        self.all.iter().any(|it| it.section() == Some(PUSH_RULES))
    }

    /// The setting that decides in place of `setting`.
    fn replacement(&self, setting: &Setting) -> Option<&Setting> {
        let (_, newer) = OLD_NAMES.iter().find(|(old, _)| *old == setting.field)?;
        self.all.iter().find(|it| it.field == *newer)
    }

    fn is_forbidden(&self, setting: &Setting) -> bool {
        !self.may_use_instance
            && setting.is_in(INSTANCE_WIDE)
            && !(setting.name.starts_with("mirror") && is_zero(&setting.value))
    }

    /// The body of a create. GitLab ignores the settings that only an update takes, and they follow in one.
    pub(super) fn for_create(&self) -> Value {
        let is_blank = |it: &Setting| it.value == "" || (it.is_in(ONLY_AT_CREATION) && is_zero(&it.value));
        let is_sent = |it: &&Setting| self.replacement(it).is_none() && !is_blank(it);
        // GitLab refuses the whole create if anyone but an administrator sends a quota.
        bodies(self.all.iter().filter(is_sent).filter(|it| !it.is_in(REMOVED_FROM_GITLAB) && !it.is_in(INSTANCE_WIDE)))
            .0
    }

    /// The bodies that correct `diff`: for the group or project itself, and for its push rule.
    pub(super) fn for_update(&self, diff: &Diff) -> (Value, Value) {
        bodies(self.all.iter().filter(|it| diff.contains(&it.field)))
    }

    /// The settings in `diff`, which has just been sent, that `reply` still does not show.
    pub(super) fn ignored_in(&self, diff: &Diff, reply: &Value) -> impl Iterator<Item = (String, String)> {
        let ignored = self.all.iter().filter(|it| diff.contains(&it.field) && !it.matches(it.shown(reply)));
        ignored.map(|it| (it.field.clone(), it.digest(it.shown(reply))))
    }

    pub(super) fn compare(&self, reply: &Value, ignored: &IgnoredSettings, origin: Origin) -> Comparison {
        let mut found = Comparison::default();
        for setting @ Setting { field, value, .. } in &self.all {
            let shown = setting.shown(reply);
            let may_be_filled_in = origin == Origin::TakenOver || ignored.get(field).is_some_and(|it| it == FILLED_IN);
            if may_be_filled_in && field == "autoDevopsEnabled" && *value == false && shown == Some(&Value::Null) {
                found.ignored.insert(field.clone(), FILLED_IN.into());
                continue;
            }
            let why = match self.replacement(setting) {
                Some(newer) if setting.agrees_with(newer) => continue,
                Some(newer) => format!("is overridden by {}: remove one of them", newer.field),
                None if setting.matches(shown) || (origin != Origin::Imported && setting.is_in(ONLY_AT_CREATION)) => {
                    continue;
                }
                None if setting.is_in(ONLY_AT_CREATION) => "applies only to a project that this object creates".into(),
                None if setting.is_in(REMOVED_FROM_GITLAB) => "is no longer a setting of GitLab: remove it".into(),
                None if self.is_forbidden(setting) => "needs allowInstance in the provider config's spec.access".into(),
                None if field == "defaultBranch" && reply["empty_repo"] == true => "waits for the first push".into(),
                None if ignored.get(field) == Some(&setting.digest(shown)) => {
                    found.ignored.insert(field.clone(), setting.digest(shown));
                    "was sent, and GitLab did not apply it: check its version and licence, the settings above this one, \
                     and the credential's role"
                        .into()
                }
                None => {
                    let (desired, seen) = (value.clone(), shown.cloned().unwrap_or_default());
                    let invert = |it: Value| if field == "emailsDisabled" { json!(it != true) } else { it };
                    found.diff = found.diff.compare(field, Some(&invert(desired)), &invert(seen));
                    continue;
                }
            };
            found.unapplied.push(format!("{field} {why}"));
        }
        found
    }
}

fn bodies<'a>(settings: impl Iterator<Item = &'a Setting>) -> (Value, Value) {
    let (mut main, mut push_rule) = (json!({}), json!({}));
    for setting in settings {
        let body = match setting.section() {
            None => &mut main,
            Some(CLEANUP) => &mut main["container_expiration_policy_attributes"],
            Some(_) => &mut push_rule,
        };
        body[&setting.name] = setting.value.clone();
    }
    (main, push_rule)
}

/// Whether `value` is what Go reads a null or a missing field as, and so what upstream's provider stored for one.
fn is_zero(value: &Value) -> bool {
    *value == false || *value == 0 || *value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn topics(list: &Value) -> std::collections::BTreeSet<String> {
    let entries = list.as_array().into_iter().flatten().filter_map(Value::as_str);
    entries.flat_map(|it| it.split(',')).map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(parameters: Value, reply: Value) -> (String, String) {
        let found = Settings::new(&parameters, false).compare(&reply, &IgnoredSettings::new(), Origin::Imported);
        (found.diff.to_string(), found.unapplied.join("; "))
    }

    #[test]
    fn what_the_go_provider_fills_in_causes_no_write() {
        let parameters = json!({
            "ciConfigPath": "", "mirror": false, "mirrorUserId": 0, "tagList": ["b", "A"], "topics": ["a", "b"],
            "emailsDisabled": false, "containerRegistryEnabled": true, "containerRegistryAccessLevel": "private",
            "pushRules": {"maxFileSize": 0},
        });
        let reply = json!({
            "ci_config_path": null, "topics": ["a", "B"], "emails_enabled": true,
            "container_registry_access_level": "private", "push_rule": null,
        });
        assert_eq!(compare(parameters, reply), Default::default());
    }

    #[test]
    fn false_replaces_an_inherited_value_unless_upstream_filled_it_in() {
        let (settings, reply) =
            (Settings::new(&json!({"autoDevopsEnabled": false}), true), json!({"auto_devops_enabled": null}));
        assert!(!settings.compare(&reply, &IgnoredSettings::new(), Origin::Created).diff.is_empty());
        let first = settings.compare(&reply, &IgnoredSettings::new(), Origin::TakenOver);
        assert!(first.diff.is_empty() && settings.compare(&reply, &first.ignored, Origin::Created).diff.is_empty());
    }

    #[test]
    fn a_setting_that_cannot_be_sent_is_reported_with_its_reason() {
        for (parameters, reason) in [
            (json!({"tagList": ["a"], "topics": []}), "tagList is overridden by topics"),
            (json!({"templateName": "rails"}), "only to a project that this object creates"),
            (json!({"buildCoverageRegex": "x"}), "no longer a setting"),
            (json!({"sharedRunnersMinutesLimit": 0}), "allowInstance"),
            (json!({"mirrorUserId": 1}), "allowInstance"),
            (json!({"defaultBranch": "trunk"}), "first push"),
        ] {
            let (diff, unapplied) =
                compare(parameters, json!({"empty_repo": true, "shared_runners_minutes_limit": 400}));
            assert!(diff.is_empty() && unapplied.contains(reason), "{diff} {unapplied}");
        }
    }

    #[test]
    fn an_ignored_setting_is_sent_again_only_after_a_change_on_either_side() {
        let settings = |size: u32| Settings::new(&json!({"pushRules": {"maxFileSize": size}}), true);
        let (unlicensed, licensed) = (json!({}), json!({"push_rule": null}));
        let diff = settings(5).compare(&unlicensed, &IgnoredSettings::new(), Origin::Created).diff;
        assert_eq!(settings(5).for_update(&diff), (json!({}), json!({"max_file_size": 5})));
        let ignored = settings(5).ignored_in(&diff, &unlicensed).collect();
        let is_sent = |size, reply| !settings(size).compare(reply, &ignored, Origin::Created).diff.is_empty();
        assert_eq!([is_sent(5, &unlicensed), is_sent(6, &unlicensed), is_sent(5, &licensed)], [false, true, true]);
    }
}
