//! Fields that name another object.

use anyhow::{Context, Result, ensure};
use longeron_core::{Reference, wire::keys};
use longeron_kube::internal::crd::fields::{Field, choice, defaulted, object, string};
use serde_json::{Value, json};

use super::paths;
use crate::family::Scope;

/// The longest name of an annotation, after its prefix.
const MAX_ANNOTATION: usize = 63;

/// Adds `xRef` and `xSelector` beside the parameter `x`.
pub(super) fn inject(parameters: &mut Value, reference: &Reference, scope: Scope) -> Result<()> {
    let (path, (parents, name)) = (reference.field, reference.path());
    let longest = MAX_ANNOTATION - keys::RESOLVED.rsplit('/').next().unwrap_or_default().len();
    ensure!(
        path.len() <= longest,
        "the path of the reference {path} is longer than {longest} characters: shorten a name"
    );
    check_type(paths::find(parameters, path).context("a reference names no parameter")?, reference)?;
    let mut parent = parameters;
    for step in parents {
        parent = &mut parent["properties"][step];
        if parent["type"] == "array" {
            parent = &mut parent["items"];
        }
    }
    let [named, selector] = reference.siblings();
    parent["properties"][&named] = match by_name(reference, scope) {
        one if reference.is_list => json!({"type": "array", "description": one["description"], "items": one}),
        one => one,
    };
    parent["properties"][selector] = by_labels(reference, &named, scope);
    // A manifest that uses either of them leaves the parameter out, even if the connector always gets it.
    if let Some(Value::Array(required)) = parent.get_mut("required") {
        required.retain(|it| it != name);
    }
    Ok(())
}

fn check_type(parameter: &Value, reference: &Reference) -> Result<()> {
    let (path, is_list) = (reference.field, parameter["type"] == "array");
    let fix = |is_wanted| if is_wanted { "add" } else { "remove" };
    ensure!(is_list == reference.is_list, "the reference {path} does not fit its parameter: {} .list()", fix(is_list));
    let type_ = &if is_list { &parameter["items"] } else { parameter }["type"];
    ensure!(
        type_ == "string" || type_ == "integer",
        "the parameter {path} has a reference: make it text or an integer"
    );
    let is_integer = type_ == "integer";
    ensure!(
        is_integer == reference.integer,
        "the reference {path} does not fit its parameter: {} .integer()",
        fix(is_integer)
    );
    Ok(())
}

/// `providerConfigRef`, for a resource of this scope.
pub(super) fn provider_config(description: &str, scope: Scope) -> Value {
    let name = ("name", string("The provider config's name."));
    match scope {
        Scope::Cluster => {
            let unused = "Accepted for compatibility, and has no effect: the provider config is always needed.";
            object(description, &["name"], [name, ("policy", policy(unused))])
        }
        Scope::Namespaced => {
            let kind = string("`ClusterProviderConfig`, or `ProviderConfig` for one in this object's namespace.");
            object(description, &["kind", "name"], [name, ("kind", kind)])
        }
    }
}

fn by_name(reference: &Reference, scope: Scope) -> Value {
    let (kind, field) = (reference.kind, reference.path().1);
    let value = reference.status_field.map_or("external name".into(), |path| format!("`status.atProvider.{path}`"));
    let (which, ready) =
        (if reference.is_list { "each" } else { "the" }, if reference.needs_ready { ", once it is Ready" } else { "" });
    let description = format!("Names {which} {kind} whose {value} fills in `{field}`{ready}.");
    let name = ("name", string(&format!("The {kind}'s name.")));
    object(&description, &["name"], common(kind, scope).chain([name]))
}

fn by_labels(reference: &Reference, named: &str, scope: Scope) -> Value {
    let (kind, which) = (reference.kind, if reference.is_list { "every" } else { "one" });
    let description = format!("Picks {which} {kind} by its labels, and records the choice in `{named}`.");
    let labels = json!({
        "type": "object",
        "additionalProperties": {"type": "string"},
        "description": format!("Labels that the {kind} must all have."),
    });
    let controller = json!({
        "type": "boolean",
        "description": format!("Whether the {kind} must also share this object's controller, such as a composite."),
    });
    object(&description, &[], common(kind, scope).chain([("matchLabels", labels), ("matchControllerRef", controller)]))
}

fn common(kind: &str, scope: Scope) -> impl Iterator<Item = Field<'static>> {
    let namespace = string(&format!("Where to look for the {kind}. By default, in this object's namespace."));
    let policy = policy(&format!("When to look for the {kind}, and what happens if there is none."));
    (scope == Scope::Namespaced).then_some(("namespace", namespace)).into_iter().chain([("policy", policy)])
}

fn policy(description: &str) -> Value {
    let resolution = choice(
        "With `Required`, this object waits until the other is found. With `Optional`, it goes on without.",
        &["Required", "Optional"],
    );
    let resolve = choice(
        "`IfNotPresent` looks only until there is a value. `Always` keeps the value up to date, and replaces one that you \
         gave. By default, a value that the provider filled in follows the object that it came from.",
        &["Always", "IfNotPresent"],
    );
    object(description, &[], [("resolution", defaulted("Required".into(), resolution)), ("resolve", resolve)])
}
