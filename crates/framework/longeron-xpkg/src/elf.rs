//! Reads an ELF file's architecture, and checks that it is statically linked.

use anyhow::{Context, Result, bail, ensure};

const EXECUTABLE: u16 = 2;
const POSITION_INDEPENDENT: u16 = 3;
const X86_64: u16 = 62;
const AARCH64: u16 = 183;
const INTERPRETER_SEGMENT: u32 = 3;
const DAMAGED: &str = "its ELF headers are cut short: build or copy it again";

/// The OCI name of a static executable's architecture.
pub(crate) fn architecture(file: &[u8]) -> Result<&'static str> {
    ensure!(file.starts_with(b"\x7fELF"), "it is not an ELF executable: build it for Linux");
    let is_64_bit_little_endian = field(file, 4)? == [2, 1];
    let architecture = match u16::from_le_bytes(field(file, 18)?) {
        X86_64 if is_64_bit_little_endian => "amd64",
        AARCH64 if is_64_bit_little_endian => "arm64",
        _ => bail!("its architecture is not supported: build it for amd64 or arm64"),
    };
    let kind = u16::from_le_bytes(field(file, 16)?);
    let entry_point = u64::from_le_bytes(field(file, 24)?);
    ensure!(
        matches!(kind, EXECUTABLE | POSITION_INDEPENDENT) && entry_point != 0,
        "it is a library or an object file: give the executable"
    );
    ensure!(
        !has_interpreter(file)?,
        "it is dynamically linked, and the image has no loader or libraries: \
         build it with `-C target-feature=+crt-static` and an explicit `--target`, or for a musl target"
    );
    Ok(architecture)
}

fn has_interpreter(file: &[u8]) -> Result<bool> {
    let table = usize::try_from(u64::from_le_bytes(field(file, 32)?)).context(DAMAGED)?;
    let entry_size = usize::from(u16::from_le_bytes(field(file, 54)?));
    let entries = usize::from(u16::from_le_bytes(field(file, 56)?));
    for entry in 0..entries {
        if u32::from_le_bytes(field(file, table.saturating_add(entry * entry_size))?) == INTERPRETER_SEGMENT {
            return Ok(true);
        }
    }
    Ok(false)
}

fn field<const N: usize>(file: &[u8], offset: usize) -> Result<[u8; N]> {
    file.get(offset..).and_then(<[u8]>::first_chunk).copied().context(DAMAGED)
}
