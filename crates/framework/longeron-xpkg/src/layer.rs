//! Blobs and layers whose bytes depend on their content alone.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Result;
use aws_lc_rs::digest::SHA256;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flate2::{Compression, GzBuilder};
use tar::{EntryType, Header};

/// Content and its digest.
#[derive(Clone)]
pub(crate) struct Blob {
    pub(crate) bytes: Bytes,
    pub(crate) digest: String,
}

impl Blob {
    pub(crate) fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { digest: digest(&bytes), bytes }
    }
}

/// A gzipped tar file.
#[derive(Clone)]
pub(crate) struct Layer {
    pub(crate) blob: Blob,
    /// The digest of the tar file before compression.
    pub(crate) diff_id: String,
    /// The value of the layer's `io.crossplane.xpkg` annotation, which tells Crossplane what the layer contains.
    pub(crate) role: Option<String>,
}

impl Layer {
    /// A layer of one file and the directories above it.
    pub(crate) fn of_file(path: &str, mode: u32, content: &[u8]) -> Result<Self> {
        let mut tar = tar::Builder::new(Vec::new());
        for (slash, _) in path.match_indices('/') {
            tar.append_data(&mut header(EntryType::Directory, 0o755, 0), &path[..=slash], io::empty())?;
        }
        append_file(&mut tar, path, mode, content)?;
        Self::compress(&tar.into_inner()?)
    }

    /// A layer as found in an archive, where it may or may not be compressed.
    pub(crate) fn from_stored(bytes: Bytes) -> Result<Self> {
        if !bytes.starts_with(&[0x1f, 0x8b]) {
            return Self::compress(&bytes);
        }
        let mut tar = Vec::new();
        MultiGzDecoder::new(&*bytes).read_to_end(&mut tar)?;
        Ok(Self { blob: Blob::new(bytes), diff_id: digest(&tar), role: None })
    }

    pub(crate) fn with_role(self, role: &str) -> Self {
        Self { role: Some(role.to_owned()), ..self }
    }

    /// Whether the layer contains a file called `name`, in any directory.
    pub(crate) fn contains(&self, name: &str) -> Result<bool> {
        for entry in tar::Archive::new(MultiGzDecoder::new(&*self.blob.bytes)).entries()? {
            if entry?.path()?.ends_with(Path::new(name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn compress(tar: &[u8]) -> Result<Self> {
        const UNKNOWN_SYSTEM: u8 = 255;
        let mut gzip =
            GzBuilder::new().mtime(0).operating_system(UNKNOWN_SYSTEM).write(Vec::new(), Compression::best());
        gzip.write_all(tar)?;
        Ok(Self { blob: Blob::new(gzip.finish()?), diff_id: digest(tar), role: None })
    }
}

/// Adds a file owned by root and dated 1970.
pub(crate) fn append_file(tar: &mut tar::Builder<Vec<u8>>, path: &str, mode: u32, content: &[u8]) -> io::Result<()> {
    tar.append_data(&mut header(EntryType::Regular, mode, content.len()), path, content)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// Uses aws-lc-rs, whose assembly code is fast even in the debug build that `make package` runs.
fn digest(bytes: &[u8]) -> String {
    let hash = aws_lc_rs::digest::digest(&SHA256, bytes);
    format!("sha256:{}", hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}
