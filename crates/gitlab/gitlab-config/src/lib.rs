//! Turns a GitLab provider config into a client.
//!
//! It reads nothing itself: the framework reads the [sources](Connect::sources) that it names, and keeps each tenant to
//! its own namespace.

mod areas;
mod diagnosis;
pub mod network;

use std::{iter, time::Duration};

use anyhow::{Context, Result, bail};
use gitlab_api_types::ProviderConfigSpec;
pub use gitlab_client::Client;
use gitlab_client::{Clients, Credential, Server, TokenKind};
use longeron::{
    Area, AreaFlag, Check, Connect, CredentialSource, Inputs, Options, Source, Time, async_trait,
    prometheus_client::registry::Registry,
};

/// Connects to GitLab. Configs with the same server and credential share their rate limits, so use one per process.
#[derive(Debug, Default)]
pub struct GitLab {
    clients: Clients,
    /// For one request. The client has a default for when this is not set.
    timeout: Option<Duration>,
}

#[async_trait]
impl Connect for GitLab {
    type Config = ProviderConfigSpec;
    type Client = Client;

    const VERSION: &str = "v1beta1";
    const AREA_FLAGS: &[AreaFlag] = areas::FLAGS;

    fn configure(&mut self, options: &Options) {
        // A little less, so that the error names the request that timed out.
        self.timeout = Some(options.call_timeout.mul_f64(0.95));
    }

    fn sources(&self, config: &ProviderConfigSpec) -> Result<Vec<Source>> {
        Ok(iter::once(token_source(config)?).chain(network::sources(config)?).collect())
    }

    async fn connect(&self, config: &ProviderConfigSpec, inputs: &Inputs) -> Result<Client> {
        let server = Server::parse(config.base_url.as_deref().unwrap_or_default())?;
        let (kind, source) = (token_kind(config.credentials.method.as_deref())?, token_source(config)?);
        let credential =
            Credential::new(kind, inputs.text(&source)?).with_context(|| format!("cannot use {source}"))?;
        let mut options = network::options(config, inputs)?;
        options.timeout = self.timeout.unwrap_or(options.timeout);
        self.clients.connect(server, credential, &options)
    }

    async fn check(&self, client: &Client) -> Result<()> {
        Ok(client.check_or_last_result().await?)
    }

    async fn credential_expiry(&self, client: &Client) -> Result<Option<Time>> {
        Ok(client.credential_expiry().await?)
    }

    async fn diagnose(&self, config: &ProviderConfigSpec, client: &Client) -> Result<Vec<Check>> {
        diagnosis::run(config, &client.patient()).await
    }

    async fn areas(&self, client: &Client, chosen: &[(&str, String)]) -> Result<Vec<Area>> {
        areas::walk(&client.patient(), chosen).await
    }

    fn server(&self, client: &Client) -> String {
        client.server().to_string()
    }

    fn route(&self, config: &ProviderConfigSpec, inputs: &Inputs) -> Result<Option<Vec<u8>>> {
        network::route(config, inputs)
    }

    fn register_metrics(&self, registry: &mut Registry) {
        self.clients.register(registry);
    }
}

fn token_source(config: &ProviderConfigSpec) -> Result<Source> {
    let location = &config.credentials.location;
    let (source, field) = match location.source {
        CredentialSource::Secret => ("Secret", "secretRef"),
        CredentialSource::Environment => ("Environment", "env"),
        CredentialSource::Filesystem => ("Filesystem", "fs"),
        other => bail!(
            "credentials.source is {other:?}, but GitLab needs an access token: use Secret, Environment or Filesystem"
        ),
    };
    location.selected().with_context(|| format!("credentials.source is {source}, so set credentials.{field}"))
}

fn token_kind(method: Option<&str>) -> Result<TokenKind> {
    let why = match method.unwrap_or_default() {
        "" | "PersonalAccessToken" => return Ok(TokenKind::Personal),
        "OAuthToken" => return Ok(TokenKind::OAuth),
        "JobToken" => "is JobToken, but GitLab lets no job token manage runners",
        "BasicAuth" => "is BasicAuth, but GitLab 19.0 ended API sign-in by password",
        // Not repeated, in case the token itself was pasted here.
        _ => "is not a known method",
    };
    bail!("credentials.method {why}: use PersonalAccessToken or OAuthToken, with a token of that kind")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_source_that_gives_no_token_is_explained() {
        for (source, fix) in [
            ("Secret", "set credentials.secretRef"),
            ("Environment", "set credentials.env"),
            ("Filesystem", "set credentials.fs"),
            ("None", "use Secret"),
            ("InjectedIdentity", "use Secret"),
        ] {
            let config = from_value(json!({"credentials": {"source": source}})).unwrap();
            let message = token_source(&config).unwrap_err().to_string();
            assert!(message.contains(source) && message.contains(fix), "{message}");
        }
    }

    #[test]
    fn only_personal_and_oauth_tokens_are_taken() {
        assert_eq!(token_kind(None).unwrap(), TokenKind::Personal);
        assert_eq!(token_kind(Some("OAuthToken")).unwrap(), TokenKind::OAuth);
        for method in ["JobToken", "BasicAuth", "oauth"] {
            assert!(token_kind(Some(method)).unwrap_err().to_string().contains("use PersonalAccessToken"));
        }
    }
}
