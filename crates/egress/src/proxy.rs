//! Which proxy a request goes through. No I/O.

use std::fmt;

use anyhow::{Context, Result, ensure};
use url::{Url, form_urlencoded};

use crate::no_proxy::{NoProxy, is_domain};

/// The login goes into a header and into pods' variables, both of which are limited.
const MAX_LOGIN: usize = 4096;

/// An HTTP proxy. `Debug` hides its password.
#[derive(Clone)]
pub struct Proxy {
    scheme: String,
    host_and_port: String,
    bypass: NoProxy,
    /// The user name and the password, percent-encoded.
    login: Option<(String, String)>,
}

impl Proxy {
    /// A proxy for all hosts but those in `bypass`, whose entries are like those of `NO_PROXY`.
    ///
    /// Errors never repeat the address, which may hold a password.
    pub fn parse(url: &str, bypass: &[String]) -> Result<Self> {
        const EXAMPLE: &str = "proxy.url is not a proxy's address: write it like http://proxy.example.com:3128";
        ensure!(
            !url.contains('@'),
            "proxy.url must not hold a user name or password: put user:password in a Secret, and name it in \
             proxy.credentialsSecretRef"
        );
        let url = Url::parse(url.trim()).ok().context(EXAMPLE)?;
        ensure!(matches!(url.scheme(), "http" | "https") && url.domain().is_none_or(is_domain), EXAMPLE);
        ensure!(url.path() == "/" && url.query().is_none() && url.fragment().is_none(), EXAMPLE);
        crate::check_address(&url).context("cannot use proxy.url")?;
        let (host, port) = url.host().zip(url.port_or_known_default()).context(EXAMPLE)?;
        let (scheme, host_and_port) = (url.scheme().into(), format!("{host}:{port}"));
        Ok(Self { scheme, host_and_port, bypass: NoProxy::parse(bypass)?, login: None })
    }

    /// Signs in with `user:password`, of at most 4 KiB. The password may hold colons.
    pub fn with_login(self, login: &str) -> Result<Self> {
        let parts = login.split_once(':').filter(|(user, _)| !user.is_empty() && !login.contains(char::is_control));
        let (user, password) = parts.context("it must hold user:password, on one line")?;
        ensure!(login.len() <= MAX_LOGIN, "it is longer than {MAX_LOGIN} bytes: it must hold only user:password");
        Ok(Self { login: Some((escaped(user), escaped(password))), ..self })
    }

    /// Its address as `HTTPS_PROXY` takes it. **That holds the password**, if there is one.
    ///
    /// The port is always written, since curl and git would assume 1080 where Go assumes 80.
    pub fn address(&self) -> String {
        let login = self.login.as_ref().map(|(user, password)| format!("{user}:{password}@")).unwrap_or_default();
        format!("{}://{login}{}", self.scheme, self.host_and_port)
    }

    /// The hosts that are reached directly.
    pub fn bypass(&self) -> &NoProxy {
        &self.bypass
    }

    /// The proxy to give to pods: none if every host bypasses it, since tools disagree on `*` in `NO_PROXY`.
    pub fn for_pods(&self) -> Option<&Self> {
        (!self.bypass.matches_all()).then_some(self)
    }

    pub(crate) fn proxies(&self) -> Proxies {
        Proxies { http: Some(self.address()), https: Some(self.address()), bypass: self.bypass.clone() }
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("scheme", &self.scheme).field("at", &self.host_and_port).finish_non_exhaustive()
    }
}

fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The proxy's address for each scheme. It has no `Debug`, since an address may hold a password.
pub(crate) struct Proxies {
    http: Option<String>,
    https: Option<String>,
    bypass: NoProxy,
}

