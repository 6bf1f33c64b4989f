//! Whom to trust, and which way to go: the CA and the proxy of an HTTP client, which runner pods get too.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Certificate, ClientBuilder, NoProxy};
use url::{Url, form_urlencoded};

/// Certificate authorities to trust as well as the system's.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    certificates: Vec<Certificate>,
    pem: String,
}

impl Roots {
    /// Reads one or more certificates. Errors never repeat the text, which may hold a key.
    pub fn from_pem(pem: &str) -> Result<Self> {
        const FIX: &str = "give PEM text, with each certificate between BEGIN CERTIFICATE and END CERTIFICATE lines";
        let roots = Certificate::from_pem_bundle(pem.as_bytes()).map_err(|_| anyhow!("it is not valid PEM: {FIX}"))?;
        ensure!(!roots.is_empty(), "it holds no certificate: {FIX}");
        // Only building a client decodes them.
        let trial = reqwest::Client::builder().no_proxy().tls_certs_only(roots.clone()).build();
        ensure!(trial.is_ok(), "it holds a damaged certificate: copy it again");
        Ok(Self { certificates: roots, pem: certificates_in(pem) })
    }

    /// The certificates, without any key or comment that came with them. `None` if there are none.
    pub fn pem(&self) -> Option<&str> {
        Some(self.pem.as_str()).filter(|pem| !pem.is_empty())
    }
}

fn certificates_in(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem.split(BEGIN).skip(1).filter_map(|block| Some(block.split_once(END)?.0));
    bodies.map(|body| format!("{BEGIN}{body}{END}\n")).collect()
}

/// Builds a client with the other settings that `base` gives. With no proxy, `HTTPS_PROXY` and its like apply.
pub fn client(base: impl Fn() -> ClientBuilder, roots: &Roots, proxy: Option<&Proxy>) -> Result<reqwest::Client> {
    let builder = || proxy.map_or_else(|| Ok(base()), |proxy| proxy.apply(base()));
    let roots = || roots.certificates.iter().cloned();
    match builder()?.tls_certs_merge(roots()).build() {
        Ok(client) => Ok(client),
        // The system has no roots, which matters neither to plain HTTP nor to a server with a private CA.
        Err(_) => builder()?.tls_certs_only(roots()).build().context("cannot set up TLS"),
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

    /// Its address as `HTTPS_PROXY` takes it. **That holds the password**, if there is one.
    pub fn address(&self) -> String {
        let login = self.login.as_ref().map(|(user, password)| format!("{user}:{password}@")).unwrap_or_default();
        self.url.as_str().trim_end_matches('/').replacen("://", &format!("://{login}"), 1)
    }

    /// The hosts that are reached directly.
    pub fn bypass(&self) -> &[String] {
        &self.bypass
    }

    /// Makes this the only proxy, whatever the environment says.
    fn apply(&self, builder: ClientBuilder) -> Result<ClientBuilder> {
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
    fn a_login_cannot_change_the_address() {
        let proxy = Proxy::parse("http://p.test:3128", &[]).unwrap().with_login("a@b:c/d #").unwrap();
        assert_eq!(proxy.address(), "http://a%40b:c%2Fd%20%23@p.test:3128");
    }

    #[test]
    fn a_key_in_a_bundle_is_not_passed_on() {
        let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let key = "-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n";
        assert_eq!(certificates_in(&[key, certificate, key, certificate].concat()), certificate.repeat(2));
    }

    #[test]
    fn bad_pem_is_explained() {
        let block = |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----");
        for (pem, why) in [("text".into(), "no certificate"), (block("!"), "not valid"), (block("AAAA"), "damaged")] {
            assert!(Roots::from_pem(&pem).unwrap_err().to_string().contains(why), "{why}");
        }
    }
}
