//! A personal access token or a GitHub App. Errors name the key, and never repeat a value.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use longeron_core::Time;
use rustls_pki_types::{PrivateKeyDer, pem::PemObject};
use secrecy::SecretString;
use serde_json::json;

const TOKEN: &str = "github_token";
const APP_ID: &str = "github_app_id";
const INSTALLATION_ID: &str = "github_app_installation_id";
const PRIVATE_KEY: &str = "github_app_private_key";

/// A Secret's content.
pub(crate) type Keys = BTreeMap<String, Vec<u8>>;

/// The credential of fleets that name none.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct DefaultCredential {
    /// The default credential serves only fleets whose configUrl is this address or lies below it
    #[arg(long, value_name = "URL", env = "GITHUB_URL", default_value = "https://github.com")]
    pub(crate) github_url: String,
    /// A personal access token for GitHub fleets that name no credential
    #[arg(long, value_name = "TOKEN", env = "GITHUB_TOKEN", hide_env_values = true)]
    github_token: Option<String>,
    /// The ID or client ID of a GitHub App, in place of a token
    #[arg(long, value_name = "ID", env = "GITHUB_APP_ID")]
    github_app_id: Option<String>,
    /// The ID of that App's installation
    #[arg(long, value_name = "ID", env = "GITHUB_APP_INSTALLATION_ID")]
    github_app_installation_id: Option<String>,
    /// The path of that App's private key, or the PEM text itself
    #[arg(
        long,
        value_name = "KEY",
        env = "GITHUB_APP_PRIVATE_KEY",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    github_app_private_key: Option<String>,
}

impl DefaultCredential {
    /// What a Secret with this credential would hold. The key's file is read each time, so it may be replaced.
    pub(crate) async fn keys(&self) -> Result<Keys> {
        let key = match self.github_app_private_key.as_deref().filter(|it| !it.is_empty()) {
            Some(path) if !path.contains("-----") => {
                let text = tokio::fs::read_to_string(path).await;
                Some(text.context("cannot read the file that --github-app-private-key names")?)
            }
            text => text.map(Into::into),
        };
        let given = [
            (TOKEN, &self.github_token),
            (APP_ID, &self.github_app_id),
            (INSTALLATION_ID, &self.github_app_installation_id),
            (PRIVATE_KEY, &key),
        ];
        let given = given.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?.into_bytes())));
        Ok(given.filter(|(_, value): &(_, Vec<_>)| !value.is_empty()).collect())
    }
}

#[derive(Clone)]
pub(crate) enum Credential {
    Token(SecretString),
    App(App),
}

#[derive(Clone)]
pub(crate) struct App {
    id: String,
    pub(crate) installation: u64,
    key: Arc<RsaKeyPair>,
}

/// The text under a key, without the byte-order mark, spaces and newlines that editors and `echo` add.
pub(crate) fn text<'a>(keys: &'a Keys, key: &str) -> Result<Option<&'a str>> {
    let Some(bytes) = keys.get(key) else { return Ok(None) };
    let text = str::from_utf8(bytes).map_err(|_| anyhow!("{key} is not UTF-8 text: save it as UTF-8"))?;
    Ok(Some(text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')).filter(|text| !text.is_empty()))
}

impl Credential {
    pub(crate) fn parse(keys: &Keys) -> Result<Self> {
        let app = [APP_ID, INSTALLATION_ID, PRIVATE_KEY].map(|key| text(keys, key).map(|value| (key, value)));
        let app = app.into_iter().collect::<Result<Vec<_>>>()?;
        match (text(keys, TOKEN)?, app.iter().find(|(_, value)| value.is_some())) {
            (Some(_), Some((key, _))) => bail!("it has both {TOKEN} and {key}: give a token or an App, not both"),
            (None, None) => bail!("it has neither {TOKEN} nor {APP_ID}: give a token or an App"),
            (Some(token), None) => {
                ensure!(is_word(token), "{TOKEN} must hold the token alone, as one word of ASCII");
                Ok(Self::Token(token.into()))
            }
            (None, Some(_)) => {
                let needed = |place: usize| app[place].1.with_context(|| format!("an App needs {} too", app[place].0));
                App::new(needed(0)?, needed(1)?, needed(2)?).map(Self::App)
            }
        }
    }
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl App {
    fn new(id: &str, installation: &str, pem: &str) -> Result<Self> {
        let is_client_id = id.starts_with("Iv") && is_word(id);
        ensure!(
            is_client_id || id.parse::<u64>().is_ok(),
            "{APP_ID} must be the App's number, or its client ID, which starts with Iv"
        );
        let installation = installation.parse().map_err(|_| anyhow!("{INSTALLATION_ID} must be a number"))?;
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let key = key.with_context(|| {
            format!("{PRIVATE_KEY} must be the RSA key that GitHub gave, as PEM with its line breaks")
        })?;
        Ok(Self { id: id.into(), installation, key: Arc::new(key) })
    }

    /// Dated a minute back, for a server whose clock is behind.
    pub(crate) fn jwt(&self, now: Time) -> Result<String> {
        let issued = now.timestamp() - 60;
        let parts =
            [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.id, "iat": issued, "exp": issued + 9 * 60})];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        let signing = self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature);
        signing.map_err(|_| anyhow!("cannot sign with {PRIVATE_KEY}"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(keys: &[(&str, &str)]) -> Result<Credential> {
        Credential::parse(&keys.iter().map(|(key, value)| ((*key).into(), value.as_bytes().into())).collect())
    }

    #[test]
    fn each_mistake_names_its_key_and_no_value() {
        let cases: [(&[_], _); 7] = [
            (&[], "neither github_token"),
            (&[(TOKEN, "hunter2"), (INSTALLATION_ID, "1")], "both github_token and github_app_installation_id"),
            (&[(TOKEN, "hunter2\nmore")], TOKEN),
            (&[(APP_ID, "1"), (PRIVATE_KEY, "hunter2")], "needs github_app_installation_id"),
            (&[(APP_ID, "hunter2"), (INSTALLATION_ID, "1"), (PRIVATE_KEY, "k")], "github_app_id must"),
            (&[(APP_ID, "1"), (INSTALLATION_ID, "hunter2"), (PRIVATE_KEY, "k")], "github_app_installation_id must"),
            (&[(APP_ID, "Iv1.a"), (INSTALLATION_ID, "1"), (PRIVATE_KEY, "hunter2")], "github_app_private_key must"),
        ];
        for (keys, why) in cases {
            let message = parse(keys).err().unwrap().to_string();
            assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn blank_keys_and_an_editor_s_marks_are_ignored() {
        assert!(matches!(parse(&[(TOKEN, "\u{feff}ghp_a\r\n"), (APP_ID, "\n")]), Ok(Credential::Token(_))));
    }
}
