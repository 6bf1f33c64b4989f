//! Pushes blobs and manifests with `oci-client`, and adds what it lacks: retries, errors that contain no secret,
//! and uploads that stay encrypted.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use docker_credential::DockerCredential;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as OciError, OciEnvelope};
use oci_client::secrets::RegistryAuth;
use oci_client::token_cache::{RegistryToken, RegistryTokenType};
use oci_client::{Client, RegistryOperation};
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION};
use reqwest::{Method, Response};
use tokio::time::{sleep, timeout};
use url::Url;

use crate::credentials;
use crate::endpoint::{CONNECT_TIMEOUT, Endpoint, TIMEOUT, USER_AGENT};
use crate::layer::Blob;
use crate::reference::Reference;

/// In bytes per second. An upload may take [`TIMEOUT`] plus the time that it needs at this rate.
const SLOWEST_UPLOAD: u64 = 20_000;
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(8)];

/// A session with one repository.
pub(crate) struct Registry<'a> {
    client: Client,
    endpoint: Endpoint,
    to: &'a Reference,
    plain_http: bool,
    /// The `Authorization` header of the last login.
    authorization: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    pub(crate) async fn connect(to: &'a Reference, plain_http: bool) -> Result<Self> {
        let endpoint = Endpoint::discover(to, plain_http).await?;
        let client = Client::try_from(ClientConfig {
            protocol: if endpoint.has_tls() { ClientProtocol::Https } else { ClientProtocol::Http },
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT_TIMEOUT),
            user_agent: USER_AGENT,
            // The only way to make oci-client ignore the environment's proxies is to set a proxy that no host uses.
            https_proxy: to.is_loopback().then(|| format!("http://{}", to.registry)),
            no_proxy: Some("*,0.0.0.0/0,::/0".into()),
            ..ClientConfig::default()
        })?;
        Ok(Self { client, endpoint, to, plain_http, authorization: None })
    }

    pub(crate) async fn has(&mut self, blob: &Blob) -> Result<bool> {
        let image = &self.image(&self.to.tag);
        self.call(TIMEOUT, |client, _| async move {
            match client.blob_exists(image, &blob.digest).await {
                // A reply to HEAD has no body. If the registry refuses the upload too, that reply will say why.
                Err(error) if status_of(&error) == Some(403) => Ok(false),
                result => result,
            }
        })
        .await
    }

    /// Does not use oci-client, which sends a blob to any URL that the registry names, even from TLS to plain HTTP, and
    /// offers no way to check that URL first.
    pub(crate) async fn upload(&mut self, blob: &Blob) -> Result<()> {
        let start = self.endpoint.base.join(&format!("{}/blobs/uploads/", self.to.repository))?;
        let response = self.send(Method::POST, &start, &Bytes::new()).await?;
        let location = response.headers().get(LOCATION).and_then(|location| start.join(location.to_str().ok()?).ok());
        let mut location = location.context("the registry did not say where to upload")?;
        ensure!(
            location.scheme() == "https" || location.scheme() == start.scheme(),
            "the registry asks for an upload without TLS: make its proxy send X-Forwarded-Proto"
        );
        location.query_pairs_mut().append_pair("digest", &blob.digest);
        self.send(Method::PUT, &location, &blob.bytes).await.map(drop)
    }

    /// Sends one request of an upload. Only the registry itself gets the credentials.
    async fn send(&mut self, method: Method, url: &Url, body: &Bytes) -> Result<Response> {
        let (http, is_registry) = (self.endpoint.client.clone(), url.origin() == self.endpoint.base.origin());
        let limit = TIMEOUT + Duration::from_secs(body.len() as u64 / SLOWEST_UPLOAD);
        self.call(limit, |_, authorization| {
            let request = http.request(method.clone(), url.clone()).timeout(limit).body(body.clone());
            let request = request.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, body.len());
            let request = match authorization.filter(|_| is_registry) {
                Some(authorization) => request.header(AUTHORIZATION, authorization),
                None => request,
            };
            async {
                let response = request.send().await?;
                match response.status().as_u16() {
                    200..300 => Ok(response),
                    code => Err(OciError::ServerError { code, url: String::new(), message: response.text().await? }),
                }
            }
        })
        .await
    }

    /// Stores a manifest or an index, byte for byte, under a tag or its digest.
    pub(crate) async fn put_manifest(&mut self, name: &str, media_type: &'static str, manifest: &Blob) -> Result<()> {
        let image = &self.image(name);
        let put = |client: Client, _| async move {
            client.push_manifest_raw(image, manifest.bytes.clone(), HeaderValue::from_static(media_type)).await?;
            // If `log_in` has stored credentials in the client, they take precedence over this argument.
            client.fetch_manifest_digest(image, &RegistryAuth::Anonymous).await
        };
        ensure!(self.call(TIMEOUT, put).await? == manifest.digest, "the registry stored it under another digest");
        Ok(())
    }

    /// `name` is a tag or a digest. Both are passed as a tag, which gives the same URL, because oci-client panics if a
    /// push by digest gets a reply with no `Location` header.
    fn image(&self, name: &str) -> oci_client::Reference {
        oci_client::Reference::with_tag(self.to.registry.clone(), self.to.repository.clone(), name.into())
    }

    /// Runs `operation`. It is repeated once after logging in if it gets a 401, and a few times if the registry is busy.
    async fn call<T, F>(&mut self, limit: Duration, operation: impl Fn(Client, Option<HeaderValue>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, OciError>>,
    {
        let (mut may_log_in, mut delays) = (true, RETRY_DELAYS.into_iter());
        loop {
            let attempt = operation(self.client.clone(), self.authorization.clone());
            let error = match timeout(limit, attempt).await.context("the registry timed out")? {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if status_of(&error) == Some(401) && std::mem::take(&mut may_log_in) {
                self.log_in().await?;
            } else if matches!(status_of(&error), Some(429 | 502..=504))
                && let Some(delay) = delays.next()
            {
                sleep(delay).await;
            } else {
                return Err(self.redact(error));
            }
        }
    }

    /// Gives the client new credentials, which it uses for both reads and writes.
    async fn log_in(&mut self) -> Result<()> {
        let (to, registry, image) = (self.to, self.to.registry.clone(), self.image(&self.to.tag));
        let credential = tokio::task::spawn_blocking(move || credentials::look_up(&registry)).await??;
        ensure!(
            credential.is_none() || self.endpoint.protects_credentials() || self.plain_http,
            "the credentials for {} would travel unencrypted: serve it over TLS, or allow that with --plain-http",
            to.registry
        );
        let auth = match (credential, &self.endpoint.token_service) {
            (Some(DockerCredential::UsernamePassword(user, password)), _) => RegistryAuth::Basic(user, password),
            (Some(DockerCredential::IdentityToken(token)), Some(service)) => {
                RegistryAuth::Bearer(service.exchange(&token, to).await?)
            }
            (None, Some(_)) => RegistryAuth::Anonymous,
            (_, None) => bail!("the registry wants a password: {}", to.login_hint()),
        };
        let reply = timeout(TIMEOUT, self.client.auth(&image, &auth, RegistryOperation::Push)).await;
        let (header, token) = match (reply.context("the login timed out")?.map_err(|error| self.redact(error))?, auth) {
            (Some(token), _) => (format!("Bearer {token}"), RegistryTokenType::Bearer(RegistryToken::Token { token })),
            (None, RegistryAuth::Basic(user, password)) => {
                let header = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
                (header, RegistryTokenType::Basic(user, password))
            }
            (None, _) => bail!("the token service sent no token"),
        };
        // oci-client would panic on such a token.
        let mut header = HeaderValue::try_from(header).context("the registry's token is not printable")?;
        header.set_sensitive(true);
        for operation in [RegistryOperation::Pull, RegistryOperation::Push] {
            self.client.tokens.insert(&image, operation, token.clone()).await;
        }
        self.authorization = Some(header);
        Ok(())
    }

    /// Rewrites an error of oci-client, whose own messages quote whole replies and signed upload URLs.
    fn redact(&self, error: OciError) -> anyhow::Error {
        let Some(status) = status_of(&error) else {
            return match error {
                OciError::AuthenticationFailure(_) => anyhow!("the token service refused: {}", self.to.login_hint()),
                OciError::RegistryTokenDecodeError(_) => anyhow!("the token service sent no token"),
                OciError::RequestError(error) => error.without_url().into(),
                OciError::RegistryError { .. } => anyhow!("the registry refused to read back what was pushed"),
                other => other.into(),
            };
        };
        let envelope = match &error {
            OciError::ServerError { message, .. } => serde_json::from_str::<OciEnvelope>(message).ok(),
            _ => None,
        };
        // A registry's error message may echo the credential.
        let secret = self.authorization.as_ref().and_then(|header| header.to_str().ok()?.split(' ').next_back());
        let reason = match envelope.as_ref().and_then(|envelope| envelope.errors.first()) {
            Some(first) if secret.is_none_or(|secret| !first.message.contains(secret)) => {
                format!(" ({:?})", first.message)
            }
            _ => String::new(),
        };
        let hint = if matches!(status, 401 | 403) { format!(": {}", self.to.login_hint()) } else { String::new() };
        anyhow!("the registry answered {status}{reason}{hint}")
    }
}

/// The HTTP status that the registry answered with, if the error has one.
fn status_of(error: &OciError) -> Option<u16> {
    match error {
        OciError::ServerError { code, .. } => Some(*code),
        OciError::UnauthorizedError { .. } => Some(401),
        OciError::RequestError(error) => error.status().map(|status| status.as_u16()),
        _ => None,
    }
}
