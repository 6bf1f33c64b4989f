//! The access token, and the headers that carry it.

use anyhow::{Result, ensure};
use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

/// The kinds of access token that GitLab's runner API takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A personal, group or project access token.
    Personal,
    /// An OAuth access token.
    OAuth,
}

/// An access token. `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Credential {
    token: SecretString,
    rest: (HeaderName, HeaderValue),
    bearer: HeaderValue,
}

impl Credential {
    /// Fails if `token` could not be sent in a header as it is.
    pub fn new(kind: TokenKind, token: &str) -> Result<Self> {
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "an access token is one word of ASCII: store the token alone, with no other lines or spaces"
        );
        let bearer = sensitive(&format!("Bearer {token}"))?;
        let rest = match kind {
            TokenKind::Personal => (HeaderName::from_static("private-token"), sensitive(token)?),
            TokenKind::OAuth => (AUTHORIZATION, bearer.clone()),
        };
        Ok(Self { token: token.into(), rest, bearer })
    }

    pub(crate) fn rest_header(&self) -> (HeaderName, HeaderValue) {
        self.rest.clone()
    }

    /// GraphQL is documented to take every kind of token this way, and no other.
    pub(crate) fn graphql_header(&self) -> (HeaderName, HeaderValue) {
        (AUTHORIZATION, self.bearer.clone())
    }

    /// For the agents' endpoints, which take a runner's token in a header of their own and in the body.
    pub(crate) fn as_runner_token(&self) -> ((HeaderName, HeaderValue), &str) {
        ((HeaderName::from_static("runner-token"), self.rest.1.clone()), self.token.expose_secret())
    }

    /// Tells tokens apart without keeping them.
    pub(crate) fn digest(&self) -> [u8; 32] {
        Sha256::digest(self.token.expose_secret()).into()
    }

    /// Hides the token in text from a server, which may echo the request.
    pub(crate) fn redact(&self, text: &str) -> String {
        text.replace(self.token.expose_secret(), "[redacted]")
    }
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_never_shown() {
        assert!(!format!("{:?}", Credential::new(TokenKind::Personal, "hunter2").unwrap()).contains("hunter2"));
        for token in ["hunter2\nsecond: line", "hunter2 x", "hunter2é"] {
            assert!(!Credential::new(TokenKind::OAuth, token).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
