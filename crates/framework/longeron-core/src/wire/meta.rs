use serde::{Deserialize, Serialize};

use super::{StringMap, Uid};
use crate::Time;

/// The part of an object's metadata that is worth caching.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "Kubernetes' own fields")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: Uid,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Time,
    pub deletion_timestamp: Option<Time>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerRef>,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "Kubernetes' own fields")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Uid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Meta {
    /// An annotation's value. An empty one counts as absent.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).filter(|value| !value.is_empty())
    }

    /// An annotation that holds a time.
    pub fn time(&self, key: &str) -> Option<Time> {
        self.annotation(key).and_then(super::parse_time)
    }

    /// The owner that controls this object.
    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// Whether `finalizer` is present.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|it| it == finalizer)
    }

    /// The finalizers with this one added or removed, and the rest in their order.
    pub fn finalizers_with(&self, finalizer: &str, present: bool) -> Vec<String> {
        let mut all = self.finalizers.clone();
        if !present {
            all.retain(|it| it != finalizer);
        } else if !self.has_finalizer(finalizer) {
            all.push(finalizer.into());
        }
        all
    }

    /// Whether deletion has been asked for.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}
