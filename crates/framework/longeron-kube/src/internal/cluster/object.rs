use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use longeron_core::wire::{ConfigRef, Meta};
use serde::{
    Deserialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::{Value, json, value::RawValue};

/// A part of an object does not decode. It must not be taken to be empty.
#[derive(Debug, thiserror::Error)]
#[error("the {part} does not decode: {cause}")]
pub struct DecodeError {
    part: &'static str,
    cause: serde_json::Error,
}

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
    /// The spec, or a Role's rules, or a RoleBinding's subjects.
    #[serde(alias = "rules", alias = "subjects")]
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
    /// The data of a Secret or a ConfigMap.
    data: Option<Box<RawValue>>,
    /// The binary data of a ConfigMap.
    binary_data: Option<Box<RawValue>>,
    /// A Secret's type.
    #[serde(rename = "type")]
    pub type_: Option<Box<str>>,
    /// Whether a Secret is immutable.
    pub immutable: Option<bool>,
    /// The config that a `ProviderConfigUsage` names.
    pub provider_config_ref: Option<Box<ConfigRef>>,
}

impl Object {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let object = serde_json::from_str(text).and_then(Self::with_valid_data);
        let mut object = object.or_else(|error| Self::parse_custom(text).ok_or(error))?;
        // This annotation is a second copy of the whole object, and nothing reads it.
        object.meta.annotations.set("kubectl.kubernetes.io/last-applied-configuration", None);
        object.meta.finalizers.shrink_to_fit();
        object.meta.owner_references.shrink_to_fit();
        Ok(object)
    }

    /// Checks the data of a Secret or ConfigMap once, so that reading it later cannot fail.
    fn with_valid_data(self) -> serde_json::Result<Self> {
        for (field, is_base64) in [(&self.data, self.type_.is_some()), (&self.binary_data, true)] {
            let Some(field) = field else { continue };
            let entries: Entries = serde_json::from_str(field.get())?;
            if is_base64 && entries.values().flatten().any(|value| BASE64_STANDARD.decode(value).is_err()) {
                return Err(serde_json::Error::custom("the data is not base64"));
            }
        }
        Ok(self)
    }

    /// A custom resource may use a name such as `type` or `data` for a field of any shape. That must not fail its list.
    fn parse_custom(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Custom {
            api_version: String,
            metadata: Meta,
            spec: Option<Box<RawValue>>,
            status: Option<Box<RawValue>>,
        }
        let Custom { api_version, metadata, spec, status } = serde_json::from_str(text).ok()?;
        api_version.contains('/').then(|| Self { meta: metadata, spec, status, ..Self::default() })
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

    pub fn status_text(&self) -> &str {
        text(&self.status)
    }

    pub fn spec<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.spec_text())
    }

    /// An absent status decodes as `{}`.
    pub fn status<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        serde_json::from_str(text(&self.status)).map_err(|cause| DecodeError { part: "status", cause })
    }

    /// Its labels, annotations and spec: what a controller may have written.
    pub fn content(&self) -> Result<Value, DecodeError> {
        let Meta { labels, annotations, .. } = &self.meta;
        let mut content = json!({"metadata": {"labels": labels, "annotations": annotations}});
        content["spec"] = self.spec().map_err(|cause| DecodeError { part: "spec", cause })?;
        Ok(content)
    }

    pub fn secret_data(&self) -> BTreeMap<String, Vec<u8>> {
        decoded(&self.data).collect()
    }

    pub fn config_map_data(&self) -> BTreeMap<String, Vec<u8>> {
        entries(&self.data).map(|(key, value)| (key, value.into_bytes())).chain(decoded(&self.binary_data)).collect()
    }

    /// Compares the content too, because one version can read differently after the schema of its CRD has changed,
    /// and is given out again after a restore of etcd.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.meta == other.meta
            && [&self.spec, &self.status, &self.data, &self.binary_data].map(text)
                == [&other.spec, &other.status, &other.data, &other.binary_data].map(text)
    }

    /// Whether anything but status may differ.
    pub fn is_edit_of(&self, old: &Self) -> bool {
        let (new, old) = (&self.meta, &old.meta);
        *new != Meta { resource_version: new.resource_version.clone(), ..old.clone() }
    }
}

/// Parses a `resourceVersion`. Text that is not an integer gives 0, which the cache never treats as stale.
pub(super) fn version(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

fn text(field: &Option<Box<RawValue>>) -> &str {
    field.as_deref().map_or("{}", RawValue::get)
}

/// Go writes an empty value as null.
type Entries = BTreeMap<String, Option<String>>;

/// [`Object::parse`] has checked that `field` decodes.
fn entries(field: &Option<Box<RawValue>>) -> impl Iterator<Item = (String, String)> {
    let all: Entries = serde_json::from_str(text(field)).unwrap_or_default();
    all.into_iter().map(|(key, value)| (key, value.unwrap_or_default()))
}

fn decoded(field: &Option<Box<RawValue>>) -> impl Iterator<Item = (String, Vec<u8>)> {
    entries(field).filter_map(|(key, value)| Some((key, BASE64_STANDARD.decode(value).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_decode_is_an_error_and_not_empty() {
        let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(130), "]".repeat(130));
        let object = Object::parse(&format!(r#"{{"spec": {deep}, "status": {deep}}}"#)).unwrap();
        assert!(object.content().is_err() && object.status::<Value>().is_err());
        assert!(Object::parse(r#"{"type": "Opaque", "data": {"token": "?"}}"#).is_err());
    }

    #[test]
    fn a_custom_resource_may_have_any_fields() {
        for fields in [r#""type": 1"#, r#""data": [1]"#, r#""rules": []"#, r#""immutable": "no""#] {
            let text = format!(r#"{{"apiVersion": "e.org/v1", "metadata": {{}}, "spec": {{"a": 1}}, {fields}}}"#);
            assert_eq!(Object::parse(&text).unwrap().spec_text(), r#"{"a": 1}"#, "{fields}");
        }
    }

    #[test]
    fn fuzz_an_object_that_parses_can_be_read() {
        let sample = r#"{"apiVersion": "v1", "type": "Opaque", "metadata": {"name": "a", "labels": {"b": "c"}}, "data": {"k": "YQ=="}}"#;
        fuzz::text(&[sample], |text| {
            let Ok(object) = Object::parse(text) else { return };
            let keys = entries(&object.data).count();
            assert!(object.type_.is_none() || object.secret_data().len() == keys);
        });
    }
}
