//! Pushes packages, images or a chart to a tag in a registry.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::image::{self, INDEX_TYPE, Image, MANIFEST_TYPE};
use crate::layer::Blob;
use crate::registry::Registry;
use crate::{Reference, archive, chart, file};

/// Crossplane always reads a package's YAML from this entry of an index, whichever platform Crossplane runs on.
const READ_PLATFORM: &str = "linux/amd64";

/// Pushes one package or image, several as a multi-platform index, or a chart.
///
/// Credentials come from `config.json` in `$DOCKER_CONFIG` or `~/.docker`, and from the helpers that it names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Push {
    source: Source,
    to: Reference,
    plain_http: bool,
}

#[derive(Clone, Debug)]
enum Source {
    Packages(Vec<PathBuf>),
    Images(Vec<PathBuf>),
    Chart(PathBuf),
}

/// Everything that a registry must store for one tag. The fields are pushed in this order.
struct Upload {
    blobs: Vec<Blob>,
    /// The manifests that `tagged` lists, if it is an index.
    listed: Vec<Blob>,
    tagged: Blob,
    warning: Option<String>,
}

/// The progress that a [`Push`] reports to its caller.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The push goes ahead, but may not be what was meant.
    Warning(&'a str),
    /// A blob is about to be sent.
    Uploading {
        /// Its name, as `sha256:HEX`.
        digest: &'a str,
        /// Its length in bytes.
        size: usize,
    },
    /// The registry has this blob already.
    Skipped {
        /// Its name, as `sha256:HEX`.
        digest: &'a str,
    },
}

impl Push {
    /// `files` come from [`Build`](crate::Build) or from Crossplane's CLI, one for each platform, in any order.
    pub fn new(files: impl IntoIterator<Item = impl Into<PathBuf>>, to: Reference) -> Self {
        Self { source: Source::Packages(files.into_iter().map(Into::into).collect()), to, plain_http: false }
    }

    /// `files` come from [`Build::image`](crate::Build::image), one for each platform, in any order.
    pub fn images(files: impl IntoIterator<Item = impl Into<PathBuf>>, to: Reference) -> Self {
        Self { source: Source::Images(files.into_iter().map(Into::into).collect()), to, plain_http: false }
    }

    /// `file` comes from [`Chart`](crate::Chart) or from `helm package`. Helm finds a chart by its name and version,
    /// so `to` must end in `NAME:VERSION`.
    pub fn chart(file: impl Into<PathBuf>, to: Reference) -> Self {
        Self { source: Source::Chart(file.into()), to, plain_http: false }
    }

    /// Uses HTTP without TLS, even for credentials. Otherwise only a registry at a loopback or private address may
    /// do without TLS, and it gets no credentials.
    pub fn plain_http(self, plain_http: bool) -> Self {
        Self { plain_http, ..self }
    }

    /// Pushes, and returns the digest that the tag now names. The tag moves last, so a failed push can be repeated.
    ///
    /// # Errors
    ///
    /// If a file is not what it should be, two are for one platform, an index of packages would lack `linux/amd64`, or
    /// the registry cannot be reached or refuses.
    pub async fn send(&self, mut report: impl FnMut(Event<'_>)) -> Result<String> {
        let (source, to) = (self.source.clone(), self.to.clone());
        let upload = tokio::task::spawn_blocking(move || source.load(&to)).await??;
        if let Some(warning) = &upload.warning {
            report(Event::Warning(warning));
        }
        self.publish(upload, &mut report).await.with_context(|| format!("cannot push to {}", self.to))
    }

    async fn publish(&self, upload: Upload, report: &mut impl FnMut(Event<'_>)) -> Result<String> {
        let mut registry = Registry::connect(&self.to, self.plain_http).await?;
        let blobs: BTreeMap<_, _> = upload.blobs.iter().map(|blob| (&blob.digest, blob)).collect();
        for (digest, blob) in blobs {
            if registry.has(blob).await? {
                report(Event::Skipped { digest });
            } else {
                report(Event::Uploading { digest, size: blob.bytes.len() });
                registry.upload(blob).await.context("cannot upload a blob")?;
            }
        }
        for manifest in &upload.listed {
            registry
                .put_manifest(&manifest.digest, MANIFEST_TYPE, manifest)
                .await
                .context("cannot store a manifest")?;
        }
        let media_type = if upload.listed.is_empty() { MANIFEST_TYPE } else { INDEX_TYPE };
        registry.put_manifest(&self.to.tag, media_type, &upload.tagged).await.context("cannot set the tag")?;
        Ok(upload.tagged.digest)
    }
}

impl Source {
    fn load(&self, to: &Reference) -> Result<Upload> {
        match self {
            Self::Packages(files) => {
                let images = arrange(files, "a package", |image| image::check_readable(&image.layers))?;
                ensure!(
                    images.len() == 1 || images.iter().any(|image| image.platform() == READ_PLATFORM),
                    "Crossplane reads an index's {READ_PLATFORM} package, and there is none: add one"
                );
                Ok(Upload::of_images(&images, "package"))
            }
            Self::Images(files) => Ok(Upload::of_images(&arrange(files, "an image", |_| Ok(()))?, "image")),
            Self::Chart(path) => {
                let chart = chart::Packed::decode(file::read(path)?)
                    .with_context(|| format!("{} is not a chart; build it again", path.display()))?;
                chart.check_place(to)?;
                Ok(Upload { tagged: chart.manifest(), blobs: chart.into_blobs(), listed: Vec::new(), warning: None })
            }
        }
    }
}

impl Upload {
    fn of_images(images: &[Image], noun: &str) -> Self {
        let blobs = images.iter().flat_map(Image::blobs).cloned().collect();
        let [image] = images else {
            let listed = images.iter().map(Image::manifest).collect();
            return Self { blobs, listed, tagged: image::index(images), warning: None };
        };
        let unusual = Some(image.platform()).filter(|platform| !platform.is_empty() && platform != READ_PLATFORM);
        let warning = unusual.map(|platform| format!("this {noun} will run only on {platform} nodes"));
        Self { blobs, listed: Vec::new(), tagged: image.manifest(), warning }
    }
}

/// Reads images, checks that they can share a tag, and orders them by platform so that the index's digest is stable.
fn arrange(files: &[PathBuf], what: &str, check: impl Fn(&Image) -> Result<()>) -> Result<Vec<Image>> {
    ensure!(!files.is_empty(), "there is nothing to push: name {what}");
    let mut by_platform = BTreeMap::new();
    for path in files {
        let image = archive::decode(&file::read(path)?)
            .and_then(|image| check(&image).map(|()| image))
            .with_context(|| format!("{} is not {what}; build it again", path.display()))?;
        let platform = image.platform();
        ensure!(files.len() == 1 || !platform.is_empty(), "{} names no platform: push it alone", path.display());
        if let Some((other, _)) = by_platform.insert(platform.clone(), (path, image)) {
            bail!("{} and {} are both for {platform}: push one of them", other.display(), path.display());
        }
    }
    Ok(by_platform.into_values().map(|(_, image)| image).collect())
}
