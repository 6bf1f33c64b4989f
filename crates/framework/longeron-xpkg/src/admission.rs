//! The admission rule that keeps a managed resource from being deleted without its finalizer.
//!
//! A provider's package cannot hold a ValidatingAdmissionPolicy, and the rule matters most while the provider is down.
//! So it is a webhook that is never called. Its match conditions select the requests to refuse, and the last one fails
//! to evaluate. Under `failurePolicy: Fail` the API server then refuses the request, and quotes that condition.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::yaml::Document;

const KIND: &str = "ValidatingWebhookConfiguration";
/// A field that only the CRDs of Longeron's managed resources have.
const RECORD: &str = "/schema/openAPIV3Schema/properties/status/properties/external/properties/unsettled";

const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// Annotations that the provider writes and manifests lack. `kubectl replace` drops them along with the finalizer, and
/// a person who removes the finalizer leaves them.
const ANNOTATIONS: &str = "['longeron.dev/object-uid', 'longeron.dev/server', 'longeron.dev/created']";

const DELETE_REFUSAL: &str = "This object has lost its finalizer, as happens with kubectl replace, so deleting it now \
    would leave its external resource behind. Start the provider or unpause the object, which puts the finalizer back, \
    and delete it again. To keep the external resource, first set spec.managementPolicies to [Observe].";
const REPLACE_REFUSAL: &str = "This object is being deleted, and replacing it would drop its finalizer and leave its \
    external resource behind. Wait until the provider has deleted it. To keep the external resource, remove only the \
    finalizer, with kubectl edit.";

/// Adds the webhooks for the managed resources in `documents`, if there are any.
///
/// Crossplane gives all of a package's ValidatingWebhookConfigurations one name, so if the package already has
/// one, the webhooks are added to it.
pub(crate) fn add_to(documents: &mut Vec<Document>) -> Result<()> {
    let Some(ours) = configuration(documents) else { return Ok(()) };
    let Some(own) = documents.iter_mut().find(|document| document.value["kind"] == KIND) else {
        documents.push(Document::generated(ours)?);
        return Ok(());
    };
    let mut merged = own.value.clone();
    let mut webhooks: Vec<Value> = match merged["webhooks"].take() {
        Value::Null => Vec::new(),
        given => serde_json::from_value(given).with_context(|| format!("{}: webhooks must be a list", own.origin))?,
    };
    webhooks.retain(|given| items(&ours["webhooks"]).all(|it| it["name"] != given["name"]));
    merged["webhooks"] = webhooks.iter().chain(items(&ours["webhooks"])).cloned().collect();
    *own = Document::generated(merged)?;
    Ok(())
}

/// The configuration for the managed resources in `documents`, or `None` if there are none.
pub(crate) fn configuration(documents: &[Document]) -> Option<Value> {
    let specs = documents.iter().map(|document| &document.value["spec"]);
    let managed = specs.filter(|spec| items(&spec["versions"]).any(|version| version.pointer(RECORD).is_some()));
    let resources: BTreeSet<_> =
        managed.filter_map(|spec| Some((spec["group"].as_str()?, spec["names"]["plural"].as_str()?))).collect();
    if resources.is_empty() {
        return None;
    }
    let package = documents.iter().find(|it| it.value["kind"] == "Provider")?.value["metadata"]["name"].as_str()?;
    let delete = [
        ("not-yet-deleted", "!has(oldObject.metadata.deletionTimestamp)".into()),
        ("replaced", is_replaced("oldObject")),
        ("records-an-external-resource", records_external_resource("oldObject")),
        ("deletes-it", deletes_external_resource("oldObject")),
        ("refuse", refusal(DELETE_REFUSAL)),
    ];
    let replace = [
        ("being-deleted", "has(oldObject.metadata.deletionTimestamp)".into()),
        ("replaced", format!("{} && {}", has_finalizer("oldObject"), is_replaced("object"))),
        ("had-annotations", has_annotations("oldObject")),
        ("records-an-external-resource", records_external_resource("oldObject")),
        ("deletes-it", deletes_external_resource("object")),
        ("refuse", refusal(REPLACE_REFUSAL)),
    ];
    Some(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": package},
        "webhooks": [webhook("DELETE", &resources, &delete), webhook("UPDATE", &resources, &replace)],
    }))
}

fn webhook(operation: &str, resources: &BTreeSet<(&str, &str)>, conditions: &[(&str, String)]) -> Value {
    let rule = |(group, plural): &(&str, &str)| json!({"operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "resources": [plural]});
    let conditions = conditions.iter().map(|(name, expression)| json!({"name": name, "expression": expression}));
    json!({
        "name": format!("{}.finalizer.longeron.dev", operation.to_lowercase()),
        "rules": resources.iter().map(rule).collect::<Value>(),
        "matchConditions": conditions.collect::<Value>(),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        // Required, though unused. Crossplane puts the provider's Service here.
        "clientConfig": {"service": {"name": "never-called", "namespace": "crossplane-system"}},
    })
}

fn has_finalizer(object: &str) -> String {
    format!("(has({object}.metadata.finalizers) && '{FINALIZER}' in {object}.metadata.finalizers)")
}

fn has_annotations(object: &str) -> String {
    format!("(has({object}.metadata.annotations) && {ANNOTATIONS}.exists(key, key in {object}.metadata.annotations))")
}

fn is_replaced(object: &str) -> String {
    format!("!{} && !{}", has_finalizer(object), has_annotations(object))
}

/// Matches an object whose status records an external resource or an unfinished create. The provider restores the
/// finalizer on exactly these objects, so the refusal lasts only until the provider runs.
fn records_external_resource(object: &str) -> String {
    let record = format!("{object}.status.external");
    format!(
        "has({object}.status) && has({record}) && ((has({record}.name) && !has({record}.deletedAt)) || \
         (has({record}.unsettled) && {record}.unsettled.exists(it, !has(it.presumed) || !it.presumed)))"
    )
}

/// An empty list of policies pauses the object, and does not orphan anything.
fn deletes_external_resource(object: &str) -> String {
    let (policies, deletion) = (format!("{object}.spec.managementPolicies"), format!("{object}.spec.deletionPolicy"));
    format!(
        "size({policies}) == 0 || 'Delete' in {policies} || \
         ('*' in {policies} && (!has({deletion}) || {deletion} != 'Orphan'))"
    )
}

/// No object has the field `refused`, so this always fails.
fn refusal(message: &str) -> String {
    format!("\"{message}\" in oldObject.refused")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
