//! Packs a Helm chart's directory into a `.tgz` file, and turns that file into an OCI artifact.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use serde_json::{Value, json};

use crate::image::{MANIFEST_TYPE, descriptor};
use crate::layer::{Blob, Layer, append_file};
use crate::{Reference, file, yaml};

const CONFIG_TYPE: &str = "application/vnd.cncf.helm.config.v1+json";
const CONTENT_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const METADATA: &str = "Chart.yaml";
const VALUES: &str = "values.yaml";

/// Packs a Helm chart. The same inputs give the same bytes, whatever their times, owners or modes.
///
/// Templates are not rendered, so not checked, and dependencies are not fetched.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    directory: PathBuf,
    /// The values to replace, keyed by file name and dotted path.
    edits: BTreeMap<(&'static str, String), String>,
}

impl Chart {
    /// `directory` has `Chart.yaml`; every file below it that is not hidden is packed.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), edits: BTreeMap::new() }
    }

    /// Replaces the `version` in `Chart.yaml`.
    pub fn version(self, version: impl Into<String>) -> Self {
        self.edit(METADATA, "version".into(), version.into())
    }

    /// Replaces the `appVersion` in `Chart.yaml`.
    pub fn app_version(self, version: impl Into<String>) -> Self {
        self.edit(METADATA, "appVersion".into(), version.into())
    }

    /// Replaces the default that `values.yaml` has at a path such as `image.registry`. Other lines stay as written.
    pub fn value(self, path: impl Into<String>, value: impl Into<String>) -> Self {
        self.edit(VALUES, path.into(), value.into())
    }

    /// Writes the archive. The chart's own files are not changed.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, something to replace is missing, or Helm would refuse `Chart.yaml`; then nothing is
    /// written.
    pub fn write(&self, output: impl AsRef<Path>) -> Result<()> {
        let archive = self.pack().with_context(|| format!("cannot pack {}", self.directory.display()))?;
        file::replace(output.as_ref(), &archive.bytes)
    }

    fn edit(mut self, file: &'static str, path: String, value: String) -> Self {
        self.edits.insert((file, path), value);
        self
    }

    fn pack(&self) -> Result<Blob> {
        ensure!(
            !self.directory.join(".helmignore").exists(),
            "its .helmignore would not be obeyed: remove it, and move away what it names"
        );
        let mut files = BTreeMap::new();
        for path in file::find(&self.directory, None)? {
            let parts: Option<Vec<_>> = path.strip_prefix(&self.directory)?.iter().map(|part| part.to_str()).collect();
            let name = parts.with_context(|| format!("the name {} is not UTF-8", path.display()))?.join("/");
            files.insert(name, file::read(&path)?);
        }
        for ((name, path), value) in &self.edits {
            let edited = yaml::set(name, text(&files, name)?, path, value)?;
            files.insert((*name).to_owned(), edited.into());
        }
        let metadata = Metadata::parse(text(&files, METADATA)?)?;
        let mut tar = tar::Builder::new(Vec::new());
        for (name, content) in &files {
            append_file(&mut tar, &format!("{}/{name}", metadata.name), 0o644, content)?;
        }
        Ok(Layer::compress(&tar.into_inner()?)?.blob)
    }
}

fn text<'a>(files: &'a BTreeMap<String, Vec<u8>>, name: &str) -> Result<&'a str> {
    let content = files.get(name).with_context(|| format!("it has no {name}"))?;
    str::from_utf8(content).with_context(|| format!("{name} is not UTF-8 text"))
}

/// `Chart.yaml`, checked.
struct Metadata {
    name: String,
    version: String,
    fields: Value,
}

impl Metadata {
    fn parse(text: &str) -> Result<Self> {
        let fields = yaml::value_of(METADATA, text)?;
        let field = |name| fields[name].as_str().with_context(|| format!("{METADATA} needs a string as its {name}"));
        ensure!(matches!(field("apiVersion")?, "v1" | "v2"), "{METADATA} needs `apiVersion: v2`");
        let (name, version) = (field("name")?.to_owned(), field("version")?.to_owned());
        ensure!(
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-'),
            "a chart's name is lower-case letters, digits and `-`, which {name:?} is not"
        );
        // Helm takes a leading `v` from a user who asks for that version, but skips it when it looks for the newest.
        semver::Version::parse(&version)
            .with_context(|| format!("the version {version:?} is not like 1.2.3 or 1.2.3-rc.1"))?;
        Ok(Self { name, version, fields })
    }
}

/// A chart's archive, ready to push.
pub(crate) struct Packed {
    metadata: Metadata,
    config: Blob,
    content: Blob,
}

impl Packed {
    pub(crate) fn decode(archive: Vec<u8>) -> Result<Self> {
        // The tar reader's own messages quote raw bytes of the file.
        let text = find_metadata(&archive).ok().context("it is not a whole gzipped tar file")?;
        let metadata = Metadata::parse(&text.with_context(|| format!("it has no {METADATA}"))?)?;
        Ok(Self { config: Blob::new(metadata.fields.to_string()), content: Blob::new(archive), metadata })
    }

    /// Checks that Helm would look for this chart at `to`.
    pub(crate) fn check_place(&self, to: &Reference) -> Result<()> {
        // A tag cannot hold `+`.
        let (name, tag) = (self.metadata.name.as_str(), self.metadata.version.replace('+', "_"));
        ensure!(
            to.repository.rsplit('/').next() == Some(name) && to.tag == tag,
            "Helm finds a chart by its name and version: push it to a reference that ends in /{name}:{tag}"
        );
        Ok(())
    }

    pub(crate) fn manifest(&self) -> Blob {
        let manifest = json!({
            "annotations": {
                "org.opencontainers.image.title": self.metadata.name,
                "org.opencontainers.image.version": self.metadata.version,
            },
            "config": descriptor(CONFIG_TYPE, &self.config),
            "layers": [descriptor(CONTENT_TYPE, &self.content)],
            "mediaType": MANIFEST_TYPE,
            "schemaVersion": 2,
        });
        Blob::new(manifest.to_string())
    }

    pub(crate) fn into_blobs(self) -> Vec<Blob> {
        vec![self.config, self.content]
    }
}

/// The chart's own `Chart.yaml`, not a subchart's. It reads to the end, to notice a file that was cut short.
fn find_metadata(archive: &[u8]) -> io::Result<Option<String>> {
    let (mut tar, mut found) = (tar::Archive::new(MultiGzDecoder::new(archive)), None);
    for entry in tar.entries()? {
        let entry = entry?;
        if entry.path()?.iter().skip(1).eq([METADATA]) {
            found = Some(io::read_to_string(entry)?);
        }
    }
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    Ok(found)
}
