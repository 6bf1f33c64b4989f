//! Derives a claim's CRD from its composite's.

use anyhow::Result;
use claims_api_types::ClaimNames;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition as Crd, CustomResourceDefinitionSpec as CrdSpec,
    CustomResourceDefinitionVersion as Version,
};
use longeron_core::wire::Conditions;
use longeron_kube::internal::{
    cluster::resource,
    crd::{
        checks,
        definition::{Definition, Scope, age_column, column, condition_column},
        fields::{choice, defaulted, integer, object, string, time},
        schema,
    },
};
use serde_json::{Map, Value, json};

use crate::{
    claim::{SELECTION, SPEC_MACHINERY, STATUS_MACHINERY},
    keys,
};

/// The CRD of the claim for this `version` of a `composite`, with the defaults that the API server would add.
pub(crate) fn crd(
    offer: &str,
    names: &ClaimNames,
    composite: &CrdSpec,
    version: &Version,
    delete_policy: Option<&str>,
) -> Result<Crd> {
    let (group, root) = (&composite.group, root_schema(version));
    let mut schema = json!({
        "type": "object",
        "description": root["description"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            // The name becomes a label's value.
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
            "spec": spec(part(&root, "spec"), delete_policy.unwrap_or("Background")),
            "status": status(part(&root, "status"))?,
        },
    });
    if schema["properties"]["spec"]["required"].is_array() {
        schema["required"] = json!(["spec"]);
    }
    let checks: Vec<_> =
        root["x-kubernetes-validations"].as_array().into_iter().flatten().filter(|it| checks::is_check(it)).collect();
    if !checks.is_empty() {
        schema["x-kubernetes-validations"] = json!(checks);
    }
    let (resource, columns) = (resource(group, &version.name, &names.kind, &names.plural), columns(version));
    let mut crd = Definition { resource, scope: Scope::Namespaced, categories: Vec::new(), columns, schema }.build()?;

    let categories = names.categories.iter().flatten().filter(|it| *it != "claim").cloned();
    crd.spec.names.categories = Some(categories.chain(["claim".into()]).collect());
    crd.spec.names.singular = names.singular.clone().or(crd.spec.names.singular);
    crd.spec.names.short_names = names.short_names.clone().filter(|it| !it.is_empty());
    for subresources in crd.spec.versions.iter_mut().flat_map(|it| &mut it.subresources) {
        subresources.scale = version.subresources.as_ref().and_then(|it| it.scale.clone());
    }
    let annotations = crd.metadata.annotations.insert([(keys::OFFER.into(), offer.into())].into());
    annotations.insert(keys::OFFERED.into(), format!("{}.{group}", composite.names.plural));
    if ["k8s.io", "kubernetes.io"].iter().any(|domain| format!(".{group}").ends_with(&format!(".{domain}"))) {
        annotations.insert("api-approved.kubernetes.io".into(), "unapproved, derived by a ClaimOffer".into());
    }
    Ok(crd)
}

/// The schema of a version. It is the user's, and is edited as JSON.
pub(super) fn root_schema(version: &Version) -> Value {
    json!(version.schema.as_ref().map(|it| &it.open_api_v3_schema))
}

/// The schema of the composite's spec or status.
pub(super) fn part(root: &Value, name: &str) -> Value {
    const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
    let mut part = match &root["properties"][name] {
        Value::Null if root[OPEN] == true => json!({OPEN: true}),
        Value::Null => json!({}),
        // A map cannot have named fields beside its values.
        part if !part["additionalProperties"].is_null() => json!({OPEN: true}),
        part => part.clone(),
    };
    part["type"] = json!("object");
    part
}

fn spec(mut spec: Value, delete_policy: &str) -> Value {
    let nested = spec["properties"]["crossplane"]["properties"].clone();
    drop_fields(&mut spec, &SPEC_MACHINERY);
    if let Some(spec) = spec.as_object_mut() {
        // A rule such as `self == oldSelf` would refuse the write of `resourceRef`.
        let freezes = |rule: &Value| {
            rule["rule"].as_str().is_some_and(|it| it.split("oldSelf").skip(1).any(|rest| !rest.starts_with('.')))
        };
        edit(spec, "x-kubernetes-validations", |rules| rules.as_array_mut().map(|it| it.retain(|rule| !freezes(rule))));
    }
    for field in SELECTION {
        if let Some(mut schema) = nested.get(field).or(spec["properties"].get(field)).cloned() {
            // The XR gets these defaults itself. On the claim they would look like its author's choice.
            schema.as_object_mut().map(|schema| schema.remove("default"));
            spec["properties"][field] = schema;
        }
    }
    let reference = [
        ("apiVersion", string("The composite resource's group and version.")),
        ("kind", string("Its kind.")),
        ("name", string("Its name.")),
    ];
    let about = "The composite resource that this claim is bound to. Leave it out to get a new one.";
    spec["properties"]["resourceRef"] = object(about, &["apiVersion", "kind", "name"], reference);
    let about = "Whether a deleted claim goes at once, or only after its composite resource and what that composed.";
    spec["properties"]["compositeDeletePolicy"] =
        defaulted(json!(delete_policy), choice(about, &["Background", "Foreground"]));
    let about = "The Secret, in the claim's namespace, that gets a copy of the connection details.";
    spec["properties"]["writeConnectionSecretToRef"] = object(about, &["name"], [("name", string("Its name."))]);
    spec
}

