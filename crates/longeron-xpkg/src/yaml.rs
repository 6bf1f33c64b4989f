//! Finds YAML files and splits them into documents where Crossplane would. The text is kept as it was written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// Crossplane reads no more of `package.yaml` than this.
const STREAM_LIMIT: u64 = 200 << 20;

/// One non-empty YAML document.
pub(crate) struct Document {
    /// `FILE:LINE`, for messages.
    pub(crate) origin: String,
    pub(crate) value: Value,
    text: String,
}

/// The YAML files below `directory`, in order of name. Hidden entries and the directory `except` are left out.
pub(crate) fn find(directory: &Path, except: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .with_context(|| format!("cannot list {}", directory.display()))?;
    entries.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    let mut files = Vec::new();
    for path in entries {
        if path.is_dir() {
            if except.is_none_or(|except| except.canonicalize().ok() != path.canonicalize().ok()) {
                files.extend(find(&path, except)?);
            }
        } else if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            files.push(path);
        }
    }
    Ok(files)
}

/// The documents of all `files`, in order.
pub(crate) fn read(files: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let mut size = 0;
    for file in files {
        let name = file.display().to_string();
        size += fs::metadata(file).with_context(|| format!("cannot read {name}"))?.len();
        ensure!(
            size <= STREAM_LIMIT,
            "{name} takes the YAML past the 200 MiB that Crossplane reads: split the package"
        );
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {name} as UTF-8 text"))?;
        documents.extend(split(&name, &text)?);
    }
    Ok(documents)
}

/// One stream holding all `documents`.
pub(crate) fn join(documents: &[Document]) -> String {
    documents.iter().flat_map(|document| ["---\n", &document.text]).collect()
}

fn split(file: &str, text: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let (mut pending, mut first_line) = (String::new(), 1);
    for (line, number) in text.trim_start_matches('\u{feff}').lines().chain(["---"]).zip(1..) {
        let Some(rest) = line.strip_prefix("---") else {
            pending.extend([line, "\n"]);
            continue;
        };
        ensure!(is_blank(rest), "{file}:{number}: Crossplane allows only a comment after `---`: start a new line");
        let text = std::mem::take(&mut pending);
        if !text.lines().all(|line| is_blank(line) || line == "...") {
            documents.push(parse(file, first_line, text)?);
        }
        first_line = number + 1;
    }
    Ok(documents)
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn parse(file: &str, first_line: usize, text: String) -> Result<Document> {
    // The padding makes the parser's line numbers those of the file.
    let padded = "\n".repeat(first_line - 1) + &text;
    let value = serde_saphyr::from_str_with_options(&padded, serde_saphyr::options! { with_snippet: false })
        .map_err(|error| anyhow!("{file} is not valid YAML: {error}"))?;
    Ok(Document { origin: format!("{file}:{first_line}"), value, text })
}
