//! Who may do what with a `ClusterProviderConfig`: its `spec.access`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Prerequisite;

/// Stands for the object's namespace in a path. Paths are compared in lower case.
const NAMESPACE: &str = "$(namespace)";

/// Lets some namespaces use this config. One rule must allow the whole of what an object asks for.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessRule {
    /// The namespaces, by name or by a pattern such as `team-*`.
    #[schemars(length(min = 1, max = 1000), inner(length(min = 1, max = 63), pattern(r"^[a-z0-9*?-]+$")))]
    namespaces: Vec<String>,
    /// Where in the external system the resources may be, such as `acme/$(NAMESPACE)`. A path covers all that is below
    /// it. `$(NAMESPACE)` is the object's namespace, `*` matches within one segment, and case does not matter. If this
    /// is left out, they may be anywhere.
    #[schemars(
        length(min = 1, max = 1000),
        inner(length(min = 1, max = 1024), pattern(r"^/?([^$:/\s]|\$\(NAMESPACE\))([^$:\s]|\$\(NAMESPACE\))*$"))
    )]
    paths: Option<Vec<String>>,
    /// The kinds, such as `Runner`, or `Runner.projects` for one API group. If this is left out, all kinds.
    #[schemars(length(min = 1, max = 100), inner(length(min = 1, max = 317)))]
    kinds: Option<Vec<String>>,
    /// Whether an object may manage or observe a resource that it did not create.
    #[serde(default)]
    allow_import: bool,
    /// Whether an object may have a resource that serves the whole external system, such as an instance runner.
    #[serde(default)]
    allow_instance: bool,
}

/// What limits the use that an object makes of its provider config.
#[derive(Clone, Debug, Default)]
pub enum Access {
    /// The object is cluster-scoped, so its author is trusted.
    #[default]
    Unrestricted,
    /// The config is in the object's namespace, so its credential is the only limit.
    OwnConfig,
    /// The config is a `ClusterProviderConfig`.
    Shared(Grant),
}

/// The rules of one config, as they apply to one namespace and kind.
#[derive(Clone, Debug)]
pub struct Grant {
    config: Arc<str>,
    rules: Arc<[AccessRule]>,
    namespace: String,
    /// `kind.group`, in lower case.
    kind: String,
}

/// Where an external resource is, or would be created.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Place {
    /// The server has not said yet.
    #[default]
    Unread,
    /// It serves the whole external system.
    Instance,
    /// It is at this path.
    At(String),
    /// The server shows no such place, or the connector has no paths.
    Nowhere,
}

/// What an object asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// To create its first resource.
    Create,
    /// To manage or observe a resource that it did not create.
    Import,
    /// To go on managing its resource, or to create that again.
    Keep,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// A rule allows it.
    Allowed,
    /// It depends on the path, which is [`Place::Unread`].
    NeedsPath,
    /// Says which rule is missing. It names nothing of other tenants, and does not say whether the place exists.
    Refused(String),
}

impl Grant {
    /// `kind` is `kind.group`.
    pub fn new(config: Arc<str>, rules: Arc<[AccessRule]>, namespace: &str, kind: &str) -> Self {
        Self { config, rules, namespace: namespace.into(), kind: kind.to_lowercase() }
    }

    /// Whether the config has no rules, so that an object may use only the [prerequisites](crate::Prerequisite) that its
    /// namespace created.
    pub fn has_no_rules(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether a rule for this namespace and kind has `allowInstance`.
    pub fn allows_instance(&self) -> bool {
        self.rules.iter().any(|it| it.allow_instance && it.has_namespace(&self.namespace) && it.has_kind(&self.kind))
    }

    /// Why the namespace may not use `foreign`, which it did not create.
    pub fn refuse_prerequisite(&self, foreign: &Prerequisite) -> String {
        let (Self { config, namespace, .. }, Prerequisite { field, kind, .. }) = (self, foreign);
        format!(
            "the ClusterProviderConfig {config} has no spec.access, so spec.forProvider.{field} must name what a {kind} \
             in the namespace {namespace} created: name such a {kind}, or ask for a rule whose paths include this one"
        )
    }

    /// Decides on `request` for a resource in `place`.
    pub fn check(&self, request: Request, place: &Place) -> Verdict {
        let (is_import, is_instance) = (request == Request::Import, *place == Place::Instance);
        let refused = |what: &str| {
            let Self { config, namespace, .. } = self;
            Verdict::Refused(format!(
                "no rule in spec.access of the ClusterProviderConfig {config} lets the namespace {namespace} {what}"
            ))
        };
        let (import, instance) = (
            "import this resource: ask for a rule with allowImport: true",
            "have a resource that serves the whole instance: ask for a rule with allowInstance: true",
        );
        if self.rules.is_empty() {
            return match request {
                Request::Import => refused(import),
                Request::Create if is_instance => refused(instance),
                Request::Create | Request::Keep => Verdict::Allowed,
            };
        }
        let mut rules: Vec<_> = self.rules.iter().filter(|rule| rule.has_namespace(&self.namespace)).collect();
        let mut none_has = |test: &dyn Fn(&AccessRule) -> bool| {
            rules.retain(|rule| test(rule));
            rules.is_empty()
        };
        if none_has(&|_| true) {
            refused("use it: ask for a rule whose namespaces include this one")
        } else if none_has(&|rule| rule.has_kind(&self.kind)) {
            refused("use this kind: ask for a rule whose kinds include it")
        } else if none_has(&|rule| rule.allow_import || !is_import) {
            refused(import)
        } else if none_has(&|rule| rule.allow_instance || !is_instance) {
            refused(instance)
        } else if !none_has(&|rule| rule.covers(&self.namespace, place)) {
            Verdict::Allowed
        } else if *place == Place::Unread {
            Verdict::NeedsPath
        } else {
            let verb = if is_import { "import from" } else { "use" };
            refused(&format!(
                "{verb} the place that the spec names: check the spec, or ask for a rule whose paths include it"
            ))
        }
    }
}

impl AccessRule {
    fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|pattern| matches(pattern, namespace))
    }

    fn has_kind(&self, kind: &str) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(|name| names_kind(name, kind)))
    }

    fn covers(&self, namespace: &str, place: &Place) -> bool {
        match (&self.paths, place) {
            (None, _) | (_, Place::Instance) => true,
            (Some(paths), Place::At(path)) => {
                let path = path.to_lowercase();
                paths.iter().any(|allowed| is_within(&path, &allowed.to_lowercase().replace(NAMESPACE, namespace)))
            }
            (Some(_), Place::Unread | Place::Nowhere) => false,
        }
    }
}

