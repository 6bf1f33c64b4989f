//! Reads manifests from files, folders and standard input, as kubectl does.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use longeron_kube::internal::cluster::Key;
use serde_json::Value;
use walkdir::WalkDir;

const MAX_MIB: usize = 64;
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// One object. It has no `Debug`, since it may be a Secret.
pub(super) struct Manifest {
    /// The file that it came from.
    pub(super) origin: String,
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) whole: Value,
}

impl Manifest {
    pub(super) fn read_all(paths: &[PathBuf], is_recursive: bool) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for path in paths {
            if path == Path::new("-") {
                all.extend(Self::read("standard input", std::io::stdin())?);
                continue;
            }
            let depth = if is_recursive { usize::MAX } else { 1 };
            for entry in WalkDir::new(path).max_depth(depth).sort_by_file_name() {
                let entry = entry.map_err(|error| anyhow!("cannot read -f: {error}"))?;
                let is_manifest =
                    entry.path().extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
                if !entry.path().is_dir() && (entry.depth() == 0 || is_manifest) {
                    let origin = entry.path().display().to_string();
                    let file = File::open(entry.path()).with_context(|| format!("cannot read {origin}"))?;
                    all.extend(Self::read(&origin, file)?);
                }
            }
        }
        Ok(all)
    }

    fn read(origin: &str, file: impl Read) -> Result<Vec<Self>> {
        let mut bytes = Vec::new();
        file.take((MAX_MIB << 20) as u64 + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {origin}"))?;
        ensure!(bytes.len() <= MAX_MIB << 20, "{origin} is larger than {MAX_MIB} MiB: split it");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed, "{origin} is not UTF-8 text: save it as UTF-8");
        // The size limits the documents and nodes. A snippet in an error could show a Secret's value.
        let most = MAX_MIB << 20;
        let budget = serde_saphyr::budget! { max_documents: most, max_nodes: most, max_events: most };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false };
        // Like kubectl, this also takes JSON objects that follow each other, which is not YAML.
        let documents = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
        let documents = documents
            .or_else(|_| serde_saphyr::from_multiple_with_options(&text, options))
            .map_err(|error| anyhow!("{origin} is not valid YAML or JSON: {error}"))?;
        let items = |mut document: Value| match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) if document["kind"].as_str().is_some_and(|it| it.ends_with("List")) => items,
            _ => vec![document],
        };
        let objects = documents.into_iter().filter(|it| !it.is_null()).flat_map(items);
        objects.enumerate().map(|(index, whole)| Self::new(origin, index + 1, whole)).collect()
    }

    fn new(origin: &str, number: usize, whole: Value) -> Result<Self> {
        let [Some(api_version), Some(kind)] = ["apiVersion", "kind"].map(|it| whole[it].as_str().map(String::from))
        else {
            bail!("object {number} in {origin} needs apiVersion and kind: add them, or leave the file out");
        };
        Ok(Self { origin: origin.into(), api_version, kind, whole })
    }

    pub(super) fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Its name and, if it `is_namespaced`, its namespace. The manifest is given `default` if it names none.
    pub(super) fn locate(&mut self, is_namespaced: bool, default: &str) -> Result<Key> {
        let missing = || format!("a {} in {} needs metadata.name, as a string", self.kind, self.origin);
        let metadata = self.whole.get_mut("metadata").and_then(Value::as_object_mut).with_context(missing)?;
        let namespace = match metadata.remove("namespace") {
            Some(Value::String(given)) if !given.is_empty() => given,
            None | Some(Value::Null | Value::String(_)) => default.into(),
            Some(_) => bail!("metadata.namespace of a {} in {} is not a string: quote it", self.kind, self.origin),
        };
        metadata.extend(is_namespaced.then(|| ("namespace".into(), namespace.as_str().into())));
        let name = metadata.get("name").and_then(Value::as_str).with_context(missing)?;
        Ok(Key::new(is_namespaced.then_some(&*namespace), name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "# A comment\n---\napiVersion: v1\nkind: A\n---\n---\napiVersion: a.io/v1\nkind: B\n";

    fn kinds(bytes: &[u8]) -> Result<Vec<String>> {
        Ok(Manifest::read("x", bytes)?.into_iter().map(|it| it.kind).collect())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<_> = format!("\u{feff}{TWO}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let list =
            r#"{"kind": "List", "items": [{"apiVersion": "v1", "kind": "A"}, {"apiVersion": "v1", "kind": "B"}]}"#;
        for bytes in [TWO.into(), format!("\u{feff}{}", TWO.replace('\n', "\r\n")).into_bytes(), utf16, list.into()] {
            assert_eq!(kinds(&bytes).unwrap(), ["A", "B"]);
        }
        assert_eq!(kinds(list.repeat(2).as_bytes()).unwrap(), ["A", "B", "A", "B"]);
        assert_eq!(kinds(TWO.repeat(3000).as_bytes()).unwrap().len(), 6000);
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_text() {
        let message = kinds(b"kind: Secret\nstringData:\n  key: [hunter2\n").unwrap_err().to_string();
        assert!(message.contains("line") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn fuzz_no_manifest_panics() {
        fuzz::text(&[TWO, "apiVersion: v1\nkind: A\nmetadata: {name: a, namespace: b}"], |text| {
            for mut manifest in Manifest::read("x", text.as_bytes()).into_iter().flatten() {
                assert!(manifest.locate(true, "d").ok().is_none_or(|key| key.namespace.is_some()));
            }
        });
    }
}
