//! Looks for secrets where they must not be.

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};

/// Fails if `text` contains a secret, either in plain text or in base64.
pub(super) fn check_no_leak(place: &str, text: &str, secrets: &[String]) -> Result<()> {
    for secret in secrets {
        // Whole groups of three bytes encode the same whatever follows them.
        let encoded = BASE64_STANDARD.encode(&secret.as_bytes()[..secret.len() / 3 * 3]);
        if text.contains(secret) || (encoded.len() >= 8 && text.contains(&encoded)) {
            bail!("a secret shows in {place}");
        }
    }
    Ok(())
}
