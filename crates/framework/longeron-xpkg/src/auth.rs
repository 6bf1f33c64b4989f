//! Answers a registry's challenge with the credentials in Docker's config.
//!
//! Whatever may hold a secret stays out of errors: a helper's output, and the body of a token response.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::Reference;

/// How a registry asks to be authenticated.
pub(crate) enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

impl Challenge {
    /// Reads the headers of a 401, preferring a token to a password on every request.
    pub(crate) fn parse(headers: &HeaderMap) -> Result<Self> {
        let offered = |wanted: &str| {
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok()).find_map(|value| {
                let (scheme, rest) = value.split_once(' ').unwrap_or((value, ""));
                scheme.eq_ignore_ascii_case(wanted).then_some(rest)
            })
        };
        let Some(mut bearer) = offered("Bearer").map(parameters) else {
            return offered("Basic").map(|_| Self::Basic).context("the registry offers neither basic nor bearer auth");
        };
        let realm = bearer.get("realm").and_then(|realm| Url::parse(realm).ok());
        Ok(Self::Bearer {
            realm: realm.context("the registry names no token service")?,
            service: bearer.remove("service"),
        })
    }

    /// The `Authorization` header that meets this challenge from the registry at `base`.
    pub(crate) async fn answer(
        &self,
        client: &Client,
        base: &Url,
        to: &Reference,
        plain_http: bool,
    ) -> Result<HeaderValue> {
        let registry = to.registry.clone();
        let credential = tokio::task::spawn_blocking(move || look_up(&registry)).await??;
        let in_the_clear =
            base.scheme() != "https" || matches!(self, Self::Bearer { realm, .. } if realm.scheme() != "https");
        ensure!(
            credential.is_none() || !in_the_clear || plain_http,
            "the credentials for {} would travel unencrypted: serve it over TLS, or allow that with --plain-http",
            to.registry
        );
        let header = match (self, credential) {
            (Self::Basic, Some(DockerCredential::UsernamePassword(user, password))) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            (Self::Basic, _) => bail!("the registry wants a password: {}", login_hint(to)),
            (Self::Bearer { realm, service }, credential) => {
                let request = token_request(client, realm, service.as_deref(), to, credential);
                format!("Bearer {}", fetch_token(request, to).await?)
            }
        };
        let mut header = HeaderValue::try_from(header).context("the registry's token is not printable")?;
        header.set_sensitive(true);
        Ok(header)
    }
}

pub(crate) fn login_hint(to: &Reference) -> String {
    format!("log in to {} (with docker or crane) as someone who may push to {}", to.registry, to.repository)
}

/// Splits `a="1,2",b=3`.
fn parameters(mut text: &str) -> BTreeMap<String, String> {
    let mut parameters = BTreeMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (rest, end) = rest.strip_prefix('"').map_or((rest, ','), |quoted| (quoted, '"'));
        let (value, rest) = rest.split_once(end).unwrap_or((rest, ""));
        parameters.insert(name.trim_matches([',', ' ']).to_ascii_lowercase(), value.to_owned());
        text = rest;
    }
    parameters
}

fn look_up(registry: &str) -> Result<Option<DockerCredential>> {
    let chosen = env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty()).map(PathBuf::from);
    let Some(directory) = chosen.or_else(|| Some(env::home_dir()?.join(".docker"))) else { return Ok(None) };
    let file = directory.join("config.json");
    let config = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        config => config.with_context(|| format!("cannot read {}", file.display()))?,
    };
    match docker_credential::get_credential_from_reader(config.as_slice(), registry) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(None)
        }
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
            bail!("{helper} failed: run `echo {registry} | {helper} get` to see why")
        }
        Err(CredentialRetrievalError::HelperCommunicationError) => {
            bail!("cannot run the docker-credential program that {} names: put it on PATH", file.display())
        }
        Err(error) => bail!("cannot get the credentials for {registry} from {}: {error}", file.display()),
    }
}

fn token_request(
    client: &Client,
    realm: &Url,
    service: Option<&str>,
    to: &Reference,
    credential: Option<DockerCredential>,
) -> RequestBuilder {
    let scope = format!("repository:{}:pull,push", to.repository);
    let mut fields = vec![("scope", scope.as_str())];
    fields.extend(service.map(|service| ("service", service)));
    let mut url = realm.clone();
    url.query_pairs_mut().extend_pairs(&fields);
    match &credential {
        None => client.get(url),
        Some(DockerCredential::UsernamePassword(user, password)) => client.get(url).basic_auth(user, Some(password)),
        Some(DockerCredential::IdentityToken(token)) => {
            fields.extend([("grant_type", "refresh_token"), ("client_id", "longeron-xpkg"), ("refresh_token", token)]);
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            client.post(realm.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        }
    }
}

async fn fetch_token(request: RequestBuilder, to: &Reference) -> Result<String> {
    let response = request.send().await.context("cannot reach the registry's token service")?;
    let status = response.status();
    ensure!(!matches!(status.as_u16(), 401 | 403), "the token service answered {status}: {}", login_hint(to));
    ensure!(status.is_success(), "the token service answered {status}");
    let body: Value = response.json().await.unwrap_or_default();
    let token =
        ["token", "access_token"].iter().find_map(|field| body[field].as_str().filter(|token| !token.is_empty()));
    token.map(str::to_owned).context("the token service sent no token")
}
