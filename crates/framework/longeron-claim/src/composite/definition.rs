//! The CRDs of a typed composite, which has the shape of Crossplane's `LegacyCluster` XRs.

use anyhow::Result;
use claims_api_types::ClaimNames;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ApiResource;
use longeron_kube::internal::cluster::resource;
use longeron_kube::internal::crd::{
    definition::{Definition, Scope, age_column, column, condition_column},
    fields::{object, string},
    schema,
};
use serde_json::{Value, json};

use super::Composite;
use crate::offer::derive;

pub(super) fn kind<C: Composite>() -> ApiResource {
    resource(C::GROUP, C::VERSION, C::KIND, C::PLURAL)
}

pub(super) fn crds<C: Composite>() -> Result<Vec<CustomResourceDefinition>> {
    let own = C::COLUMNS.iter().map(|it| column(it.name, "string", it.path));
    // The name becomes a label's value.
    let metadata = json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}});
    let fields = [("metadata", metadata), ("spec", spec::<C>()?), ("status", status::<C>()?)];
    let composite = Definition {
        resource: kind::<C>(),
        scope: Scope::Cluster,
        categories: vec!["composite"],
        columns: [condition_column("Synced"), condition_column("Ready")]
            .into_iter()
            .chain(own)
            .chain([age_column()])
            .collect(),
        schema: object(C::DESCRIPTION, &["spec"], fields),
    }
    .build()?;
    let Some([kind, plural]) = C::CLAIM else { return Ok(vec![composite]) };
    let claim =
        derive::crd(plural, &ClaimNames::new(kind, plural), &composite.spec, &composite.spec.versions[0], None)?;
    Ok(vec![composite, claim])
}

fn spec<C: Composite>() -> Result<Value> {
    let reference = || {
        let about = [
            ("apiVersion", "Its group and version."),
            ("kind", "Its kind."),
            ("namespace", "Its namespace."),
            ("name", "Its name."),
        ];
        about.map(|(field, about)| (field, string(about)))
    };
    let child = reference().into_iter().chain([("role", string("What it is to the composite resource."))]);
    let mut spec = schema::of_object::<C::Spec>()?;
    let fields = &mut spec["properties"];
    fields["claimRef"] =
        object("The claim that it is bound to.", &["apiVersion", "kind", "namespace", "name"], reference());
    fields["resourceRefs"] = json!({
        "type": "array",
        "description": "Its children. The controller names each one here before creating it.",
        "items": object("A child.", &["apiVersion", "kind", "name", "role"], child),
    });
    let about = "Where its connection details go. By default, to a Secret named by its UID, beside the controller.";
    fields["writeConnectionSecretToRef"] = object(about, &["namespace", "name"], reference().into_iter().skip(2));
    Ok(spec)
}

fn status<C: Composite>() -> Result<Value> {
    let mut status = schema::of_status::<C::Status>()?;
    let about = "The conditions that its claim shows too.";
    let types = ("claimConditionTypes", json!({"type": "array", "description": about, "items": {"type": "string"}}));
    for (name, field) in derive::common_status()?.into_iter().chain([types]) {
        status["properties"][name] = field;
    }
    Ok(status)
}