impl Proxies {
    /// reqwest would read the variables itself, but it ignores `*.example.com` and `host:port` in `NO_PROXY`.
    pub(crate) fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let given = |name: &'static str| {
            let values = [variable(name), variable(&name.to_lowercase())];
            values.into_iter().flatten().find(|value| !value.trim().is_empty()).map(|value| (name, value))
        };
        let address = |name| {
            let Some((name, value)) = given(name).or_else(|| given("ALL_PROXY")) else { return Ok(None) };
            let is_valid = reqwest::Proxy::all(value.trim()).is_ok();
            ensure!(
                is_valid,
                "the variable {name} is not a proxy's address: write it like http://proxy.example.com:3128"
            );
            Ok(Some(value.trim().to_owned()))
        };
        let bypass = given("NO_PROXY").map(|(_, value)| NoProxy::parse_variable(&value)).unwrap_or_default();
        Ok(Self { http: address("HTTP_PROXY")?, https: address("HTTPS_PROXY")?, bypass })
    }

    /// The proxies' host names. A variable may leave out the scheme.
    pub(crate) fn hosts(&self) -> Vec<String> {
        let host = |address: &String| {
            let url =
                if address.contains("://") { Url::parse(address) } else { Url::parse(&format!("http://{address}")) };
            Some(url.ok()?.host_str()?.to_owned())
        };
        self.http.iter().chain(&self.https).filter_map(host).collect()
    }

    pub(crate) fn proxy_for(&self, url: &Url) -> Option<&str> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_deref().filter(|_| !self.bypass.matches(url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_local_proxy_is_refused() {
        assert!(format!("{:#}", Proxy::parse("http://169.254.0.1:3128", &[]).unwrap_err()).contains("link-local"));
    }

    #[test]
    fn fuzz_a_proxy_and_its_exceptions_read_the_same_when_written_out() {
        fuzz::text(&["http://p.test:3128\n*.a.test, 10.0.0.0/8 [::1]:443,.b.test:80"], |text| {
            let (url, bypass) = text.split_once('\n').unwrap_or((text, ""));
            let Ok(proxy) = Proxy::parse(url, &[bypass.into()]) else { return };
            let again = Proxy::parse(&proxy.address(), &proxy.bypass().entries().collect::<Vec<_>>()).unwrap();
            assert_eq!((again.address(), again.bypass()), (proxy.address(), proxy.bypass()));
        });
    }

    #[test]
    fn a_bad_proxy_is_explained_and_no_password_is_shown() {
        let bad = ["", "hunter2:3128", "socks5://hunter2", "http://me:hunter2@p.test", "http://p.test/hunter2"];
        for url in bad.into_iter().chain(["http://{{hunter2}}:3128", "http://$(hunter2)"]) {
            let message = Proxy::parse(url, &[]).unwrap_err().to_string();
            assert!(message.contains("proxy.url") && !message.contains("hunter2"), "{message}");
        }
        let proxy = Proxy::parse("http://p.test:3128", &[]).unwrap();
        for login in ["hunter2", ":hunter2", "me:hunter2\nmore", &"hunter2:".repeat(MAX_LOGIN)] {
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
    fn the_address_always_has_a_port() {
        for (url, address) in [
            ("http://p.test:80", "http://p.test:80"),
            (" HTTP://P.test/\n", "http://p.test:80"),
            ("https://p.test", "https://p.test:443"),
            ("http://[2001:db8::1]", "http://[2001:db8::1]:80"),
        ] {
            assert_eq!(Proxy::parse(url, &[]).unwrap().address(), address);
        }
    }

    #[test]
    fn pods_get_no_proxy_if_every_host_bypasses_it() {
        let is_given = |bypass: &str| Proxy::parse("http://p.test", &[bypass.into()]).unwrap().for_pods().is_some();
        assert!(is_given("*.test") && !is_given("a.test,*"));
    }

    fn environment(variables: &[(&str, &str)]) -> Result<Proxies> {
        Proxies::from_environment(|name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn the_environment_s_exceptions_have_the_same_forms() {
        let proxies = [("HTTPS_PROXY", ""), ("https_proxy", "secure.test:1"), ("ALL_PROXY", "http://any.test:2")];
        let parsed = environment(&[&proxies[..], &[("no_proxy", "<local>,*.a.test,b.test:8443")]].concat()).unwrap();
        let urls = ["https://x.a.test", "https://b.test:8443", "https://b.test", "http://b.test"];
        let proxies = urls.map(|url| parsed.proxy_for(&url.parse().unwrap()));
        assert_eq!(proxies, [None, None, Some("secure.test:1"), Some("http://any.test:2")]);
    }

    #[test]
    fn a_bad_variable_is_named_and_not_repeated() {
        let message = environment(&[("HTTP_PROXY", "http://me:hunter2@p.test:port")]).err().unwrap().to_string();
        assert!(message.contains("HTTP_PROXY") && !message.contains("hunter2"), "{message}");
    }
}
