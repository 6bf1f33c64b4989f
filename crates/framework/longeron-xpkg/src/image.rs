//! The JSON of an OCI image: config, manifest and index.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::layer::{Blob, Layer};

pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

const ANNOTATION: &str = "io.crossplane.xpkg";
/// The role of the layer that Crossplane reads, and the file that it reads there.
pub(crate) const BASE: &str = "base";
pub(crate) const PACKAGE_FILE: &str = "package.yaml";

/// A package or a plain image, for one platform.
pub(crate) struct Image {
    pub(crate) config: Blob,
    pub(crate) layers: Vec<Layer>,
    /// The fields of an index entry's `platform` that the config sets.
    platform: BTreeMap<&'static str, String>,
}

impl Image {
    /// A new image. An `.xpkg` file has no place for annotations, so the layers' roles go in the config's labels.
    pub(crate) fn new(
        architecture: &str,
        entrypoint: &str,
        env: &[String],
        stop_signal: Option<&str>,
        layers: Vec<Layer>,
    ) -> Self {
        let labels: BTreeMap<_, _> =
            layers.iter().filter_map(|layer| Some((label(layer), layer.role.as_ref()?))).collect();
        let mut config = json!({
            "architecture": architecture,
            "config": {
                "Entrypoint": [entrypoint],
                "Env": env,
                "Labels": labels,
                "User": "2000:2000",
                "WorkingDir": "/",
            },
            "created": "1970-01-01T00:00:00Z",
            "os": "linux",
            "rootfs": {"diff_ids": diff_ids(&layers), "type": "layers"},
        });
        stop_signal.into_iter().for_each(|signal| config["config"]["StopSignal"] = signal.into());
        Self { platform: platform(&config), config: Blob::new(config.to_string()), layers }
    }

    /// An existing image, with the config's labels turned back into the layers' roles.
    pub(crate) fn from_parts(config: Blob, mut layers: Vec<Layer>) -> Result<Self> {
        let fields: Value = serde_json::from_slice(&config.bytes).context("its config is not JSON")?;
        ensure!(fields["rootfs"]["diff_ids"] == diff_ids(&layers), "its layers are not those that its config lists");
        for layer in &mut layers {
            layer.role = fields["config"]["Labels"][label(layer)].as_str().map(str::to_owned);
        }
        Ok(Self { platform: platform(&fields), config, layers })
    }

    /// Such as `linux/amd64`; empty if the image holds nothing to run.
    pub(crate) fn platform(&self) -> String {
        let parts = ["os", "architecture", "variant"].map(|field| self.platform.get(field).map(String::as_str));
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.layers.iter().map(|layer| &layer.blob).chain([&self.config])
    }

    pub(crate) fn manifest(&self) -> Blob {
        let layers = self.layers.iter().map(|layer| {
            let mut entry = descriptor(LAYER_TYPE, &layer.blob);
            if let Some(role) = &layer.role {
                entry["annotations"] = json!({ANNOTATION: role});
            }
            entry
        });
        let manifest = json!({
            "config": descriptor(CONFIG_TYPE, &self.config),
            "layers": layers.collect::<Value>(),
            "mediaType": MANIFEST_TYPE,
            "schemaVersion": 2,
        });
        Blob::new(manifest.to_string())
    }
}

/// The multi-platform index of `images`.
pub(crate) fn index(images: &[Image]) -> Blob {
    let manifests = images.iter().map(|image| {
        let mut entry = descriptor(MANIFEST_TYPE, &image.manifest());
        entry["platform"] = json!(image.platform);
        entry
    });
    Blob::new(
        json!({"manifests": manifests.collect::<Value>(), "mediaType": INDEX_TYPE, "schemaVersion": 2}).to_string(),
    )
}

/// Crossplane looks for the package in the base layer or, if there is none, in all of them.
pub(crate) fn check_readable(layers: &[Layer]) -> Result<()> {
    let bases: Vec<_> = layers.iter().filter(|layer| layer.role.as_deref() == Some(BASE)).collect();
    ensure!(bases.len() <= 1, "it has more than one base layer");
    let searched = if bases.is_empty() { layers.iter().collect() } else { bases };
    let mut found = false;
    for layer in searched {
        found = found || layer.contains(PACKAGE_FILE)?;
    }
    ensure!(found, "it has no {PACKAGE_FILE} where Crossplane would look");
    Ok(())
}

fn label(layer: &Layer) -> String {
    format!("{ANNOTATION}:{}", layer.blob.digest)
}

fn diff_ids(layers: &[Layer]) -> Value {
    layers.iter().map(|layer| layer.diff_id.as_str()).collect()
}

fn platform(config: &Value) -> BTreeMap<&'static str, String> {
    let text = |field| config[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    ["os", "architecture", "variant"].into_iter().filter_map(|field| Some((field, text(field)?))).collect()
}

pub(crate) fn descriptor(media_type: &str, blob: &Blob) -> Value {
    json!({"digest": blob.digest, "mediaType": media_type, "size": blob.bytes.len()})
}
