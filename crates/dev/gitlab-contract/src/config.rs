//! What a run needs to be told.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use egress::Roots;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// Where to run, and as whom.
#[derive(Clone, Debug)]
pub struct Config {
    /// GitLab's address.
    pub address: Address,
    /// A token that may create and delete projects in the group.
    pub token: Token,
    /// The full path or the ID of the group that gets the scratch project.
    pub group: String,
    /// Certificate authorities to trust as well as the system's.
    pub roots: Roots,
    /// How long a write may take to show in reads.
    pub max_lag: Duration,
}

/// The address of a GitLab server. It has no default, so an empty text is an error.
#[derive(Clone, Debug)]
pub struct Address(Url);

impl FromStr for Address {
    type Err = anyhow::Error;

    /// Takes a sub-path, with or without `/api/v4`. Errors never repeat the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        const FIX: &str = "write it like https://gitlab.example.com";
        ensure!(!text.trim().is_empty(), "the address is empty, and there is no default: {FIX}");
        let mut url = Url::parse(text.trim()).map_err(|why| anyhow!("the address is not a URL ({why}): {FIX}"))?;
        ensure!(matches!(url.scheme(), "http" | "https"), "the address is not HTTP or HTTPS: {FIX}");
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none(),
            "the address must have no user name, password, ? or #: {FIX}"
        );
        let path = url.path().trim_end_matches('/');
        let root = path.strip_suffix("/api/v4").unwrap_or(path).to_owned();
        url.set_path(&root);
        Ok(Self(url))
    }
}

impl fmt::Display for Address {
    /// Has no final slash.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// A personal, group or OAuth access token. `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Token(SecretString);

impl Token {
    /// Reads the content of a token file, which may have a byte order mark and white space around the token.
    pub fn from_file_content(content: &[u8]) -> Result<Self> {
        let text = match content {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
        };
        let token = text.as_deref().context("it is not text")?.trim();
        ensure!(!token.is_empty(), "it is empty");
        ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "it must hold the token alone, as one ASCII word");
        Ok(Self(token.into()))
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Windows PowerShell writes files in UTF-16.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok()
}
