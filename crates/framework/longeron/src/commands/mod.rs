//! The subcommands that look at a cluster and an external system, and change neither.

pub(crate) mod check;
pub(crate) mod diff;
pub(crate) mod import;
mod snapshot;

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
pub(crate) use snapshot::Snapshot;

/// Where Crossplane runs providers, unless it was installed elsewhere.
const PROVIDER_NAMESPACE: &str = "crossplane-system";

/// Writes to standard output, with colours only on a terminal. A reader that stops early, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Outside text on one line, with nothing that a terminal would obey or that would reorder what is shown.
fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}
