//! GitLab's address.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use url::Url;

const DEFAULT: &str = "https://gitlab.com";

/// The address of a GitLab server, in one fixed spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server(Url);

impl Server {
    /// Reads a `baseURL`, with or without `/api/v4` and a final slash. An empty one means GitLab.com.
    ///
    /// Errors never repeat the text, which may hold a password.
    pub fn parse(base_url: &str) -> Result<Self> {
        let text = Some(base_url.trim()).filter(|text| !text.is_empty()).unwrap_or(DEFAULT);
        let mut url =
            Url::parse(text).map_err(|why| anyhow!("baseURL is not a URL ({why}): write it like {DEFAULT}"))?;
        ensure!(matches!(url.scheme(), "http" | "https"), "baseURL must start with https:// or http://");
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "baseURL must not hold a user name or password: give an access token in credentials"
        );
        ensure!(url.query().is_none() && url.fragment().is_none(), "baseURL must not have a ? or # part: remove it");
        egress::check_address(&url).map_err(|why| anyhow!("cannot use baseURL: {why}"))?;
        let path = url.path().trim_end_matches('/');
        let root = format!("{}/", path.strip_suffix("/api/v4").unwrap_or(path).trim_end_matches('/'));
        url.set_path(&root);
        Ok(Self(url))
    }

    /// The address, with its sub-path and no final slash.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The sub-path, with a slash at each end.
    pub(crate) fn root(&self) -> &str {
        self.0.path()
    }

    /// The URL of something under `/api/`.
    pub(crate) fn api(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}api/{path}", self.0.path()));
        url
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_server_has_one_spelling() {
        for text in ["", " https://GitLab.com:443/ ", "https://gitlab.com/api/v4", "https://gitlab.com//api/v4/"] {
            assert_eq!(Server::parse(text).unwrap().as_str(), "https://gitlab.com", "{text}");
        }
        let nested = Server::parse("http://example.com:8080/git/api/v4/").unwrap();
        assert_eq!(nested.api("v4/user").as_str(), "http://example.com:8080/git/api/v4/user");
    }

    #[test]
    fn a_bad_address_is_explained_and_not_repeated() {
        for text in [
            "hunter2",
            "me:hunter2@example.com",
            "https://me:hunter2@example.com",
            "https://a.test/?hunter2",
            "http://169.254.0.1/hunter2",
        ] {
            let message = Server::parse(text).unwrap_err().to_string();
            assert!(message.contains("baseURL") && !message.contains("hunter2"), "{message}");
        }
    }
}
