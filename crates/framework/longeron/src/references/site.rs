//! Finds the places in a spec that a reference applies to, and decides what each needs. No I/O.

use std::collections::BTreeMap;

use longeron_core::{
    Reference,
    wire::{Managed, keys},
};
use serde::Deserialize;
use serde_json::Value;

/// An `xRef` or an `xSelector`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pointer {
    pub(super) name: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) match_labels: BTreeMap<String, String>,
    pub(super) match_controller_ref: bool,
    policy: Policy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Policy {
    resolve: String,
    resolution: String,
}

impl Pointer {
    pub(super) fn is_optional(&self) -> bool {
        self.policy.resolution == "Optional"
    }

    /// Where a referrer in the namespace `own` looks.
    pub(super) fn namespace<'a>(&'a self, own: Option<&'a str>) -> Option<&'a str> {
        own.map(|own| self.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(own))
    }
}

/// What is to be done about one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// Its value must come from the targets, and it is an error if it cannot.
    Resolve,
    /// We resolved its value, which may follow the targets.
    Follow,
    /// Its value is the user's, or is pinned.
    Keep,
}

/// One parameter, with the fields beside it.
#[derive(Debug)]
pub(super) struct Site {
    /// The JSON pointer of the object that has the parameter, within `spec.forProvider`.
    pub(super) parent: String,
    /// The path of the field that `pointers` come from, for messages.
    pub(super) field: String,
    pub(super) value: Option<Value>,
    /// The selector, or else each named target.
    pub(super) pointers: Vec<Pointer>,
    /// The targets that `xRef` names now.
    pub(super) names: Vec<String>,
    /// The line of the annotation that says where the value came from.
    pub(super) origin: Option<String>,
    pub(super) need: Need,
}

/// The annotation that says where the values of a reference came from.
pub(super) fn annotation(reference: &Reference) -> String {
    format!("{}{}", keys::RESOLVED, reference.field)
}

/// A line of that annotation.
pub(super) fn origin(value: &Value, names: &[String]) -> String {
    format!("{value} {}", if names.is_empty() { ",".into() } else { names.join(",") })
}

/// Each place in `object` that has an `xRef` or an `xSelector` of `reference`.
pub(super) fn sites(object: &Managed, reference: &Reference) -> Vec<Site> {
    let origins = object.meta.annotation(&annotation(reference)).unwrap_or_default();
    let mut parents = vec![(String::new(), &object.spec.for_provider)];
    for step in reference.path().0 {
        let children = parents.into_iter().flat_map(|(path, parent)| match &parent[step] {
            Value::Array(items) => items.iter().enumerate().map(|(n, it)| (format!("{path}/{step}/{n}"), it)).collect(),
            child => vec![(format!("{path}/{step}"), child)],
        });
        parents = children.collect();
    }
    parents.into_iter().filter_map(|(path, parent)| site(path, parent, reference, origins)).collect()
}

