//! What every CRD has around its schema.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};
use kube::core::ApiResource;
use serde_json::{Value, json};

/// Where the objects of a kind live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Cluster,
    Namespaced,
}

/// A kind with one version.
pub struct Definition {
    pub resource: ApiResource,
    pub scope: Scope,
    pub categories: Vec<&'static str>,
    pub columns: Vec<CustomResourceColumnDefinition>,
    pub schema: Value,
}

impl Definition {
    pub fn build(mut self) -> Result<CustomResourceDefinition> {
        let ApiResource { group, version, kind, plural, .. } = self.resource;
        let has_status = self.schema["properties"].get("status").is_some();
        // kstatus takes an object with no status for healthy, and one with another generation for in progress.
        if self.schema.pointer("/properties/status/properties/observedGeneration").is_some() {
            self.schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        }
        super::checks::hoist(&mut self.schema);
        let crd = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": if self.scope == Scope::Cluster { "Cluster" } else { "Namespaced" },
                "names": {
                    "kind": kind,
                    "listKind": format!("{kind}List"),
                    "plural": plural,
                    "singular": kind.to_lowercase(),
                    "categories": self.categories,
                },
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "subresources": has_status.then(|| json!({"status": {}})),
                    "additionalPrinterColumns": self.columns,
                    "schema": {"openAPIV3Schema": self.schema},
                }],
            },
        });
        serde_path_to_error::deserialize(crd).with_context(|| format!("the schema of {kind} does not fit in a CRD"))
    }
}

pub fn column(name: &str, type_: &str, path: &str) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: path.into(),
        ..Default::default()
    }
}

pub fn condition_column(condition: &str) -> CustomResourceColumnDefinition {
    column(&condition.to_uppercase(), "string", &format!(".status.conditions[?(@.type=='{condition}')].status"))
}

pub fn age_column() -> CustomResourceColumnDefinition {
    column("AGE", "date", ".metadata.creationTimestamp")
}
