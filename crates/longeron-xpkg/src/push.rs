//! From `.xpkg` files to a tag in a registry.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::image::{self, INDEX_TYPE, Image, MANIFEST_TYPE};
use crate::registry::Registry;
use crate::{Reference, archive};

/// The entry of an index that Crossplane reads the package from, whatever it runs on itself.
const READ_PLATFORM: &str = "linux/amd64";

/// Pushes one package, or several as a multi-platform index.
///
/// Credentials come from `config.json` in `$DOCKER_CONFIG` or `~/.docker`, and from the helpers that it names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Push {
    files: Vec<PathBuf>,
    to: Reference,
    plain_http: bool,
}

/// What a [`Push`] tells its caller on the way.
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
        Self { files: files.into_iter().map(Into::into).collect(), to, plain_http: false }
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
    /// If a file is not a package, two are for one platform, an index would lack `linux/amd64`, or the registry
    /// cannot be reached or refuses.
    pub async fn send(&self, mut report: impl FnMut(Event<'_>)) -> Result<String> {
        let files = self.files.clone();
        let images = tokio::task::spawn_blocking(move || arrange(files.iter().map(|file| load(file)))).await??;
        if let [image] = images.as_slice()
            && !image.platform().is_empty()
            && image.platform() != READ_PLATFORM
        {
            report(Event::Warning(&format!("this package will run only on {} nodes", image.platform())));
        }
        self.publish(&images, &mut report).await.with_context(|| format!("cannot push to {}", self.to))
    }

    async fn publish(&self, images: &[Image], report: &mut impl FnMut(Event<'_>)) -> Result<String> {
        let mut registry = Registry::connect(&self.to, self.plain_http).await?;
        let blobs: BTreeMap<_, _> = images.iter().flat_map(Image::blobs).map(|blob| (&blob.digest, blob)).collect();
        for (digest, blob) in blobs {
            if registry.has(blob).await? {
                report(Event::Skipped { digest });
            } else {
                report(Event::Uploading { digest, size: blob.bytes.len() });
                registry.upload(blob).await.context("cannot upload a blob")?;
            }
        }
        let (media_type, tagged) = if let [image] = images {
            (MANIFEST_TYPE, image.manifest())
        } else {
            for image in images {
                let manifest = image.manifest();
                registry
                    .put_manifest(&manifest.digest, MANIFEST_TYPE, &manifest)
                    .await
                    .context("cannot store a manifest")?;
            }
            (INDEX_TYPE, image::index(images))
        };
        registry.put_manifest(&self.to.tag, media_type, &tagged).await.context("cannot set the tag")?;
        Ok(tagged.digest)
    }
}

fn load(file: &Path) -> Result<(&Path, Image)> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let image =
        archive::decode(&bytes).with_context(|| format!("{} is not a package; build it again", file.display()))?;
    Ok((file, image))
}

/// Checks that the packages can share a tag, and orders them by platform so that the index's digest is stable.
fn arrange<'a>(packages: impl ExactSizeIterator<Item = Result<(&'a Path, Image)>>) -> Result<Vec<Image>> {
    let is_single = packages.len() == 1;
    let mut by_platform = BTreeMap::new();
    for package in packages {
        let (file, image) = package?;
        let platform = image.platform();
        ensure!(is_single || !platform.is_empty(), "{} names no platform: push it alone", file.display());
        if let Some((other, _)) = by_platform.insert(platform.clone(), (file, image)) {
            bail!("{} and {} are both for {platform}: push one of them", other.display(), file.display());
        }
    }
    ensure!(
        is_single || by_platform.contains_key(READ_PLATFORM),
        "Crossplane reads an index's {READ_PLATFORM} package, and there is none: add one"
    );
    Ok(by_platform.into_values().map(|(_, image)| image).collect())
}
