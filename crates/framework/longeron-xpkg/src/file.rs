//! Finds, reads and writes files, with errors that name them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The files below `directory`, in order of name. Hidden entries and the directory `except` are left out.
pub(crate) fn find(directory: &Path, except: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .with_context(|| format!("cannot list {}", directory.display()))?;
    entries.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    let mut files = Vec::new();
    for path in entries {
        if !path.is_dir() {
            files.push(path);
        } else if except.is_none_or(|except| except.canonicalize().ok() != path.canonicalize().ok()) {
            files.extend(find(&path, except)?);
        }
    }
    Ok(files)
}

pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

/// Writes a file so that it appears whole or not at all.
pub(crate) fn replace(file: &Path, content: &[u8]) -> Result<()> {
    write_and_rename(file, content).with_context(|| format!("cannot write {}", file.display()))
}

fn write_and_rename(file: &Path, content: &[u8]) -> Result<()> {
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
