//! CEL rules that refuse a new value, and leave alone an object that is already stored with it.
//!
//! An ordinary rule would refuse every write to such an object, including the removal of its finalizer. Kubernetes
//! ratchets rules only from 1.30, and then only while the value that a rule is attached to stays the same.
//!
//! A type declares such rules under [`KEY`], as it would under `x-kubernetes-validations`. Each becomes two rules at the
//! root of the schema. One is for creates: only a new object has no status, because a stored one gets the default. The
//! other refuses an update that breaks a rule which the old object kept.

use serde_json::{Value, json};

/// The schema extension that holds a list of `rule` and `message`.
pub const KEY: &str = "x-longeron-checks";
/// At the root of a schema, an expression that exempts an object from all checks.
pub const EXEMPTION: &str = "x-longeron-exempt";
/// How the rules for creates begin.
const IS_STORED: &str = "has(self.status) || ";

/// The CEL expression for the field at `path`, such as `.spec.namespace`, of `self`.
pub fn select(path: &str) -> String {
    const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null \
                            package return true var void while";
    let escaped = |name: &str| match RESERVED.split(' ').any(|word| word == name) {
        true => format!(".__{name}__"),
        false => {
            format!(".{}", name.replace("__", "__underscores__").replace('-', "__dash__").replace('/', "__slash__"))
        }
    };
    ["self".into()].into_iter().chain(path.split('.').skip(1).map(escaped)).collect()
}

/// `rule` with the variable `self` replaced. A field such as `selfLink` or `self` keeps its name.
pub fn rebase(rule: &str, to: &str) -> String {
    let words = rule.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let (mut rebased, mut is_field) = (String::new(), false);
    for word in words {
        match word
            .strip_prefix("self")
            .filter(|rest| !is_field && !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
        {
            Some(rest) => rebased.extend([to, rest]),
            None => rebased.push_str(word),
        }
        is_field = word.ends_with('.');
    }
    rebased
}

/// Moves the checks of `schema`, whose status must have a default, to its root.
pub(super) fn hoist(schema: &mut Value) {
    let exemption = schema.as_object_mut().and_then(|root| root.remove(EXEMPTION));
    let exemption: Vec<_> = exemption.iter().filter_map(Value::as_str).map(Into::into).collect();
    let mut rules = Vec::new();
    collect(schema, "", &exemption, &mut rules);
    if !rules.is_empty() {
        let all = &mut schema["x-kubernetes-validations"];
        *all = all.as_array().into_iter().flatten().cloned().chain(rules).collect();
    }
}

/// Whether `rule` came from a check, and so holds for a claim as it does for the composite with the same spec.
pub fn is_check(rule: &Value) -> bool {
    let is_for_spec = rule["fieldPath"].as_str().is_some_and(|path| path.starts_with(".spec"));
    is_for_spec
        && rule["rule"].as_str().is_some_and(|it| it.starts_with(IS_STORED) || it.contains(") || !(!has(oldSelf."))
}

/// `unless` are the expressions that make a check at `path` pass, such as the absence of a parent.
fn collect(node: &mut Value, path: &str, unless: &[String], rules: &mut Vec<Value>) {
    let checks = node.as_object_mut().and_then(|node| node.remove(KEY));
    for check in checks.iter().filter_map(Value::as_array).flatten() {
        let own = format!("({})", rebase(check["rule"].as_str().unwrap_or_default(), &select(path)));
        let holds = unless.iter().chain([&own]).map(String::as_str).collect::<Vec<_>>().join(" || ");
        let held = rebase(&holds, "oldSelf");
        for rule in [format!("{IS_STORED}{holds}"), format!("({holds}) || !({held})")] {
            rules.push(json!({"rule": rule, "message": check["message"], "fieldPath": path}));
        }
    }
    let Some(Value::Object(fields)) = node.get_mut("properties") else { return };
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        collect(field, &path, &[unless, &[format!("!has({})", select(&path))]].concat(), rules);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_s_name_stays_a_name() {
        assert_eq!(rebase("has(self.selfLink) || self.self == self", "x"), "has(x.selfLink) || x.self == x");
        assert_eq!(select(".spec.namespace.a-b"), "self.spec.__namespace__.a__dash__b");
    }

    #[test]
    fn a_check_becomes_a_rule_for_creates_and_one_for_updates() {
        let size = json!({KEY: [{"rule": "self > 0", "message": "too small"}]});
        let mut schema = json!({"properties": {"spec": {"properties": {"size": size}}}});
        hoist(&mut schema);
        let rules = schema["x-kubernetes-validations"].as_array().unwrap();
        let holds = "!has(self.spec) || !has(self.spec.size) || (self.spec.size > 0)";
        let held = "!has(oldSelf.spec) || !has(oldSelf.spec.size) || (oldSelf.spec.size > 0)";
        assert_eq!(rules[0]["rule"], format!("has(self.status) || {holds}"));
        assert_eq!(rules[1]["rule"], format!("({holds}) || !({held})"));
        assert!(rules.iter().all(is_check) && !schema.to_string().contains(KEY));
    }
}
