//! Finds out whether a registry uses TLS, and where its token service is.
//!
//! `oci-client` has to be told the protocol, sends a password to any token service that the registry names, and does not
//! support identity tokens. This module supplies what is needed to cover those three gaps.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Client, StatusCode, redirect};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::reference::Reference;

pub(crate) const USER_AGENT: &str = concat!("longeron-xpkg/", env!("CARGO_PKG_VERSION"));
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// How a registry is reached.
pub(crate) struct Endpoint {
    /// Follows no redirect.
    pub(crate) client: Client,
    /// Ends in `/v2/`.
    pub(crate) base: Url,
    /// `None` if the registry uses basic authentication, or none at all.
    pub(crate) token_service: Option<TokenService>,
}

/// The server that a registry's bearer challenge names.
pub(crate) struct TokenService {
    client: Client,
    realm: Url,
    service: Option<String>,
}

impl Endpoint {
    /// Asks the registry. A registry at a loopback or private address is tried with TLS first, and then without.
    pub(crate) async fn discover(to: &Reference, plain_http: bool) -> Result<Self> {
        let client = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        let client = if to.is_loopback() { client.no_proxy() } else { client }.build()?;
        let endpoint = match Self::ping(&client, to, !plain_http).await {
            Err(error) if !plain_http && to.is_local() => Self::ping(&client, to, false).await.map_err(|_| error),
            outcome => outcome,
        };
        let hint = if plain_http || to.is_local() { "" } else { " (if it has no TLS, pass --plain-http)" };
        endpoint.with_context(|| format!("cannot reach a registry at {}{hint}", to.registry))
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.base.scheme() == "https"
    }

    /// Whether both the registry and its token service use TLS.
    pub(crate) fn protects_credentials(&self) -> bool {
        self.has_tls() && self.token_service.as_ref().is_none_or(|service| service.realm.scheme() == "https")
    }

    async fn ping(client: &Client, to: &Reference, has_tls: bool) -> Result<Self> {
        let base = Url::parse(&format!("{}://{}/v2/", if has_tls { "https" } else { "http" }, to.registry))?;
        let response = client.get(base.clone()).send().await?;
        let status = response.status();
        ensure!(status.is_success() || status == StatusCode::UNAUTHORIZED, "{base} answered {status}");
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let bearer =
            headers.flat_map(ChallengeParser::new).flatten().find(|it| it.scheme.eq_ignore_ascii_case("Bearer"));
        let token_service = bearer.map(|it| TokenService::named_by(&it, client)).transpose()?;
        Ok(Self { client: client.clone(), base, token_service })
    }
}

impl TokenService {
    fn named_by(challenge: &ChallengeRef<'_>, client: &Client) -> Result<Self> {
        let parameter = |wanted| {
            challenge.params.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|it| it.1.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.context("the registry names no token service")?;
        Ok(Self { client: client.clone(), realm, service: parameter("service") })
    }

    /// Exchanges an identity token, which is an OAuth2 refresh token, for a token that may push to the repository.
    pub(crate) async fn exchange(&self, identity_token: &str, to: &Reference) -> Result<String> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("client_id", "longeron-xpkg")])
            .append_pair("refresh_token", identity_token)
            .append_pair("scope", &format!("repository:{}:pull,push", to.repository))
            .extend_pairs(self.service.iter().map(|service| ("service", service)))
            .finish();
        let request = self.client.post(self.realm.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = request.body(form).send().await.context("cannot reach the registry's token service")?;
        ensure!(
            response.status().is_success(),
            "the token service answered {}: {}",
            response.status(),
            to.login_hint()
        );
        // The body contains a secret, so the error does not quote it.
        let body: Option<Value> = response.json().await.ok();
        let token = body.as_ref().and_then(|body| body["access_token"].as_str().or(body["token"].as_str()));
        token.map(str::to_owned).context("the token service sent no token")
    }
}