/// A claim's status is a copy of the XR's, and is also written before the XR has one. So its schema drops the
/// composite's defaults, required fields and rules.
fn status(theirs: Value) -> Result<Value> {
    let kept = ["type", "description", "properties", "x-kubernetes-preserve-unknown-fields"];
    let mut status: Value = kept.iter().filter_map(|key| Some((*key, theirs.get(key)?.clone()))).collect();
    drop_fields(&mut status, &STATUS_MACHINERY);
    schema::visit(&mut status, &mut |node| drop(node.remove("x-kubernetes-validations")));
    if let Some(Value::Object(fields)) = status.get_mut("properties") {
        fields.values_mut().filter_map(Value::as_object_mut).for_each(|field| drop(field.remove("default")));
    }
    for (name, field) in common_status()? {
        status["properties"][name] = field;
    }
    Ok(status)
}

/// The status fields that claims and typed XRs share.
pub(crate) fn common_status() -> Result<[(&'static str, Value); 3]> {
    let published = [("lastPublishedTime", time("When its data last changed."))];
    Ok([
        ("conditions", schema::of::<Conditions>()?),
        ("connectionDetails", object("The connection Secret.", &[], published)),
        ("observedGeneration", integer("The `metadata.generation` that this status describes.")),
    ])
}

/// Removes fields from an object's schema, and the rules that mention them. The XR still enforces those.
fn drop_fields(schema: &mut Value, names: &[&str]) {
    let Some(schema) = schema.as_object_mut() else { return };
    let mentions = |rule: &Value| {
        let text = rule
            .get("rule")
            .map_or_else(|| rule.to_string(), |it| format!("{it} {} {}", rule["messageExpression"], rule["fieldPath"]));
        text.split(|c: char| !c.is_alphanumeric()).any(|word| names.contains(&word))
    };
    edit(schema, "properties", |fields| {
        fields.as_object_mut().map(|it| it.retain(|name, _| !names.contains(&name.as_str())))
    });
    for list in ["required", "x-kubernetes-validations"] {
        edit(schema, list, |items| items.as_array_mut().map(|items| items.retain(|item| !mentions(item))));
    }
    let whole = ["allOf", "anyOf", "oneOf", "not", "default"];
    schema.retain(|key, value| !(whole.contains(&key.as_str()) && mentions(value)) && key != "maxProperties");
}

/// Edits a keyword's value, and removes the keyword if that leaves it empty.
fn edit(schema: &mut Map<String, Value>, keyword: &str, edit: impl FnOnce(&mut Value) -> Option<()>) {
    if let Some(mut value) = schema.remove(keyword) {
        edit(&mut value);
        schema.extend((value != json!([]) && value != json!({})).then(|| (keyword.into(), value)));
    }
}

fn columns(composite: &Version) -> Vec<Column> {
    let is_copied = |Column { name, json_path, .. }: &&Column| {
        let field = json_path.strip_prefix(".spec.").and_then(|rest| rest.split(['.', '[']).next()).unwrap_or_default();
        !["SYNCED", "READY", "AGE"].contains(&name.to_uppercase().as_str())
            && !SPEC_MACHINERY.contains(&field)
            && !SELECTION.contains(&field)
    };
    let secret = column("CONNECTION-SECRET", "string", ".spec.writeConnectionSecretToRef.name");
    let theirs = composite.additional_printer_columns.iter().flatten().filter(is_copied).cloned();
    [condition_column("Synced"), condition_column("Ready"), secret]
        .into_iter()
        .chain(theirs)
        .chain([age_column()])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_a_claim_can_meet_are_kept() {
        let rules =
            ["self == oldSelf", "has(self.claimRef)", "self.size >= oldSelf.size"].map(|it| json!({"rule": it}));
        let derived = spec(json!({"type": "object", "x-kubernetes-validations": rules}), "Background");
        assert_eq!(derived["x-kubernetes-validations"], json!([rules[2]]));
    }
}
