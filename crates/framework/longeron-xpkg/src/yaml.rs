//! Finds YAML files and splits them into documents where Crossplane would. The text is kept as it was written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::file;

/// Crossplane reads no more of `package.yaml` than this.
const STREAM_LIMIT: u64 = 200 << 20;

/// One non-empty YAML document.
pub(crate) struct Document {
    /// `FILE:LINE`, for messages.
    pub(crate) origin: String,
    pub(crate) value: Value,
    text: String,
}

impl Document {
    /// A document that is generated, and not read from a file.
    pub(crate) fn generated(value: Value) -> Result<Self> {
        Ok(Self { origin: "generated".into(), text: serde_json::to_string_pretty(&value)? + "\n", value })
    }
}

/// The YAML files below `directory`, in order of name. Hidden entries and the directory `except` are left out.
pub(crate) fn find(directory: &Path, except: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut files = file::find(directory, except)?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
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

/// Replaces the scalar at a dotted `path` with a string, and keeps every other line, comments included.
pub(crate) fn set(file: &str, text: &str, path: &str, value: &str) -> Result<String> {
    let mut wanted = value_of(file, text)?;
    let field = path.split('.').try_fold(&mut wanted, |parent, key| parent.get_mut(key));
    let field = field.filter(|field| !field.is_object() && !field.is_array());
    *field.with_context(|| format!("{file} has no single value at {path}"))? = value.into();

    // Several lines may begin with the key. Try each, and keep the edit whose result parses to the wanted value.
    let key = format!("{}:", path.rsplit('.').next().unwrap_or(path));
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut edits = lines.iter().enumerate().filter_map(|(number, line)| {
        let indent = line.split_once(&key).map(|(before, _)| before).filter(|before| before.trim().is_empty())?;
        Some(format!(
            "{}{indent}{key} {}\n{}",
            lines[..number].concat(),
            Value::from(value),
            lines[number + 1..].concat()
        ))
    });
    edits
        .find(|edited| value_of(file, edited).is_ok_and(|value| value == wanted))
        .with_context(|| format!("cannot set {path} in {file}: write its key and value on a line of their own"))
}

/// Parses the text of one document.
pub(crate) fn value_of(file: &str, text: &str) -> Result<Value> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
        .map_err(|error| anyhow!("{file} is not valid YAML: {error}"))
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
    let value = value_of(file, &padded)?;
    Ok(Document { origin: format!("{file}:{first_line}"), value, text })
}
