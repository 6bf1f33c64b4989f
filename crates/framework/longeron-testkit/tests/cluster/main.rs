//! The test kit against real programs. All tests share one cluster, except the one that kills its own.

mod backup;
mod cleanup;
mod identity;
mod objects;
mod polling;
mod process;
mod startup;

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// A namespaced `Widget` kind in `group`.
fn widget_yaml(group: &str) -> String {
    format!(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Widget, plural: widgets}}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {{status: {{}}}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {{type: object, properties: {{size: {{type: integer, minimum: 1}}}}}}
            status: {{type: object, properties: {{phase: {{type: string}}}}}}
"
    )
}

fn widget_crd(group: &str) -> Result<CustomResourceDefinition> {
    Ok(serde_saphyr::from_str(&widget_yaml(group))?)
}

fn widget(group: &str, namespace: &str, spec: &str) -> String {
    format!("{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: a, namespace: {namespace}}}, spec: {spec}}}")
}