/// Whether `name`, such as `Runner` or `Runner.projects`, means `kind`, which is `kind.group` in lower case.
pub fn names_kind(name: &str, kind: &str) -> bool {
    kind.strip_prefix(&name.trim().to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn matches(pattern: &str, text: &str) -> bool {
    if pattern.contains(['*', '?']) { WildMatch::new(pattern).matches(text) } else { pattern == text }
}

/// Whether `path` is `allowed` or lies below it, by whole segments.
fn is_within(path: &str, allowed: &str) -> bool {
    let mut segments = path.split('/');
    allowed.trim_matches('/').split('/').all(|pattern| segments.next().is_some_and(|it| matches(pattern, it)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::{Request::*, *};

    fn check(rules: &Value, namespace: &str, request: Request, place: &Place) -> Verdict {
        let rules: Vec<AccessRule> = from_value(rules.clone()).unwrap();
        Grant::new("shared".into(), rules.into(), namespace, "Runner.projects.example.org").check(request, place)
    }

    fn at(path: &str) -> Place {
        Place::At(path.into())
    }

    #[test]
    fn one_rule_must_allow_the_whole_request() {
        let none = json!([]);
        let rules = json!([
            {"namespaces": ["team-*"], "paths": ["Acme/$(NAMESPACE)", "/shared/*/ci/"]},
            {"namespaces": ["team-a"], "paths": ["legacy"], "allowImport": true},
            {"namespaces": ["platform"], "paths": ["infra"], "allowInstance": true},
            {"namespaces": ["groups"], "kinds": ["Runner.groups", "Run"]},
            {"namespaces": ["projects"], "kinds": ["runner.projects"]},
        ]);
        for (rules, namespace, request, place, missing) in [
            (&none, "any", Create, Place::Unread, None),
            (&none, "any", Create, Place::Instance, Some("allowInstance")),
            (&none, "any", Import, Place::Unread, Some("allowImport")),
            (&none, "any", Keep, Place::Instance, None),
            (&rules, "other", Keep, at("acme/other"), Some("namespaces")),
            (&rules, "team-a", Create, at("acme/team-a"), None),
            (&rules, "team-a", Create, at("ACME/Team-A/sub/app"), None),
            (&rules, "team-a", Create, at("shared/tools/ci/app"), None),
            (&rules, "team-a", Create, at("acme/team-ab"), Some("paths")),
            (&rules, "team-a", Create, at("acme"), Some("paths")),
            (&rules, "team-a", Create, at("shared/a/b/ci"), Some("paths")),
            (&rules, "team-a", Keep, at("acme/team-b/app"), Some("paths")),
            (&rules, "team-a", Create, Place::Nowhere, Some("paths")),
            (&rules, "team-a", Import, at("legacy/app"), None),
            (&rules, "team-a", Import, at("acme/team-a"), Some("paths")),
            (&rules, "team-b", Import, at("legacy/app"), Some("allowImport")),
            (&rules, "team-a", Keep, Place::Instance, Some("allowInstance")),
            (&rules, "platform", Create, Place::Instance, None),
            (&rules, "platform", Import, Place::Instance, Some("allowImport")),
            (&rules, "groups", Create, at("a"), Some("kinds")),
            (&rules, "projects", Create, Place::Unread, None),
        ] {
            match (check(rules, namespace, request, &place), missing) {
                (Verdict::Allowed, None) => {}
                (Verdict::Refused(why), Some(field)) if why.rsplit("ask for").next().unwrap().contains(field) => {}
                (verdict, _) => panic!("{namespace} {request:?} {place:?}: {verdict:?}"),
            }
        }
        assert_eq!(check(&rules, "team-a", Create, &Place::Unread), Verdict::NeedsPath);
    }

    #[test]
    fn a_refusal_is_the_same_for_a_place_that_does_not_exist() {
        let rules = json!([{"namespaces": ["a"], "paths": ["ours"]}, {"namespaces": ["b"], "paths": ["theirs"]}]);
        let refusal = check(&rules, "a", Create, &at("theirs/app"));
        assert_eq!(refusal, check(&rules, "a", Create, &Place::Nowhere));
        assert!(!format!("{refusal:?}").contains("theirs"));
    }

    #[test]
    fn fuzz_a_path_is_allowed_only_below_the_namespace_s_own() {
        let rules = json!([{"namespaces": ["a"], "paths": ["acme/$(NAMESPACE)"]}]);
        fuzz::text(&["acme/a/app", "ACME/a", "acme/$(NAMESPACE)", "acme/*"], |path| {
            let is_below = format!("{}/", path.to_lowercase()).starts_with("acme/a/");
            assert_eq!(check(&rules, "a", Create, &at(path)) == Verdict::Allowed, is_below);
        });
    }
}
