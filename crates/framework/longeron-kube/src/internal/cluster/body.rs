//! Typed bodies for creates and merge patches.

use std::collections::BTreeMap;

use longeron_core::wire::OwnerRef;
use serde::Serialize;

/// The metadata to write. Unlike `ObjectMeta`, it can remove a label or an annotation, with the value `None`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_references: Option<Vec<OwnerRef>>,
}

/// An object, or a patch to one. `metadata` takes the place of any that `fields` has.
#[derive(Serialize)]
pub struct Body<T = ()> {
    #[serde(flatten)]
    pub fields: T,
    pub metadata: Metadata,
}

impl Metadata {
    #[must_use]
    pub fn label(mut self, key: &str, value: Option<&str>) -> Self {
        self.labels.insert(key.into(), value.map(Into::into));
        self
    }

    #[must_use]
    pub fn annotation(mut self, key: &str, value: Option<&str>) -> Self {
        self.annotations.insert(key.into(), value.map(Into::into));
        self
    }

    #[must_use]
    pub fn owners(self, owners: Vec<OwnerRef>) -> Self {
        Self { owner_references: Some(owners), ..self }
    }

    /// The patch that changes this metadata and nothing else.
    pub fn patch(self) -> Body {
        self.with(())
    }

    /// The body that has this metadata and the other `fields`, such as those of a `Secret`.
    pub fn with<T: Serialize>(self, fields: T) -> Body<T> {
        Body { fields, metadata: self }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_body_has_what_was_set_and_null_for_what_is_removed() {
        let metadata = Metadata::default().label("a", None).annotation("b", Some("c"));
        let written = json!({"labels": {"a": null}, "annotations": {"b": "c"}});
        assert_eq!(json!(metadata.clone().patch()), json!({"metadata": written}));
        let secret = metadata.with(Secret { immutable: Some(true), ..Secret::default() });
        assert_eq!(
            json!(secret),
            json!({"apiVersion": "v1", "kind": "Secret", "immutable": true, "metadata": written})
        );
    }
}