fn site(path: String, parent: &Value, reference: &Reference, origins: &str) -> Option<Site> {
    let [by_name, by_labels] = reference.siblings();
    let named = parent.get(&by_name).and_then(|it| match reference.is_list {
        true => Vec::deserialize(it).ok(),
        false => Some(vec![Pointer::deserialize(it).ok()?]),
    });
    let selector = parent.get(&by_labels).and_then(|it| Pointer::deserialize(it).ok());
    let names: Vec<_> = named.iter().flatten().filter_map(|it| it.name.clone()).collect();
    let value = parent.get(reference.path().1).filter(|it| !it.is_null() && *it != "");
    let has_value = value.is_some_and(|it| it.as_array().is_none_or(|items| !items.is_empty()));

    let lines = || origins.lines().filter(|line| value.is_some_and(|it| line.starts_with(&format!("{it} "))));
    let current = lines().find(|line| value.is_some_and(|value| *line == origin(value, &names)));
    let is_outdated = current.is_none() && lines().next().is_some() && named.is_some();
    let has_policy = |policy| named.iter().flatten().any(|it| it.policy.resolve == policy);
    let is_pinned =
        has_policy("IfNotPresent") || selector.as_ref().is_some_and(|it| it.policy.resolve == "IfNotPresent");
    let (need, by_selector) = match &selector {
        Some(selector) if selector.policy.resolve == "Always" => (Need::Resolve, true),
        _ if !has_value && names.is_empty() => (Need::Resolve, true),
        _ if !has_value || is_outdated || (selector.is_none() && has_policy("Always")) => (Need::Resolve, false),
        _ if current.is_some() && !is_pinned => (Need::Follow, false),
        _ => (Need::Keep, false),
    };
    let (pointers, sibling) = match selector.filter(|_| by_selector) {
        Some(selector) => (vec![Pointer { name: None, ..selector }], by_labels),
        None => (named?, by_name),
    };
    let field = format!("spec.forProvider{}.{sibling}", path.replace('/', "."));
    Some(Site { parent: path, field, value: value.cloned(), pointers, names, origin: current.map(Into::into), need })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const X: Reference = Reference::new("x", "a.org/v1", "A", "as");

    fn needs(reference: &Reference, parameters: Value, origins: Option<&str>) -> Vec<(Need, String)> {
        let mut object = Managed::default();
        object.spec.for_provider = parameters;
        object.meta.annotations.set(&annotation(reference), origins);
        sites(&object, reference).into_iter().map(|it| (it.need, it.field.replace("spec.forProvider.", ""))).collect()
    }

    #[test]
    fn a_value_wins_then_the_ref_then_the_selector_unless_a_policy_says_always() {
        let (plain, always) = (json!({"name": "a"}), json!({"name": "a", "policy": {"resolve": "Always"}}));
        for (parameters, followed) in [
            (json!({}), None),
            (json!({"x": 1, "xRef": plain}), None),
            (json!({"x": "", "xRef": plain}), Some("xRef")),
            (json!({"xRef": plain, "xSelector": {}}), Some("xRef")),
            (json!({"xSelector": {}}), Some("xSelector")),
            (json!({"x": 1, "xRef": always}), Some("xRef")),
            (json!({"x": 1, "xRef": always, "xSelector": {}}), None),
            (json!({"x": 1, "xRef": plain, "xSelector": {"policy": {"resolve": "Always"}}}), Some("xSelector")),
        ] {
            let resolved = needs(&X, parameters.clone(), None).pop().filter(|(need, _)| *need == Need::Resolve);
            assert_eq!(resolved.map(|(_, field)| field).as_deref(), followed, "{parameters}");
        }
    }

    #[test]
    fn only_a_value_that_we_resolved_follows_its_ref() {
        let need = |reference, origin| needs(&X, json!({"x": 1, "xRef": reference}), Some(origin))[0].0;
        let found = ["1 a", "1 b", "2 a", "12 b", "junk"].map(|origin| need(json!({"name": "b"}), origin));
        assert_eq!(found, [Need::Resolve, Need::Follow, Need::Keep, Need::Keep, Need::Keep]);
        assert_eq!(need(json!({"name": "b", "policy": {"resolve": "IfNotPresent"}}), "1 b"), Need::Keep);
    }

    #[test]
    fn a_path_passes_through_lists_and_a_list_follows_its_refs() {
        let nested = Reference::new("a.b.x", "a.org/v1", "A", "as");
        let parameters = json!({"a": [{"b": {"x": 1, "xRef": {"name": "p"}}}, {}, {"b": {"xSelector": {}}}]});
        let expected = [(Need::Follow, "a.0.b.xRef".into()), (Need::Resolve, "a.2.b.xSelector".into())];
        assert_eq!(needs(&nested, parameters, Some("7 q\n1 p")), expected);
        let need = |refs| needs(&X.list(), json!({"x": ["1"], "xRefs": refs}), Some(r#"["1"] p"#))[0].0;
        let refs = [json!([{"name": "p"}]), json!([{"name": "p"}, {"name": "q"}]), json!([])];
        assert_eq!(refs.map(need), [Need::Follow, Need::Resolve, Need::Resolve]);
    }
}
