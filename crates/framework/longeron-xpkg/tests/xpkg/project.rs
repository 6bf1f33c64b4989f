//! A provider's source tree, and ways to look inside what is built from it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub(crate) const META: &str = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\nmetadata: {name: acme}\n";
pub(crate) const BUILD: &str = "build --package package --binary amd64 --output out.xpkg";
pub(crate) const AMD64: u8 = 62;
const ARM64: u8 = 183;
pub(crate) const LOAD: u8 = 1;

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("package/crossplane.yaml", META);
        project.write("package/crds/widgets.yaml", crd("widgets"));
        project.write("amd64", elf(AMD64, LOAD));
        project.write("arm64", elf(ARM64, LOAD));
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_longeron-xpkg"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        if self.path("ca.pem").exists() {
            command.env("SSL_CERT_FILE", self.path("ca.pem"));
        }
        command.env("DOCKER_CONFIG", self.path("docker")).env("PATH", self.path("bin")).output().unwrap()
    }

    /// Requires success with nothing on standard error, and returns what was printed.
    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Requires a refusal that says all of `expected`, and returns it.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, expected: &[&str]) -> String {
        let output = self.run(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "wanted {expected:?}, got: {message}");
        assert!(expected.iter().all(|words| message.contains(words)), "wanted {expected:?}, got: {message}");
        message
    }
}

pub(crate) fn crd(plural: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
         metadata: {{name: {plural}.example.org}}\nspec: {{group: example.org, scope: Cluster, \
         names: {{kind: Thing, plural: {plural}}}, versions: [{{name: v1, storage: true}}]}}\n"
    )
}

/// The headers of a position-independent executable with one segment.
pub(crate) fn elf(machine: u8, segment: u8) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01".to_vec();
    file.resize(120, 0);
    for (offset, value) in [(16, 3), (18, machine), (24, 120), (32, 64), (54, 56), (56, 1), (64, segment)] {
        file[offset] = value;
    }
    file
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

pub(crate) fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

/// A tar file's entries, which must be root's, undated, and readable but not writable by others.
pub(crate) fn untar(bytes: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(bytes).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        let (header, path) = (entry.header(), entry.path().unwrap().display().to_string());
        assert_eq!([header.uid().unwrap(), header.gid().unwrap(), header.mtime().unwrap()], [0; 3]);
        let is_executable = header.entry_type().is_dir() || path.starts_with("usr/local/bin/");
        assert_eq!(header.mode().unwrap(), if is_executable { 0o755 } else { 0o644 });
        if header.entry_type().is_file() {
            files.insert(path, content);
        }
    }
    files
}

/// An `.xpkg` file, taken apart.
pub(crate) struct Package {
    pub(crate) config: Value,
    pub(crate) layers: Vec<Vec<u8>>,
}

impl Package {
    pub(crate) fn open(bytes: &[u8]) -> Self {
        let files = untar(bytes);
        let contents: Value = serde_json::from_slice(&files["manifest.json"]).unwrap();
        let file = |name: &Value| files[name.as_str().unwrap()].clone();
        Self {
            config: serde_json::from_slice(&file(&contents[0]["Config"])).unwrap(),
            layers: contents[0]["Layers"].as_array().unwrap().iter().map(file).collect(),
        }
    }

    pub(crate) fn text(&self, layer: usize, path: &str) -> String {
        String::from_utf8(untar(&gunzip(&self.layers[layer]))[path].clone()).unwrap()
    }
}
