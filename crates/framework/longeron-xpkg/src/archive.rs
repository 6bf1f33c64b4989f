//! The `.xpkg` or `.tar` file: one image, in the form that `docker save` writes.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::image::Image;
use crate::layer::{Blob, Layer, append_file};

const CONTENTS: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

pub(crate) fn encode(image: &Image) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut contents = Contents { config: image.config.digest.clone(), repo_tags: None, layers: Vec::new() };
    append_file(&mut tar, &contents.config, 0o644, &image.config.bytes)?;
    for Layer { blob, .. } in &image.layers {
        let name = format!("{}.tar.gz", blob.digest.trim_start_matches("sha256:"));
        append_file(&mut tar, &name, 0o644, &blob.bytes)?;
        contents.layers.push(name);
    }
    append_file(&mut tar, CONTENTS, 0o644, &serde_json::to_vec(&[contents])?)?;
    Ok(tar.into_inner()?)
}

pub(crate) fn decode(archive: &[u8]) -> Result<Image> {
    // The tar reader's own messages quote raw bytes of the file.
    let files = unpack(archive).ok().context("it is not a whole tar file")?;
    let file = |name: &str| files.get(Path::new(name)).cloned().with_context(|| format!("it has no {name}"));
    let [contents]: [Contents; 1] = serde_json::from_slice(&file(CONTENTS)?)
        .with_context(|| format!("its {CONTENTS} must list exactly one image"))?;
    let layer = |name: &String| Layer::from_stored(file(name)?).with_context(|| format!("its layer {name} is damaged"));
    let layers = contents.layers.iter().map(layer).collect::<Result<_>>()?;
    Image::from_parts(Blob::new(file(&contents.config)?), layers)
}

fn unpack(archive: &[u8]) -> Result<BTreeMap<PathBuf, Bytes>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            let path = entry.path()?;
            files.insert(path.strip_prefix(".").unwrap_or(&path).to_owned(), content.into());
        }
    }
    Ok(files)
}
