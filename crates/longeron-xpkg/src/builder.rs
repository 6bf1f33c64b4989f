//! From a package directory and binaries to `.xpkg` files.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::image::{BASE, Image, PACKAGE_FILE};
use crate::layer::Layer;
use crate::{archive, elf, lint, roots, yaml};

/// Builds a provider's package, once for each architecture.
///
/// The image starts the binary, at `/usr/local/bin/` under its own file name, as user 2000:2000. Beside the package
/// it holds only CA roots: no shell, and no directory that the user can write. The same inputs give the same bytes,
/// whatever their times, owners or modes.
#[derive(Clone)]
#[must_use]
pub struct Build {
    package: PathBuf,
    binaries: Vec<PathBuf>,
    examples: Option<PathBuf>,
    ca_roots: Option<PathBuf>,
    env: BTreeMap<String, String>,
}

impl Build {
    /// `package` is a directory with `crossplane.yaml`; every `.yaml` and `.yml` file below it that is not hidden is
    /// packaged. `binaries` are static Linux executables, at most one for amd64 and one for arm64.
    pub fn new(package: impl Into<PathBuf>, binaries: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let binaries = binaries.into_iter().map(Into::into).collect();
        Self { package: package.into(), binaries, examples: None, ca_roots: None, env: BTreeMap::new() }
    }

    /// Includes the YAML files below `directory` as examples. It may lie inside the package directory.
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

    /// Writes `output` or, given several binaries, one file each with `-ARCH` before `.xpkg`. Returns their paths.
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
            let image = Image::new(architecture, &format!("/{location}"), &env, layers);
            let file = output_name(output.as_ref(), (self.binaries.len() > 1).then_some(architecture));
            replace(&file, &archive::encode(&image)?).with_context(|| format!("cannot write {}", file.display()))?;
            written.push(file);
        }
        Ok(written)
    }

    fn environment(&self) -> Result<Vec<String>> {
        let entry = |(name, value): (&String, &String)| {
            ensure!(!name.is_empty() && !name.contains('='), "{name:?} cannot name an environment variable");
            Ok(format!("{name}={value}"))
        };
        self.env.iter().map(entry).collect()
    }

    fn package_layers(&self) -> Result<Vec<Layer>> {
        let meta = self.package.join("crossplane.yaml");
        ensure!(meta.is_file(), "{} is missing: write the package's Provider meta object there", meta.display());
        let mut files = yaml::find(&self.package, self.examples.as_deref())?;
        files.sort_by_key(|file| *file != meta);
        let documents = yaml::read(&files)?;
        lint::check(&meta.display().to_string(), &documents)?;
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
        ensure!(!self.binaries.is_empty(), "a provider's package needs a binary");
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

struct Binary<'a> {
    path: &'a Path,
    content: Vec<u8>,
}

fn output_name(output: &Path, architecture: Option<&str>) -> PathBuf {
    let Some(architecture) = architecture else { return output.to_owned() };
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    output.with_file_name(format!("{}-{architecture}.xpkg", name.strip_suffix(".xpkg").unwrap_or(&name)))
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

fn replace(file: &Path, content: &[u8]) -> Result<()> {
    ensure!(file.is_file() || !file.exists(), "it exists and is not a regular file: name another");
    let directory = file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    // Created like any other file, so that the umask sets its mode.
    let mut temporary = tempfile::Builder::new().make_in(directory, |path| fs::File::create_new(path))?;
    temporary.write_all(content)?;
    temporary.as_file().sync_all()?;
    temporary.persist(file)?;
    Ok(())
}
