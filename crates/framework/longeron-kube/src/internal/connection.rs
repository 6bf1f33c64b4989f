//! Builds a Kubernetes client. kube panics on some values that a kubeconfig can hold, so those are refused first.

use anyhow::{Result, anyhow, ensure};
use kube::{Config, config::AuthInfo};
use secrecy::ExposeSecret;

/// A request's path is added to the address, and the whole must stay a valid URI.
const MAX_SERVER: usize = 2048;
/// Each becomes a header, and a request's header map has a fixed capacity.
const MAX_EXTRAS: usize = 1000;

/// Errors name the kubeconfig's field, and never repeat a value.
pub fn client(mut config: Config) -> Result<kube::Client> {
    let server = &config.cluster_url;
    ensure!(
        matches!(server.scheme_str(), Some("http" | "https")) && server.to_string().len() <= MAX_SERVER,
        "the server must be an address of at most {MAX_SERVER} bytes, such as https://api.example.com:6443"
    );
    let extras = config.auth_info.impersonate_user_extra.as_ref();
    ensure!(extras.is_none_or(|it| it.len() <= MAX_EXTRAS), "as-user-extra must have at most {MAX_EXTRAS} keys");
    trim_token(&mut config.auth_info)?;
    kube::Client::try_from(config).map_err(explain)
}

/// A YAML block scalar ends the token with a newline, which a header cannot hold.
fn trim_token(user: &mut AuthInfo) -> Result<()> {
    let Some(given) = user.token.take() else { return Ok(()) };
    let token = given.expose_secret().trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token must be one word of ASCII: write it on one line, with no spaces"
    );
    user.token = (!token.is_empty()).then(|| token.into());
    Ok(())
}

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        // Their own text has the proxy's password.
        kube::Error::ProxyProtocolDisabled { .. } | kube::Error::ProxyProtocolUnsupported { .. } => {
            anyhow!("proxy-url, or else HTTPS_PROXY, must start with http:// or https://")
        }
        kube::Error::HttpError(_) => anyhow!("as, as-uid, as-groups and as-user-extra must be text on one line"),
        error @ (kube::Error::RustlsTls(_) | kube::Error::InferKubeconfig(_)) => anyhow::Error::from(error)
            .context("cannot use the client certificate, its key, the certificate authority or tls-server-name"),
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn config(server: &str, user: Value) -> Config {
        let mut config = Config::new(server.parse().unwrap());
        (config.auth_info, config.accept_invalid_certs) = (from_value(user).unwrap(), true);
        config
    }

    #[test]
    fn the_space_around_a_token_is_dropped() {
        for (given, sent) in [("a.b\n", Some("a.b")), ("\u{feff} a.b\r\n", Some("a.b")), ("\n", None)] {
            let mut user = from_value(json!({"token": given})).unwrap();
            trim_token(&mut user).unwrap();
            assert_eq!(user.token.as_ref().map(ExposeSecret::expose_secret), sent);
        }
    }

    #[tokio::test]
    async fn what_a_request_cannot_hold_is_refused_by_field() {
        let with_user = |user| config("https://a.test", user);
        let extras: serde_json::Map<_, _> = (0..=MAX_EXTRAS).map(|key| (key.to_string(), json!(["a"]))).collect();
        let mut with_socks = with_user(json!({}));
        with_socks.proxy_url = Some("socks5://me:hunter2@p.test".parse().unwrap());
        for (config, field) in [
            (with_user(json!({"token": "hunter2\nmore"})), "token"),
            (with_user(json!({"token": "hunter2\0"})), "token"),
            (with_user(json!({"as": "hunter2\n"})), "as-groups"),
            (with_user(json!({"as-user-extra": extras})), "as-user-extra"),
            (with_user(json!({"client-key-data": "hunter2="})), "client certificate"),
            (config("hunter2:6443", json!({})), "server"),
            (config("/hunter2", json!({})), "server"),
            (config(&format!("https://a.test/{}", "hunter2".repeat(9000)), json!({})), "server"),
            (with_socks, "proxy-url"),
        ] {
            let message = format!("{:#}", client(config).err().expect(field));
            assert!(message.contains(field) && !message.contains("hunter2"), "{field}: {message}");
        }
    }
}
