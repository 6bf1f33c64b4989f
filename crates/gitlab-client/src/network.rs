//! Whom to trust, and which way to go.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Certificate, ClientBuilder, NoProxy};
use url::{Url, form_urlencoded};

/// Certificate authorities to trust as well as the system's.
#[derive(Clone, Debug, Default)]
pub struct Roots(pub(crate) Vec<Certificate>);

impl Roots {
    /// Reads one or more certificates. Errors never repeat the text, which may hold a key.
    pub fn from_pem(pem: &str) -> Result<Self> {
        const FIX: &str = "give PEM text, with each certificate between BEGIN CERTIFICATE and END CERTIFICATE lines";
        let roots = Certificate::from_pem_bundle(pem.as_bytes()).map_err(|_| anyhow!("it is not valid PEM: {FIX}"))?;
        ensure!(!roots.is_empty(), "it holds no certificate: {FIX}");
        // Only building a client decodes them.
        let trial = reqwest::Client::builder().no_proxy().tls_certs_only(roots.clone()).build();
        ensure!(trial.is_ok(), "it holds a damaged certificate: copy it again");
        Ok(Self(roots))
    }
}

/// An HTTP proxy. `Debug` hides its password.
#[derive(Clone)]
pub struct Proxy {
    url: Url,
    bypass: Vec<String>,
    /// The user name and the password, percent-encoded.
    login: Option<(String, String)>,
}

impl Proxy {
    /// A proxy for all hosts but those in `bypass`, whose entries are like those of `NO_PROXY`.
    ///
    /// Errors never repeat the text, which may hold a password.
    pub fn parse(url: &str, bypass: &[String]) -> Result<Self> {
        ensure!(
            !url.contains('@'),
            "proxy.url must not hold a user name or password: put user:password in a Secret, and name it in \
             proxy.credentialsSecretRef"
        );
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(|url| url.path() == "/" && url.query().is_none() && url.fragment().is_none());
        let url = url.context("proxy.url is not a proxy's address: write it like http://proxy.example.com:3128")?;
        Ok(Self { url, bypass: bypass.to_vec(), login: None })
    }

    /// Signs in with `user:password`. The password may hold colons.
    pub fn with_login(self, login: &str) -> Result<Self> {
        let parts = login.split_once(':').filter(|(user, _)| !user.is_empty() && !login.contains(char::is_control));
        let (user, password) = parts.context("it must hold user:password, on one line")?;
        Ok(Self { login: Some((escaped(user), escaped(password))), ..self })
    }

    /// Makes this the only proxy, whatever the environment says.
    pub(crate) fn apply(&self, builder: ClientBuilder) -> Result<ClientBuilder> {
        // reqwest's own wildcard leaves out IP addresses.
        if self.bypass.iter().any(|entry| entry.trim() == "*") {
            return Ok(builder.no_proxy());
        }
        let mut proxy = reqwest::Proxy::all(self.url.clone()).context("cannot use proxy.url")?;
        if let Some((user, password)) = &self.login {
            proxy = proxy.basic_auth(user, password);
        }
        Ok(builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.bypass.join(",")))))
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("url", &self.url.as_str()).finish_non_exhaustive()
    }
}

/// reqwest passes a login through a URL, which would change one that holds a percent sign.
fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_proxy_is_explained_and_no_password_is_shown() {
        for url in ["", "hunter2:3128", "socks5://hunter2", "http://me:hunter2@p.test", "http://p.test/hunter2"] {
            let message = Proxy::parse(url, &[]).unwrap_err().to_string();
            assert!(message.contains("proxy.url") && !message.contains("hunter2"), "{message}");
        }
        let proxy = Proxy::parse("http://p.test:3128", &[]).unwrap();
        for login in ["hunter2", ":hunter2", "me:hunter2\nmore"] {
            assert!(!proxy.clone().with_login(login).unwrap_err().to_string().contains("hunter2"));
        }
        assert!(!format!("{:?}", proxy.with_login("me:hunter2").unwrap()).contains("hunter2"));
    }

    #[test]
    fn bad_pem_is_explained() {
        let block = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----");
        for (pem, why) in [("text".into(), "no certificate"), (block("!"), "not valid"), (block("AAAA"), "damaged")] {
            assert!(Roots::from_pem(&pem).unwrap_err().to_string().contains(why), "{why}");
        }
    }
}
