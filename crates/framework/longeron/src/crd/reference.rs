//! Fields that name another object.

use anyhow::{Result, ensure};
use longeron_core::Reference;
use longeron_kube::internal::crd::fields::{Field, choice, defaulted, object, string};
use serde_json::{Value, json};

use crate::family::Scope;

/// Adds `xRef` and `xSelector` beside the parameter `x`.
pub(super) fn inject(parameters: &mut Value, reference: &Reference, scope: Scope) -> Result<()> {
    let field = reference.field;
    ensure!(parameters["properties"].get(field).is_some(), "the reference {field} is not among the parameters");
    parameters["properties"][format!("{field}Ref")] = by_name(reference, scope);
    parameters["properties"][format!("{field}Selector")] = by_labels(reference, scope);
    // A manifest that uses either of them leaves the parameter out, even if the connector always gets it.
    if let Some(Value::Array(required)) = parameters.get_mut("required") {
        required.retain(|name| name != field);
    }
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
    let Reference { field, kind, .. } = reference;
    let description = format!("Names the {kind} whose external name fills in `{field}`.");
    let name = ("name", string(&format!("The {kind}'s name.")));
    object(&description, &["name"], common(kind, scope).chain([name]))
}

fn by_labels(reference: &Reference, scope: Scope) -> Value {
    let Reference { field, kind, .. } = reference;
    let description = format!("Picks one {kind} by its labels, and records the choice in `{field}Ref`.");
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
        "`IfNotPresent`, the default, looks only until there is a value. `Always` keeps the value up to date.",
        &["Always", "IfNotPresent"],
    );
    object(description, &[], [("resolution", defaulted("Required".into(), resolution)), ("resolve", resolve)])
}
