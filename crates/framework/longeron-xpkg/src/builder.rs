//! Builds image files from binaries and, for a provider, its package directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::file::{read, replace};
use crate::image::{BASE, Image, PACKAGE_FILE};
use crate::layer::Layer;
use crate::yaml::Document;
use crate::{admission, archive, elf, lint, roots, yaml};

/// Builds a provider's package or a plain image, once for each architecture.
///
/// The image starts the binary, at `/usr/local/bin/` under its own file name, as user 2000:2000. Beside the package
/// it holds only CA roots: no shell, and no directory that the user can write. The same inputs give the same bytes,
/// whatever their times, owners or modes.
///
/// A package whose managed resources are built on Longeron gains an admission rule. It refuses to delete an object
/// that `kubectl replace` has left without its finalizer, and works while the provider is down.
#[derive(Clone)]
#[must_use]
pub struct Build {
    package: Option<PathBuf>,
    binaries: Vec<PathBuf>,
    examples: Option<PathBuf>,
    ca_roots: Option<PathBuf>,
    env: BTreeMap<String, String>,
    stop_signal: Option<String>,
}

impl Build {
    /// `package` is a directory with `crossplane.yaml`; every `.yaml` and `.yml` file below it that is not hidden is
    /// packaged. `binaries` are static Linux executables, at most one for amd64 and one for arm64.
    pub fn new(package: impl Into<PathBuf>, binaries: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { package: Some(package.into()), ..Self::image(binaries) }
    }

    /// An image that is no package: only a binary and the CA roots.
    pub fn image(binaries: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let binaries = binaries.into_iter().map(Into::into).collect();
        Self { package: None, binaries, examples: None, ca_roots: None, env: BTreeMap::new(), stop_signal: None }
    }

    /// Includes the YAML files below `directory` as a package's examples. It may lie inside the package directory.
    pub fn examples(self, directory: impl Into<PathBuf>) -> Self {
        Self { examples: Some(directory.into()), ..self }
    }

    /// Makes the image trust the certificates in a PEM file, in place of Mozilla's roots.
    pub fn ca_roots(self, file: impl Into<PathBuf>) -> Self {
        Self { ca_roots: Some(file.into()), ..self }
    }

    /// Sets an environment variable in the image, where anyone who can pull it can read it. The last value wins.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the signal that stops a container, such as `SIGQUIT`. The default is `SIGTERM`.
    pub fn stop_signal(self, signal: impl Into<String>) -> Self {
        Self { stop_signal: Some(signal.into()), ..self }
    }

    /// Writes `output` or, given several binaries, one file each with `-ARCH` before `.xpkg` (for a plain image,
    /// `.tar`). Returns their paths.
    ///
    /// # Errors
    ///
    /// If an input cannot be read, or Crossplane would refuse the package or could not run it; then nothing is
    /// written. A file appears whole or not at all.
    pub fn write(&self, output: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let env = self.environment()?;
        let package = self.package_layers()?;
        let roots = self.roots_layer()?;
        let mut written = Vec::new();
        for (architecture, Binary { path, content }) in self.read_binaries()? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let location = format!("usr/local/bin/{name}");
            let mut layers = vec![roots.clone(), Layer::of_file(&location, 0o755, &content)?];
            layers.extend_from_slice(&package);
            let image = Image::new(architecture, &format!("/{location}"), &env, self.stop_signal.as_deref(), layers);
            let file = self.output_name(output.as_ref(), architecture);
            replace(&file, &archive::encode(&image)?)?;
            written.push(file);
        }
        Ok(written)
    }

    fn output_name(&self, output: &Path, architecture: &str) -> PathBuf {
        if self.binaries.len() == 1 {
            return output.to_owned();
        }
        let ending = if self.package.is_some() { ".xpkg" } else { ".tar" };
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        output.with_file_name(format!("{}-{architecture}{ending}", name.strip_suffix(ending).unwrap_or(&name)))
    }

    fn environment(&self) -> Result<Vec<String>> {
        let entry = |(name, value): (&String, &String)| {
            ensure!(!name.is_empty() && !name.contains('='), "{name:?} cannot name an environment variable");
            Ok(format!("{name}={value}"))
        };
        self.env.iter().map(entry).collect()
    }

    fn package_layers(&self) -> Result<Vec<Layer>> {
        let Some(package) = &self.package else {
            ensure!(self.examples.is_none(), "only a package has examples: leave them out");
            return Ok(Vec::new());
        };
        let mut documents = read_package(package, self.examples.as_deref())?;
        admission::add_to(&mut documents)?;
        let mut layers = vec![Layer::of_file(PACKAGE_FILE, 0o644, yaml::join(&documents).as_bytes())?.with_role(BASE)];
        if let Some(directory) = &self.examples {
            let examples = yaml::join(&yaml::read(&yaml::find(directory, None)?)?);
            ensure!(!examples.is_empty(), "{} holds no YAML: add examples or leave it out", directory.display());
            layers.push(Layer::of_file(".up/examples.yaml", 0o644, examples.as_bytes())?.with_role("upbound"));
        }
        Ok(layers)
    }

    fn roots_layer(&self) -> Result<Layer> {
        let pem = match &self.ca_roots {
            Some(file) => roots::from_pem(&read(file)?).with_context(|| format!("cannot trust {}", file.display()))?,
            None => roots::mozilla(),
        };
        Layer::of_file("etc/ssl/certs/ca-certificates.crt", 0o644, pem.as_bytes())
    }

    fn read_binaries(&self) -> Result<BTreeMap<&'static str, Binary<'_>>> {
        ensure!(!self.binaries.is_empty(), "an image needs a binary");
        let mut binaries = BTreeMap::new();
        for path in &self.binaries {
            let content = read(path)?;
            let architecture =
                elf::architecture(&content).with_context(|| format!("cannot package {}", path.display()))?;
            if let Some(other) = binaries.insert(architecture, Binary { path, content }) {
                bail!("{} and {} are both for {architecture}: give one of them", other.path.display(), path.display());
            }
        }
        Ok(binaries)
    }
}

/// The admission rule that [`Build`] adds to `package`, as a manifest, for a provider that runs without Crossplane.
///
/// # Errors
///
/// If Crossplane would refuse the package, or it defines no managed resource that is built on Longeron.
pub fn admission_manifest(package: impl AsRef<Path>) -> Result<String> {
    let package = package.as_ref();
    let configuration = admission::configuration(&read_package(package, None)?).with_context(|| {
        format!("{} defines no managed resource: write the provider's CRDs there first", package.display())
    })?;
    Ok(yaml::join(&[Document::generated(configuration)?]))
}

/// The package's checked documents, with the meta object first.
fn read_package(package: &Path, examples: Option<&Path>) -> Result<Vec<Document>> {
    let meta = package.join("crossplane.yaml");
    ensure!(meta.is_file(), "{} is missing: write the package's Provider meta object there", meta.display());
    let mut files = yaml::find(package, examples)?;
    files.sort_by_key(|file| *file != meta);
    let documents = yaml::read(&files)?;
    lint::check(&meta.display().to_string(), &documents)?;
    Ok(documents)
}

struct Binary<'a> {
    path: &'a Path,
    content: Vec<u8>,
}
