//! The Secrets and ConfigMaps among the manifests, which the other objects would read.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use longeron_core::Source;
use longeron_kube::internal::cluster::{Api, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{commands::Snapshot, sources::Input};

#[derive(Default)]
pub(super) struct GivenInputs(HashMap<Input, Given>);

struct Given {
    /// The manifest's keys, and the stored keys that it lacks.
    merged: Arc<Object>,
    is_changed: bool,
    /// Whether every value comes from the manifest.
    is_self_contained: bool,
}

impl GivenInputs {
    pub(super) async fn add(&mut self, snapshot: &Snapshot, input: Input, manifest: &Value) -> Result<()> {
        let data =
            |object: &Object| if input.kind == "Secret" { object.secret_data() } else { object.config_map_data() };
        // The reason is left out, since it would quote a value.
        let invalid = || format!("{input} is not valid: quote each value, and give those of a Secret's data in base64");
        let mut values = match input.kind {
            "Secret" => {
                let Secret { data, string_data, .. } = Secret::deserialize(manifest).ok().with_context(invalid)?;
                let text = string_data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
                data.into_iter().flatten().map(|(key, value)| (key, value.0)).chain(text).collect()
            }
            _ => data(&Object::parse(&manifest.to_string()).ok().with_context(invalid)?),
        };
        // What the caller may not read is neither merged nor compared.
        let stored = match Api::core(&snapshot.shared.client, input.kind).get(&input.key).await {
            Err(error) if error.is_forbidden() => None,
            read => read.with_context(|| format!("cannot read {input}"))?.as_ref().map(data),
        };
        let given = values.len();
        for (key, value) in stored.iter().flatten() {
            values.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let (is_changed, is_self_contained) = (stored.as_ref() != Some(&values), values.len() == given);
        let values: HashMap<_, _> = values.into_iter().map(|(key, value)| (key, ByteString(value))).collect();
        let field = if input.kind == "Secret" { "data" } else { "binaryData" };
        let merged = json!({"metadata": {"name": input.key.name, "namespace": input.key.namespace}, field: values});
        let merged = Arc::new(Object::parse(&merged.to_string()).ok().with_context(invalid)?);
        self.0.insert(input, Given { merged, is_changed, is_self_contained });
        Ok(())
    }

    /// Whether `source` can give nothing but what the manifests hold.
    pub(super) fn provides(&self, source: &Source) -> bool {
        Input::of(source).and_then(|input| self.0.get(&input)).is_some_and(|given| given.is_self_contained)
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = Input> {
        self.0.iter().filter(|(_, given)| given.is_changed).map(|(input, _)| input.clone())
    }

    /// Call this after the objects that read them are cached.
    pub(super) fn assume(&self, snapshot: &Snapshot) {
        for (input, Given { merged, .. }) in &self.0 {
            snapshot.shared.sources.assume(input.kind, merged);
            snapshot.configs.assume_input(input.kind, merged);
        }
    }
}
