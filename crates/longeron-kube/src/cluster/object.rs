use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::wire::{ConfigRef, Meta};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

/// Where an object of a known kind is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(Into::into), name: name.into() }
    }

    pub fn of(meta: &Meta) -> Self {
        Self::new(meta.namespace.as_deref(), &meta.name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// An object of any kind, with all but its metadata left as text.
///
/// Text is several times smaller than parsed JSON, and cannot fail to decode, so one bad object never blocks a list.
/// It has no `Debug`, since it may be a Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// Or a Role's rules, or a RoleBinding's subjects.
    #[serde(alias = "rules", alias = "subjects")]
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
    /// Of a Secret or ConfigMap.
    data: Option<Box<RawValue>>,
    /// Of a ConfigMap.
    binary_data: Option<Box<RawValue>>,
    /// Of a Secret.
    #[serde(rename = "type")]
    pub type_: Option<Box<str>>,
    /// Of a Secret.
    pub immutable: Option<bool>,
    /// Of a usage.
    pub provider_config_ref: Option<ConfigRef>,
}

impl Object {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut object: Self = serde_json::from_str(text)?;
        // A second copy of the whole object, which patches leave alone.
        object.meta.annotations.set("kubectl.kubernetes.io/last-applied-configuration", None);
        object.meta.finalizers.shrink_to_fit();
        object.meta.owner_references.shrink_to_fit();
        Ok(object)
    }

    pub fn key(&self) -> Key {
        Key::of(&self.meta)
    }

    pub fn version(&self) -> u64 {
        version(&self.meta.resource_version)
    }

    pub fn spec_text(&self) -> &str {
        text(&self.spec)
    }

    pub fn spec<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.spec_text())
    }

    /// A status that does not decode counts as empty, and is rebuilt.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(text(&self.status)).unwrap_or_default()
    }

    /// Its labels, annotations and spec: what a controller may have written.
    pub fn content(&self) -> Value {
        let Meta { labels, annotations, .. } = &self.meta;
        let spec = self.spec().unwrap_or_else(|_| json!({}));
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    pub fn secret_data(&self) -> BTreeMap<String, Vec<u8>> {
        decoded(&self.data).collect()
    }

    pub fn config_map_data(&self) -> BTreeMap<String, Vec<u8>> {
        entries(&self.data).map(|(key, value)| (key, value.into_bytes())).chain(decoded(&self.binary_data)).collect()
    }

    /// One version can read differently before and after its CRD's schema has changed.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.meta.resource_version == other.meta.resource_version
            && [&self.spec, &self.status].map(text) == [&other.spec, &other.status].map(text)
    }

    /// Whether anything but status may differ.
    pub fn is_edit_of(&self, old: &Self) -> bool {
        let (new, old) = (&self.meta, &old.meta);
        *new != Meta { resource_version: new.resource_version.clone(), ..old.clone() }
    }
}

/// Versions of one resource are ordered integers. One that is not counts as 0, which is never taken to be stale.
pub(super) fn version(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

fn text(field: &Option<Box<RawValue>>) -> &str {
    field.as_deref().map_or("{}", RawValue::get)
}

fn entries(field: &Option<Box<RawValue>>) -> impl Iterator<Item = (String, String)> {
    let all: BTreeMap<String, Option<String>> = serde_json::from_str(text(field)).unwrap_or_default();
    all.into_iter().map(|(key, value)| (key, value.unwrap_or_default()))
}

fn decoded(field: &Option<Box<RawValue>>) -> impl Iterator<Item = (String, Vec<u8>)> {
    entries(field).filter_map(|(key, value)| Some((key, BASE64_STANDARD.decode(value).ok()?)))
}
