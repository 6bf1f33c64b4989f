//! How claims and XRs name each other.

use std::fmt;

use anyhow::{Context, Result};
use kube::core::ApiResource;
use longeron_core::wire::Meta;
use longeron_kube::internal::cluster::{Key, Object};
use serde::{Deserialize, Serialize};

use crate::keys;

/// An object of any kind. Fields that are missing are empty, and then match nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ObjectRef {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl ObjectRef {
    pub(crate) fn new(kind: &ApiResource, key: &Key) -> Self {
        let namespace = key.namespace.as_deref().map(Into::into);
        Self { api_version: kind.api_version.clone(), kind: kind.kind.clone(), namespace, name: key.name.to_string() }
    }

    pub(crate) fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    pub(crate) fn is_a(&self, kind: &ApiResource) -> bool {
        is_kind(&self.api_version, &self.kind, kind)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// An entry of a typed XR's `spec.resourceRefs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildRef {
    #[serde(flatten)]
    pub(crate) object: ObjectRef,
    pub(crate) role: String,
}

impl ChildRef {
    /// The references in the annotation of a claim or its XR. A tenant can write that annotation, so references outside
    /// the claim's `namespace` are dropped.
    pub(crate) fn in_annotation(object: &Meta, namespace: Option<&str>) -> Result<Vec<Self>> {
        let Some(text) = object.annotation(keys::RESOURCE_REFS) else { return Ok(Vec::new()) };
        let all = serde_json::from_str(text)
            .with_context(|| format!("the annotation {} does not decode: remove it", keys::RESOURCE_REFS))?;
        Ok(Self::within(all, namespace))
    }

    /// Names, for a message, the children that the annotation of `claim` lists.
    pub(crate) fn describe(claim: &Meta) -> String {
        let name = |Self { object, .. }: &Self| format!("the {} {}", object.kind, object.name);
        match Self::in_annotation(claim, claim.namespace.as_deref()) {
            Ok(children) if children.is_empty() => "what it made".into(),
            Ok(children) => children.iter().map(name).collect::<Vec<_>>().join(" and "),
            Err(error) => format!("what it made ({error})"),
        }
    }

    pub(crate) fn within(mut all: Vec<Self>, namespace: Option<&str>) -> Vec<Self> {
        all.retain(|it| namespace.is_some() && it.object.namespace.as_deref() == namespace);
        all
    }

    /// The value of the annotation that lists `all`, unless there are none.
    pub(crate) fn to_annotation(all: &[Self]) -> Result<Option<String>> {
        Ok((!all.is_empty()).then(|| serde_json::to_string(all)).transpose()?)
    }
}

/// Compares the group and the kind. The version is ignored, since every version serves the same objects.
pub(crate) fn is_kind(api_version: &str, name: &str, kind: &ApiResource) -> bool {
    name == kind.kind && api_version.rsplit_once('/').map_or("", |(group, _)| group) == kind.group
}

/// What an XR's back-reference names.
#[derive(Debug, PartialEq)]
pub(crate) enum ClaimRef {
    Unset,
    /// A claim of the kind that was asked about.
    Claim(Key),
    /// Anything else, including a reference that cannot be read.
    Other,
}

impl ClaimRef {
    /// Reads both `spec.claimRef` and the annotation, since a schema can gain or lose `claimRef` while XRs are bound.
    pub(crate) fn of(xr: &Object, claims: &ApiResource) -> Self {
        #[derive(Deserialize)]
        struct Spec {
            #[serde(rename = "claimRef")]
            claim_ref: Option<ObjectRef>,
        }
        let in_spec = xr.spec().map(|spec: Spec| spec.claim_ref).transpose();
        let in_metadata = xr.meta.annotation(keys::CLAIM_REF).map(serde_json::from_str);
        let named = in_spec.into_iter().chain(in_metadata).map(|reference| match reference {
            Ok(it) if it.is_a(claims) && it.namespace.is_some() => Self::Claim(it.key()),
            _ => Self::Other,
        });
        named.reduce(|first, second| if first == second { first } else { Self::Other }).unwrap_or(Self::Unset)
    }

    pub(crate) fn key(self) -> Option<Key> {
        if let Self::Claim(key) = self { Some(key) } else { None }
    }
}
